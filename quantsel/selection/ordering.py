"""Which order the rows happened in. Every guarantee of the default rule starts from this."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.selection.timeline import Timeline
from quantsel.selection.times import as_times, named_like_time, split_columns, split_index

FEWEST_GROUPS = 20  # any fewer cannot fill the folds
PROBED_ROWS, PROBED_COLUMNS = 5000, 256
SMOOTH = 3.0


def read_timeline(
    frame: pd.DataFrame,
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    ordered: bool | None,
    rng: np.random.Generator,
    *,
    strict: bool,
) -> Timeline:
    """Order `rows` by their times, or else by their groups, or as well as the table itself shows.

    If `strict`, a panel whose times or symbols cannot be told is refused.
    """
    timeline = None if ordered is False else _by_time(frame, rows, strict, ordered)
    if timeline is None and groups is not None and not ordered:
        timeline = _by_group(rows, groups[rows])
    if timeline is None:
        if ordered is None:
            timeline = replace(
                Timeline.of_series(_guess_order(frame, rows, labels, rng)), by="guess"
            )
        else:
            timeline = Timeline.of_series(rows if ordered else rng.permutation(rows))
    if groups is None or timeline.by == "group":
        return timeline
    numbers = pd.factorize(groups[timeline.rows], use_na_sentinel=False)[0]
    # A group that is one stretch of time is allowed for already, as any stretch is.
    interleaved = np.count_nonzero(np.diff(numbers)) > numbers.max()
    return replace(timeline, groups=numbers) if interleaved else timeline


def _by_time(
    frame: pd.DataFrame, rows: np.ndarray, strict: bool, ordered: bool | None
) -> Timeline | None:
    index = frame.index[rows]
    stamps, names = split_index(index)
    if stamps is None and strict:
        stamps, names = (None if part is None else part[rows] for part in split_columns(frame))
    if stamps is None:
        like_a_panel = index.nlevels > 1 or (named_like_time(index) and index.has_duplicates)
        if strict and like_a_panel and not ordered:
            raise DataError(
                f"the index of X (first {index[0]!r}) looks like a panel's, but holds no times "
                "that can be read; convert them with pd.to_datetime, name a level that counts "
                "periods 'time', or pass ordered=False"
            )
        return None
    if stamps.hasnans:
        raise DataError(f"the index of X has no time on row {rows[stamps.isna().argmax()]}")
    if stamps.is_monotonic_increasing and stamps.is_unique:
        return Timeline.of_series(rows)

    time, times = pd.factorize(stamps, sort=True)
    if names is not None:
        return Timeline.of_panel(
            rows, time, pd.factorize(names, sort=True, use_na_sentinel=False)[0]
        )
    if len(rows) < 1.5 * len(times):  # a series with a few repeated stamps
        return Timeline.of_panel(rows, time, None)
    if strict and stamps.dtype.kind not in "iuf":
        raise DataError(
            f"{len(rows)} rows of X share {len(times)} times, so it needs a (time, symbol) index "
            "to show which rows follow each other; any id will do as the symbol, and rows that "
            "are independent can take ordered=False"
        )
    # Competitions hide the symbols on purpose, so there is none to ask for.
    return replace(Timeline.of_panel(rows, time, None), by="era")


def _by_group(rows: np.ndarray, groups: np.ndarray) -> Timeline | None:
    """Each group as one point in time, so that folds and blocks hold whole groups."""
    stamps = as_times(pd.Index(groups, name="time"))  # they may well be dates or eras
    known = groups if stamps is None else stamps
    time, distinct = pd.factorize(known, sort=stamps is not None, use_na_sentinel=False)
    if len(distinct) < FEWEST_GROUPS:
        return None
    return replace(Timeline.of_panel(rows, time, None), by="group")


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
