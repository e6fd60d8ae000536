"""How far the rows of a table fall short of being independent observations."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy import fft

from quantsel.selection.compiled import kernel
from quantsel.selection.table import MISSING, Table, column_chunks, spread_sample
from quantsel.selection.timeline import Timeline

FADED = 0.05
AUTOCORRELATION_ROWS = 1 << 16
PERSISTENCE_ROWS = 1000
SLOWNESS_ROWS = 1 << 15
STRETCHES = 10
REGIMES = 120
MAX_REGIME_SHARE = 0.9


class Dependence(NamedTuple):
    horizon: int  # the number of bars for which a label stays correlated
    together: float  # rows for each observation, because symbols move together
    overlap: float  # the same, because labels overlap in time
    persistence: np.ndarray  # the share of that overlap for which each feature keeps its side

    @property
    def inflation(self) -> np.ndarray:
        """Rows for each observation of a feature together with the label."""
        return self.together * (1 + (self.overlap - 1) * self.persistence)


def measure_dependence(timeline: Timeline, outputs: np.ndarray, table: Table) -> Dependence:
    correlation = label_memory(timeline, outputs)
    horizon = len(correlation)
    by_time = sum((np.bincount(timeline.time, y) ** 2).sum() for y in outputs)
    together = max(1.0, float(by_time / (outputs**2).sum()))

    persistence = np.ones(len(table.codes))
    if horizon > 1:
        now = spread_sample(len(timeline.time), PERSISTENCE_ROWS, np.random.default_rng(0))
        distance = np.average(np.arange(1, horizon), weights=correlation[1:])
        later = timeline.shifted(round(distance), now)
        sides = [table.codes.take(rows, axis=1) > table.medians[:, None] for rows in (now, later)]
        persistence = (2 * (sides[0] == sides[1]).mean(axis=1) - 1).clip(0)
    return Dependence(horizon, together, float(2 * correlation.sum() - 1), persistence)


def label_memory(timeline: Timeline, outputs: np.ndarray) -> np.ndarray:
    """The labels' autocorrelation within symbols, from lag 0 until it has faded."""
    by_symbol = np.argsort(timeline.symbol, kind="stable")[:AUTOCORRELATION_ROWS]
    symbol = timeline.symbol[by_symbol]
    sizes = np.bincount(symbol).clip(1)
    # A symbol's own level never fades, and says nothing of overlap.
    series = [y - (np.bincount(symbol, y) / sizes)[symbol] for y in outputs[:, by_symbol]]
    correlation = autocorrelation(np.array(series), timeline.n_times // 10 + 1)
    return correlation[: fading_lag(correlation, max(FADED, 2 / np.sqrt(len(symbol))))]


def without_regimes(timeline: Timeline, outputs: np.ndarray, span: int, memory: int) -> np.ndarray:
    """Labels with a long memory, less most of what later labels say about their level.

    A decade of volatility is a handful of regimes, too few to prove anything; the many smaller
    swings within them can. Only later labels are used, as features remember the earlier ones.
    """
    gap = max(span, timeline.n_times // REGIMES, 2)
    if memory <= 2 * gap:
        return outputs
    order = np.argsort(timeline.symbol, kind="stable")
    ends = np.searchsorted(timeline.symbol[order], timeline.symbol[order], side="right")
    running = np.pad(outputs[:, order].cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])
    first, stop = (np.minimum(np.arange(len(order)) + gaps * gap, ends) for gaps in (1, 4))
    level = np.empty(outputs.shape)
    level[:, order] = (running[:, stop] - running[:, first]) / (3 * gap)
    share = np.clip((outputs * level).sum() / (level**2).sum().clip(1e-30), 0, MAX_REGIME_SHARE)
    swings = outputs - share * (level - level.mean(axis=1, keepdims=True))
    return swings * np.sqrt((outputs**2).sum() / (swings**2).sum())


def autocorrelation(series: np.ndarray, lags: int) -> np.ndarray:
    """Pooled autocorrelation of centred series (one a row) at lags 0 to `lags` - 1."""
    size = fft.next_fast_len(series.shape[1] + lags, real=True)
    covariance = fft.irfft((np.abs(fft.rfft(series, size)) ** 2).sum(axis=0), size)[:lags]
    return covariance / covariance[0] if covariance[0] > 0 else np.eye(1, lags)[0]


def fading_lag(correlation: np.ndarray, level: float) -> int:
    """The first lag, from 1, at which a correlation is below `level`."""
    return 1 + int(np.append(correlation[1:] < level, True).argmax())


def measure_slowness(timeline: Timeline, table: Table, pool: Executor) -> np.ndarray:
    """The share of each feature's variance within symbols that lies between tenths of the period.

    It is near 0 for a feature that changes quickly, and near 1 for a price level.
    """
    symbols = timeline.n_symbols
    size = SLOWNESS_ROWS + 10 * symbols * STRETCHES
    rows = spread_sample(len(timeline.time), size, np.random.default_rng(0))
    cells = timeline.symbol[rows] * STRETCHES + timeline.time[rows] * STRETCHES // timeline.n_times

    def measure(columns: slice) -> np.ndarray:
        codes = table.codes[columns]
        moments = np.zeros((3, len(codes), symbols * STRETCHES))
        _add_moments(codes, rows, cells, moments)
        by_cell = moments.reshape(3, len(codes), symbols, STRETCHES)
        in_cells, in_symbols = _pooled_variance(moments), _pooled_variance(by_cell.sum(axis=3))
        return ((in_symbols - in_cells) / in_symbols.clip(1e-6)).clip(0)

    return np.concatenate(list(pool.map(measure, column_chunks(len(table.codes), len(rows)))))


def _pooled_variance(moments: np.ndarray) -> np.ndarray:
    rows, sums, squares = moments
    spread = (squares - sums**2 / rows.clip(1)).sum(axis=1)
    return spread / (rows - 1).clip(0).sum(axis=1).clip(1)


@kernel
def _add_moments(
    codes: np.ndarray, rows: np.ndarray, cells: np.ndarray, moments: np.ndarray
) -> None:
    for column in range(len(codes)):
        counts, sums, squares = moments[0, column], moments[1, column], moments[2, column]
        for at, cell in enumerate(cells):
            code = codes[column, rows[at]]
            if code != MISSING:
                counts[cell] += 1
                sums[cell] += code
                squares[cell] += code * code
