"""Put features on one scale, on which no outlier or unit can decide a linear fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantsel.errors import DataError

Knots = list[list[float]]  # values of a feature, and the normal scores that they stand for

# A rank within a date is held in one byte, from -127 to 127, so a large panel's table is small.
_TOP_RANK = 127
RANK_DEVIATION = _TOP_RANK / 3**0.5
_COLUMNS_AT_ONCE = 16
_SCORES = np.linspace(-3, 3, 13)


def columns(X: pd.DataFrame, dtype: type = np.float32) -> Iterator[np.ndarray]:
    """Each column as floats, with NaN for what is not finite."""
    for name, column in X.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise DataError(f"a model needs numbers, but {name!r} holds {column.dtype} values")
        with np.errstate(over="ignore"):
            values = column.to_numpy(dtype, na_value=np.nan)
        infinite = np.isinf(values)
        yield np.where(infinite, np.nan, values) if infinite.any() else values


def numbers(X: pd.DataFrame) -> np.ndarray:
    """The table as floats, with NaN for what is not finite."""
    table = np.empty(X.shape, np.float32, "F")
    for position, values in enumerate(columns(X)):
        table[:, position] = values
    return table


def blank_rows(X: pd.DataFrame) -> np.ndarray:
    """The rows on which every feature is missing."""
    blank = np.full(len(X), X.shape[1] > 0)
    for values in columns(X):
        blank &= np.isnan(values)
    return blank


def normal_knots(values: np.ndarray) -> Knots:
    """The map that would make these values normal: their quantiles, joined by straight lines."""
    from scipy.special import ndtr

    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return [[0.0], [0.0]]
    quantiles, tie = np.unique(known[(ndtr(_SCORES) * len(known)).astype(int)], return_inverse=True)
    scores = np.bincount(tie, _SCORES) / np.bincount(tie)
    if len(quantiles) == 1 and known[0] < known[-1]:  # a flag for a rare event
        quantiles = np.unique([known[0], quantiles[0], known[-1]])
        scores = _SCORES[-1] * np.sign(quantiles - np.median(known))
    return [quantiles.tolist(), scores.tolist()]


def normal_scores(values: np.ndarray, knots: Knots) -> np.ndarray:
    """Apply that map. A missing value counts as the median."""
    return np.where(np.isnan(values), 0, np.interp(values, knots[0], knots[1]))


def date_ranks(X: pd.DataFrame) -> np.ndarray:
    """Each value's rank among the symbols at its time. A missing value counts as the median."""

    from quantsel.features import rank_within_dates

    table = np.empty(X.shape, np.int8, "F")
    for first in range(0, X.shape[1], _COLUMNS_AT_ONCE):
        part = X.iloc[:, first : first + _COLUMNS_AT_ONCE]
        for position, shares in enumerate(columns(rank_within_dates(part)), first):
            ranks = np.rint((shares - 0.5) * (2 * _TOP_RANK))
            table[:, position] = np.where(np.isnan(ranks), 0, ranks)
    return table
