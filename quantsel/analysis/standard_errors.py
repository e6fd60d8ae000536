"""The error of a mean over dates whose outcomes overlap, and p-values that allow for many tests.

The variance is the equal-weighted cosine (EWC) estimate. A series' slowest cosine waves are nearly
independent and vary as much as its mean does, so the mean square of n of them estimates that
variance with n degrees of freedom, and the mean over its error follows Student's t.
"""

from typing import NamedTuple

import numpy as np

from quantsel.selection.compiled import kernel

_MOST_WAVES = 64  # beyond this, Student's t is as good as normal
_BLOCKS = 512  # waves that slow are as well measured on this many partial sums
_ORDERS = np.arange(1, _MOST_WAVES + 1)
_COSINES = np.cos(np.pi * np.outer((np.arange(_BLOCKS) + 0.5) / _BLOCKS, _ORDERS))


class Mean(NamedTuple):
    """Means over time, with their standard errors and those errors' degrees of freedom."""

    mean: np.ndarray
    error: np.ndarray
    freedom: np.ndarray

    @property
    def p_value(self) -> np.ndarray:
        """The two-sided chance of a mean so far from zero if the true one is zero."""
        from scipy.special import stdtr

        with np.errstate(all="ignore"):
            return 2 * stdtr(self.freedom, -np.abs(self.mean / self.error))

    @property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        from scipy.special import stdtrit

        return stdtrit(self.freedom, 0.975) * self.error


def mean_and_error(series: np.ndarray, horizon: int, bars: np.ndarray | None = None) -> Mean:
    """Average the last axis, on which each value depends on the `horizon` bars that follow it.

    NaN is a date without a value. `bars` numbers the dates, if they are not consecutive bars.

    Returns
    -------
    Mean
        The error is NaN for a series that covers less than three separate horizons.

    Examples
    --------
    >>> weeks = np.convolve(np.random.default_rng(0).normal(size=2504), np.ones(5), "valid")
    >>> float(mean_and_error(weeks, horizon=5).error.round(1))  # 5 / sqrt(2500)
    0.1
    """
    shape, dates = series.shape[:-1], series.shape[-1]
    bars = np.arange(dates) if bars is None else bars
    rows = np.ascontiguousarray(series).reshape(int(np.prod(shape)), dates)
    means, counts, periods, sums = _block_sums(rows, bars, horizon)
    # The first bound is EWC's usual one. Overlap damps the faster waves, which would understate
    # the variance; those that take six horizons or more to repeat lose only 3% of it on average.
    waves = np.floor(np.minimum(0.4 * counts ** (2 / 3), periods / 3)).clip(max=_MOST_WAVES)
    power = ((sums @ _COSINES) ** 2).sum(axis=1, where=waves[:, None] >= _ORDERS)
    with np.errstate(all="ignore"):
        errors = np.sqrt(2 * power / waves) / counts
    return Mean(*(part.reshape(shape) for part in (means, errors, waves)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, which hold the chance of any false finding. NaN is no test."""
    flat = p_values.ravel()
    order = np.argsort(flat)[: np.isfinite(flat).sum()]
    adjusted = np.full(len(flat), np.nan)
    adjusted[order] = np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).reshape(p_values.shape)


@kernel
def _block_sums(series: np.ndarray, bars: np.ndarray, horizon: int) -> tuple[np.ndarray, ...]:
    """Each row's mean, count, number of separate horizons, and sums of deviations in blocks."""
    means, counts, periods = np.zeros((3, len(series)))
    sums = np.zeros((len(series), _BLOCKS))
    known = np.empty(series.shape[1])
    for row in range(len(series)):
        count, covered, previous = 0, 0, -horizon
        for date in range(series.shape[1]):
            if not np.isnan(series[row, date]):
                known[count] = series[row, date]
                count += 1
                covered += min(bars[date] - previous, horizon)
                previous = bars[date]
        counts[row], periods[row] = count, covered / horizon
        means[row] = known[:count].mean() if count else np.nan
        step = _BLOCKS / max(count, 1)
        for place in range(count):
            sums[row, int((place + 0.5) * step)] += known[place] - means[row]
    return means, counts, periods, sums
