"""Spot leaks in a table that cannot be recomputed, by how well a column predicts the label."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import symbol_codes, times_of

_MIN_ROWS, _MAX_ROWS = 50, 100_000
_STALE_FROM, _STALE_TO = 10, 1_000
_WEAK, _STRONG = 0.12, 0.3  # rank correlations


def flag_suspects(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """List the columns that predict the label implausibly well. An empty table means none.

    Any column is suspect if it all but copies the label. In a table indexed by time, so is one
    that is strong on its own row and much weaker when stale: honest strong predictors, such as
    volatility, are strong because they persist.

    Returns
    -------
    DataFrame
        For each suspect, its `score`, the absolute rank correlation, and the `reason` in words.

    Examples
    --------
    >>> y = pd.Series(np.random.default_rng(0).normal(size=200))
    >>> list(flag_suspects(pd.DataFrame({"copy": 2 * y, "stale": y.shift()}), y).index)
    ['copy']
    """
    if len(X) != len(y) or not X.index.equals(y.index):
        raise DataError("the features and the label must have the same index")
    timed = isinstance(times_of(X.index), pd.DatetimeIndex)
    symbols = symbol_codes(X.index)
    rows = np.lexsort([times_of(X.index).asi8, symbols]) if timed else np.arange(len(X))
    rows = rows[y.notna().to_numpy()[rows]]
    rows = rows[-_MAX_ROWS:] if timed else rows[:: 1 + len(rows) // _MAX_ROWS]
    label = _levels(_numbers(y.iloc[rows]))
    same_symbol = np.diff(symbols[rows], prepend=-1) == 0
    found = {}
    for name, column in X.items():
        values = _numbers(column.iloc[rows])
        # The distance from the middle catches a signed return that gives away a volatility label,
        # and the change from row to row a later price.
        forms = {"it": values, "its distance from its median": (values - values.median()).abs()}
        if timed:
            forms["its change from the row before"] = values.diff().where(same_symbol)
        for subject, form in forms.items():
            if verdict := _judge(_levels(form), label, timed):
                found[name] = verdict[0], f"{subject} {verdict[1]}"
                break
    table = pd.DataFrame(list(found.values()), list(found), ["score", "reason"])
    return table.rename_axis("feature").sort_values("score", ascending=False)


def _numbers(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        return pd.Series(np.where(np.isinf(numbers), np.nan, numbers))
    codes = pd.factorize(values, sort=True)[0]
    return pd.Series(codes).where(codes >= 0)


def _levels(values: pd.Series) -> np.ndarray:
    """Number the distinct values in ascending order, and give -1 to the missing ones."""
    levels, present = np.full(len(values), -1), values.notna().to_numpy()
    levels[present] = np.unique(values.to_numpy()[present], return_inverse=True)[1]
    return levels


def _unit_ranks(levels: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Centred ranks among some rows, and zero on the rest. Counting spares the label a sort."""
    counts = np.bincount(levels[among])
    centred = np.zeros(len(levels))
    centred[among] = (counts.cumsum() - (counts + counts.sum()) / 2)[levels[among]]
    return centred / (np.linalg.norm(centred) or 1)


def _judge(values: np.ndarray, label: np.ndarray, timed: bool) -> tuple[float, str] | None:
    both = (values >= 0) & (label >= 0)
    if (count := int(both.sum())) < _MIN_ROWS:
        return None
    x, y = _unit_ranks(values, both), _unit_ranks(label, both)
    if (score := abs(float(x @ y))) <= 5 / np.sqrt(count):
        return None
    # Ties cap the correlation: a perfect predictor of two even classes reaches only 0.87.
    ordered = np.sort(y[both]) @ _unit_ranks(np.arange(count), both[both])
    copies = score > 0.98 or score > 0.998 * ordered > 0
    if score < _WEAK and not copies:
        return None
    if copies:
        return score, f"all but copies the label (rank correlation {score:.2f})"
    if not timed:
        return None
    size, reach = 2 * len(x), min(_STALE_TO, len(x) // 4)
    # Entry k pairs each label with the column k rows before it; entry -k, with that k rows after.
    lagged = np.fft.irfft(np.fft.rfft(x, size).conj() * np.fft.rfft(y, size), size)
    stale, later = np.abs(lagged[_STALE_FROM : reach + 1]).max(), np.abs(lagged[-reach:]).max()
    # A trailing measure of something persistent fits best once it has seen the label's own bars.
    trails = (later > score + 0.05 and stale > score / 4) or (later > score and stale > score / 2)
    if score > _STRONG and score - stale > 0.2 and not trails:
        return score, (
            f"has a rank correlation of {score:.2f} with the label, but at most {stale:.2f} when "
            f"{_STALE_FROM} or more rows old"
        )
    # One bar of a longer label is weak, but it fits as the next one does, and the last does not.
    before, after = lagged[1] / lagged[0], lagged[-1] / lagged[0]
    if abs(before) < 0.4 and 0.7 < after < 2 and stale < score:
        return score, f"fits the label as one of its own bars would (rank correlation {score:.2f})"
    return None
