"""Read time that is only counted, as competitions give it: date_id 0, 1, 2 or era1, era2."""

import numpy as np
import pandas as pd

from quantsel.data import header
from quantsel.data.names import fold
from quantsel.data.numbers import text_of
from quantsel.data.sheet import Sheet

_ALWAYS_TIME = "dateid dayid weekid monthid era eraid moon periodid timeid timeidx timestep date"
# In a table of unrelated rows, each of these may be a feature.
_PERHAPS_TIME = "period timestamp time t step day week month quarter year"
_FEWEST_PERIODS = 10
_LIVE_ERA = "erax"  # Numerai's name for the one that has not ended


def find_periods(sheet: Sheet, symbols: list[int]) -> int | None:
    """The column that counts time, given the columns that could hold symbols."""
    keys = [fold(name) for name in sheet.names]
    for key in (*_ALWAYS_TIME.split(), *_PERHAPS_TIME.split()):
        if key not in keys or not holds_periods(sheet, position := keys.index(key)):
            continue
        periods = sheet.body[position].nunique()
        if key in _ALWAYS_TIME.split() or (key == "period" and periods >= _FEWEST_PERIODS):
            return position
        if any(make_a_panel(sheet.body[position], sheet.body[p]) for p in symbols):
            return position
    return None


def make_a_panel(times: pd.Series | pd.Index, symbols: pd.Series) -> bool:
    """Whether times and symbols both repeat, but no pair of them does."""
    pairs = pd.MultiIndex.from_arrays([times, symbols])
    return bool(pairs.is_unique and not times.is_unique and not symbols.is_unique)


def holds_periods(sheet: Sheet, position: int) -> bool:
    """Whether a column is whole numbers, or labels that differ only in their number."""
    cells = sheet.body[position]
    if cells.dtype.kind in "mMb" or header.holds_dates(sheet, position):
        return False
    parts = _split_labels(pd.Series(cells.unique()))
    return bool(len(parts) and parts["number"].notna().all() and parts["word"].nunique() == 1)


def read_periods(sheet: Sheet, position: int) -> pd.Index:
    """Whole numbers, or categories in the order of their numbers."""
    cells = sheet.body[position]
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    parts = _split_labels(pd.Series(distinct))
    sheet.refuse(cells, ~np.isin(codes, parts.index), "is not a time")
    if (parts["word"] == "").all():
        return pd.Index(parts["number"].to_numpy("int64")[codes], name="time")
    order = parts.sort_values("number")["label"].unique()
    return pd.CategoricalIndex(parts["label"].to_numpy()[codes], order, ordered=True, name="time")


def _split_labels(cells: pd.Series) -> pd.DataFrame:
    labels = text_of(cells).dropna().str.replace(r"[.,]0+$", "", regex=True)
    numbered = labels.str.lower().replace(_LIVE_ERA, f"era{10**9}")
    parts = numbered.str.extract(r"^(?P<word>(?:[^\W\d]+[-. ]?)?)(?P<number>-?\d{1,15})$")
    return parts.assign(label=labels, number=parts["number"].astype(float))
