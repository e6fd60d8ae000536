"""Finding the times and the symbols of a table, in its index or among its columns."""

import re

import numpy as np
import pandas as pd

TIME_NAME = re.compile(r"date|time|(\b|_)(era|moon|period|day|week|month|quarter|year)(\b|_)", re.I)
# Among columns, only names that no feature would have: `month` or `time` may well be one.
TIME_COLUMN = re.compile(r"(date|day|week|month|time)_?id|(era|period)(_?id)?|moon|date", re.I)
SYMBOL_COLUMN = re.compile(r"(symbol|stock|asset|investment)_?id|symbol|ticker|permno", re.I)
NUMBERED = r"^(?P<word>[^\W\d]*[-. ]?)(?P<number>\d{1,15})$"
FEWEST_PERIODS = 10


def split_index(index: pd.Index) -> tuple[pd.Index | None, pd.Index | None]:
    """The times and the symbols in an index, as far as it has them."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    doubts = [(level.dtype.kind != "M", not named_like_time(level)) for level in levels]
    for number in sorted(range(len(levels)), key=doubts.__getitem__):
        if (stamps := as_times(levels[number])) is not None:
            return stamps, index.droplevel(number) if index.nlevels > 1 else None
    return None, None


def split_columns(frame: pd.DataFrame) -> tuple[pd.Index | None, pd.Index | None]:
    """The same for columns that competitions order their rows by, such as `date_id` or `era`."""

    def named(pattern: re.Pattern[str]) -> list[pd.Index]:
        return [pd.Index(frame[name]) for name in frame if pattern.fullmatch(str(name))]

    for column in named(TIME_COLUMN):
        stamps = as_times(column)
        if stamps is None or stamps.nunique() < FEWEST_PERIODS:
            continue
        if stamps.dtype.kind != "f" or (stamps % 1 == 0).all():
            return stamps, next(iter(named(SYMBOL_COLUMN)), None)
    return None, None


def named_like_time(level: pd.Index) -> bool:
    return bool(TIME_NAME.search(str(level.name)))


def as_times(level: pd.Index) -> pd.Index | None:
    """Values that sort in time order, if `level` holds dates or counts periods."""
    named = named_like_time(level)
    if level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex):
        return level
    if isinstance(level, pd.CategoricalIndex) and level.ordered and named:
        return pd.Index(np.where(level.isna(), np.nan, level.codes))
    if level.dtype.kind != "O":
        return level if named else None
    codes, distinct = pd.factorize(np.asarray(level), use_na_sentinel=False)
    parts = pd.Series(distinct).astype(str).str.extract(NUMBERED)
    words = parts["word"].unique()
    if len(words) == 1 and parts["number"].notna().all() and (named or TIME_NAME.match(words[0])):
        return pd.Index(parts["number"].astype(np.int64).to_numpy()[codes])
    # Unnamed, only whole dates count: "2330" is a ticker, not a year.
    if not named and len(str(level[0])) < 8:
        return None
    try:
        return pd.to_datetime(distinct, format="ISO8601", utc=True).take(codes)
    except (ValueError, TypeError):
        return None
