"""Which order the rows happened in. Every guarantee of the default rule starts from this."""

import re

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.selection.timeline import Timeline

TIME_NAME = re.compile(r"date|time|(\b|_)(era|period|day|week|month|quarter|year)(\b|_)", re.I)
PROBED_ROWS, PROBED_COLUMNS = 5000, 256
SMOOTH = 3.0


def read_timeline(
    frame: pd.DataFrame,
    rows: np.ndarray,
    labels: np.ndarray,
    ordered: bool | None,
    rng: np.random.Generator,
    *,
    strict: bool,
) -> Timeline:
    """Order `rows` by the times in the index, or else as well as the table itself shows.

    If `strict`, a panel whose times or symbols cannot be told is refused.
    """
    if ordered is False:
        return Timeline.of_series(rng.permutation(rows))
    index = frame.index[rows]
    stamps, names = split_index(index)
    if stamps is None:
        if ordered:
            return Timeline.of_series(rows)
        if strict and (index.nlevels > 1 or (_named_like_time(index) and index.has_duplicates)):
            raise DataError(
                f"the index of X (first {index[0]!r}) looks like a panel's, but holds no times "
                "that can be read; convert them with pd.to_datetime, or pass ordered=False"
            )
        return Timeline.of_series(_guess_order(frame, rows, labels, rng))
    if stamps.hasnans:
        raise DataError(f"the index of X has no time on row {rows[stamps.isna().argmax()]}")
    if stamps.is_monotonic_increasing and stamps.is_unique:
        return Timeline.of_series(rows)

    time, times = pd.factorize(stamps, sort=True)
    if names is not None:
        symbol = pd.factorize(names, sort=True, use_na_sentinel=False)[0]
    elif strict and len(rows) >= 1.5 * len(times):
        raise DataError(
            f"{len(rows)} rows of X share {len(times)} times, so it needs a (time, symbol) index "
            "to show which rows follow each other; any id will do as the symbol, and rows that "
            "are independent can take ordered=False"
        )
    else:
        symbol = pd.Series(time).groupby(time).cumcount().to_numpy()
    order = np.lexsort((symbol, time))
    return Timeline(rows[order], time[order], symbol[order])


def split_index(index: pd.Index) -> tuple[pd.Index | None, pd.Index | None]:
    """The times and the symbols in an index, as far as it has them."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    doubts = [(level.dtype.kind != "M", not _named_like_time(level)) for level in levels]
    for number in sorted(range(len(levels)), key=doubts.__getitem__):
        if (stamps := _as_times(levels[number])) is not None:
            return stamps, index.droplevel(number) if index.nlevels > 1 else None
    return None, None


def _named_like_time(level: pd.Index) -> bool:
    return bool(TIME_NAME.search(str(level.name)))


def _as_times(level: pd.Index) -> pd.Index | None:
    if level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex):
        return level
    if level.dtype.kind != "O":
        return level if _named_like_time(level) else None
    # Unnamed, only whole dates count: "2330" is a ticker, not a year.
    if not _named_like_time(level) and len(str(level[0])) < 8:
        return None
    try:
        return pd.to_datetime(np.asarray(level), format="ISO8601", utc=True)
    except (ValueError, TypeError):
        return None


def _guess_order(
    frame: pd.DataFrame, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The rows as given, unless they were shuffled out of time order, or sorted by their labels."""
    values, index = pd.Index(labels[rows]).infer_objects(), frame.index[rows]
    ranks = pd.factorize(values, sort=True)[0]
    # After train_test_split or sample, the old row numbers still hold the order.
    jumbled = index.dtype.kind in "iu" and not index.is_monotonic_increasing
    if jumbled and _correlation(ranks, 1) < 4 / np.sqrt(len(rows)):
        order = np.argsort(index, kind="stable")
        rows, ranks = rows[order], ranks[order]

    steps, classes = np.diff(ranks), ranks.max() + 1
    grouped = np.count_nonzero(steps) < classes < len(rows) / 2
    if grouped or steps.min(initial=0) == 0 or steps.max(initial=0) == 0:
        limit = SMOOTH
    elif _correlation(ranks, max(1, len(rows) // 20)) > 0.3:  # nearly sorted, or just slow
        limit = 1 + 6 / np.sqrt(min(len(rows), PROBED_ROWS))
    else:
        return rows
    return rng.permutation(rows) if _smoothness(frame, rows) < limit else rows


def _correlation(values: np.ndarray, lag: int) -> float:
    centred = values - values.mean()
    return float((centred[lag:] * centred[:-lag]).sum() / max((centred**2).sum(), 1e-30))


def _smoothness(frame: pd.DataFrame, rows: np.ndarray) -> float:
    """How much more alike a feature's neighbouring rows can be than rows a little further apart.

    It is near 1 if rows are merely grouped by label, and far above 1 for a series in time.
    """
    columns = frame.iloc[:, :: -(-frame.shape[1] // PROBED_COLUMNS)].select_dtypes(
        ["number", "bool"]
    )
    ranks = columns.take(rows[:PROBED_ROWS]).rank().astype(np.float64)
    near, far = ((ranks.diff(lag) ** 2).mean() for lag in (1, max(3, len(ranks) // 100)))
    # A column that only marks the groups steps at their edges and nowhere else.
    varied = ranks.nunique() > 10
    return float(np.nan_to_num((far / near)[varied].max()))
