"""Put features on one scale, on which no outlier or unit can decide a linear fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantsel.errors import DataError

Knots = list[list[float]]  # values of a feature, and the normal scores that they stand for

# A rank within a date is held in one byte, from -127 to 127, so a large panel's table is small.
_TOP_RANK = 127
RANK_DEVIATION = _TOP_RANK / 3**0.5
_CELLS_AT_ONCE = 8_000_000
_SCORES = np.linspace(-3, 3, 13)


def numbers(X: pd.DataFrame, dtype: type = np.float32) -> np.ndarray:
    """The table as floats, with NaN for what is not finite. It is copied only if need be."""
    kinds = X.dtypes
    for kind in kinds.unique():
        if not pd.api.types.is_numeric_dtype(kind):
            name = kinds.index[kinds.tolist().index(kind)]
            raise DataError(f"a model needs numbers, but {name!r} holds {kind} values")
    with np.errstate(over="ignore"):
        values = X.to_numpy(dtype, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def blank_rows(X: pd.DataFrame) -> np.ndarray:
    """The rows on which every feature is missing."""
    blank = np.full(len(X), X.shape[1] > 0)
    for _, part in _few_columns(X):
        if blank.any():
            blank &= np.isnan(numbers(part)).all(axis=1)
    return blank


def normal_knots(values: np.ndarray) -> Knots:
    """The map that would make these values normal: their quantiles, joined by straight lines."""
    from scipy.special import ndtr

    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return [[0.0], [0.0]]
    quantiles, scores = known[(ndtr(_SCORES) * len(known)).astype(int)], _SCORES
    if (quantiles[1:] == quantiles[:-1]).any():  # tied quantiles share their mean score
        quantiles, tie = np.unique(quantiles, return_inverse=True)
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
    for columns, part in _few_columns(X):
        ranks = np.rint((rank_within_dates(part).to_numpy() - 0.5) * (2 * _TOP_RANK))
        ranks[np.isnan(ranks)] = 0
        table[:, columns] = ranks
    return table


def _few_columns(X: pd.DataFrame) -> Iterator[tuple[slice, pd.DataFrame]]:
    """A large table in parts, so that working on it takes little memory."""
    width = max(_CELLS_AT_ONCE // max(len(X), 1), 2)
    for first in range(0, X.shape[1], width):
        yield slice(first, first + width), X.iloc[:, first : first + width]
