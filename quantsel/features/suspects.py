"""Spot leaks in a table that cannot be recomputed, by how well a column predicts the label."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import symbol_rows, times_of

_MIN_ROWS, _MAX_ROWS = 50, 100_000
_STALE_FROM, _STALE_TO = 10, 1_000


def flag_suspects(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """List the columns that predict the label implausibly well. An empty table means none.

    Any column is suspect if it all but copies the label. In a table indexed by time, so is one
    that is strong on its own row and much weaker when stale: honest strong predictors, such as
    volatility, are strong because they persist. `score` is the absolute rank correlation.
    """
    if len(X) != len(y) or not X.index.equals(y.index):
        raise DataError("the features and the label must have the same index")
    timed = isinstance(times_of(X.index), pd.DatetimeIndex)
    rows = np.arange(len(X))
    if timed:
        by_time = np.argsort(times_of(X.index), kind="stable")
        rows = by_time[np.concatenate([rows[:0], *symbol_rows(X.index[by_time]).values()])]
    rows = rows[y.notna().to_numpy()[rows]]
    rows = rows[-_MAX_ROWS:] if timed else rows[:: 1 + len(rows) // _MAX_ROWS]
    label = _numbers(y.iloc[rows])
    found = {}
    for name, column in X.items():
        values = _numbers(column.iloc[rows])
        # The distance from the middle catches a signed return that gives away a volatility label.
        for form in (values, (values - values.median()).abs()):
            if verdict := _judge(form, label, timed):
                found[name] = verdict
                break
    table = pd.DataFrame(list(found.values()), list(found), ["score", "reason"])
    return table.rename_axis("feature").sort_values("score", ascending=False)


def _numbers(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        return pd.Series(np.where(np.isinf(numbers), np.nan, numbers))
    codes = pd.factorize(values, sort=True)[0]
    return pd.Series(codes).where(codes >= 0)


def _unit_ranks(values: pd.Series) -> np.ndarray:
    ranks = values.rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    return centred / (np.linalg.norm(centred) or 1)


def _judge(values: pd.Series, label: pd.Series, timed: bool) -> tuple[float, str] | None:
    both = values.notna() & label.notna()
    if (count := int(both.sum())) < _MIN_ROWS:
        return None
    x, y = _unit_ranks(values.where(both)), _unit_ranks(label.where(both))
    score = abs(float(x @ y))
    # Ties cap the correlation: a perfect predictor of two even classes reaches only 0.87.
    ordered = np.sort(y[both]) @ _unit_ranks(pd.Series(np.arange(count)))
    copies = score > 0.98 or (score > 0.998 * ordered > 0 and score > 5 / np.sqrt(count))
    if score < max(0.3, 5 / np.sqrt(count)) and not copies:
        return None
    if copies:
        return score, f"it all but copies the label (rank correlation {score:.2f})"
    if not timed:
        return None
    size, reach = 2 * len(x), min(_STALE_TO, len(x) // 4)
    # Entry k pairs each label with the column k rows before it; entry -k, with that k rows after.
    lagged = np.abs(np.fft.irfft(np.fft.rfft(x, size).conj() * np.fft.rfft(y, size), size))
    stale, later = lagged[_STALE_FROM : reach + 1].max(), lagged[-reach:].max()
    # A trailing measure of something persistent fits best once it has seen the label's own bars.
    trails = later > score + 0.05 and stale > score / 4
    if score - stale < 0.2 or trails:
        return None
    return score, (
        f"its rank correlation with the label is {score:.2f}, but at most {stale:.2f} when it is "
        f"{_STALE_FROM} or more rows old"
    )
