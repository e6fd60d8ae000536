"""Operators across symbols. Their arrays have a row for each time, holding its members' values."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.features.formulas.graph import divide
from quantsel.features.formulas.threads import in_quiet_threads
from quantsel.panel import times_of

_SORTED_AT_ONCE = 30_000  # values, few enough to stay in the processor's cache


def rank(values: np.ndarray, less: float = 0.0) -> np.ndarray:
    bounds = np.arange(len(values) + 1) * values.shape[1]
    return rank_groups(values.ravel(), bounds, less).reshape(values.shape)


def rank_groups(values: np.ndarray, bounds: np.ndarray, less: float) -> np.ndarray:
    """Ranks within each run of values from one of the `bounds` to the next."""
    from quantsel.features.formulas.kernels import ranks_from_keys, sort_keys

    ranks, width = values.astype(float), int(np.diff(bounds).max(initial=1))
    mask, groups = 2 ** width.bit_length() - 1, max(_SORTED_AT_ONCE // width, 1)
    for first in range(0, len(bounds) - 1, groups):
        some = bounds[first : first + groups + 1]
        keys = sort_keys(ranks, some, width, mask)
        keys.sort()
        ranks_from_keys(ranks, some, keys, mask, less)
    return ranks


def centred_rank(values: np.ndarray) -> np.ndarray:
    """Ranks that centre on a half however many members there are. A lone member has none."""
    return np.where(np.isfinite(values).sum(axis=1, keepdims=True) > 1, rank(values, 0.5), np.nan)


def mean(values: np.ndarray) -> np.ndarray:
    # Measured from one of the values, the mean of equal values is exact.
    low = np.fmin.reduce(values, axis=1, keepdims=True)
    return low + divide(_total(values - low), _total(np.isfinite(values)))


def market(values: np.ndarray) -> np.ndarray:
    return mean(values)[:, 0]


def demean(values: np.ndarray) -> np.ndarray:
    return values - mean(values)


def deviation(values: np.ndarray) -> np.ndarray:
    others = np.maximum(_total(np.isfinite(values)) - 1, 0)
    return np.sqrt(divide(_total(demean(values) ** 2), others))


def zscore(values: np.ndarray) -> np.ndarray:
    return divide(demean(values), deviation(values))


def winsorize(values: np.ndarray, limit: float = 3.0) -> np.ndarray:
    """Clip at `limit` standard deviations or, if it is under a half, that share of each tail."""
    if limit < 0.5:
        low, high = pd.DataFrame(values.T).quantile([limit, 1 - limit]).to_numpy()[:, :, None]
        return np.clip(values, low, high)
    centre, reach = mean(values), limit * np.nan_to_num(deviation(values))
    return np.clip(values, centre - reach, centre + reach)


def scale(values: np.ndarray, size: float = 1.0) -> np.ndarray:
    return divide(values * size, _total(np.abs(values)))


def regression_residual(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    y, x = demean(values + other * 0), demean(other + values * 0)  # on members that have both
    return y - x * np.nan_to_num(divide(_total(x * y), _total(x * x)))


def group_mean(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return _by_group(values, groups, "mean")


def group_demean(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_mean(values, groups)


def group_rank(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return _by_group(values, groups, "rank", pct=True)


def _by_group(values: np.ndarray, groups: np.ndarray, method: str, **options: bool) -> np.ndarray:
    codes, names = pd.factorize(groups.ravel())
    keys = codes.reshape(groups.shape) + len(names) * np.arange(len(groups))[:, None]
    cells = pd.Series(np.where(np.isnan(groups), np.nan, values).ravel())
    result = cells.groupby(keys.ravel(), sort=False).transform(method, **options)
    return np.where(np.isnan(groups), np.nan, result.to_numpy().reshape(values.shape))


def _total(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1, keepdims=True)


def rank_within_dates(X: pd.DataFrame, out: np.ndarray | None = None) -> pd.DataFrame:
    """Replace each value by its rank among the rows of its time, as (rank - 1/2) / count.

    Parameters
    ----------
    X
        Numbers indexed by (time, symbol), oldest first.
    out
        A float32 array of X's shape to write to, which may be the array that X is a view of.

    Returns
    -------
    DataFrame
        float32 values between 0 and 1. Ties share their mean rank, and NaN stays NaN.

    Examples
    --------
    >>> index = pd.MultiIndex.from_product([pd.to_datetime(["2024-01-02"]), ["A", "B", "C"]])
    >>> rank_within_dates(pd.DataFrame({"x": [7, None, 3]}, index))["x"].tolist()
    [0.75, nan, 0.25]
    """
    times = times_of(X.index)
    if not times.is_monotonic_increasing:
        raise DataError("ranks within dates need the rows in order of time; sort the index")
    bounds = np.r_[0, np.flatnonzero(times[1:] != times[:-1]) + 1, len(X)]
    result = np.empty(X.shape, np.float32, order="F") if out is None else out
    columns = [column.to_numpy() for _, column in X.items()]

    def rank_column(position: int) -> None:
        result[:, position] = rank_groups(columns[position], bounds, 0.5)

    in_quiet_threads(rank_column, range(len(columns)))
    return pd.DataFrame(result, X.index, X.columns, copy=False)
