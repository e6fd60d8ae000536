"""Find look-ahead by recomputing on truncated prices: the past must come out the same."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError, LookAheadError
from quantsel.panel import calendar, row_name, symbol_codes, times_of

Recipe = Callable[[pd.DataFrame], pd.Series | pd.DataFrame]


@dataclass(frozen=True)
class Leak:
    """A column whose value on `first_bad_row` changed when the prices ended at `cut`."""

    column: Hashable
    first_bad_row: Any
    cut: Any
    repeatable: bool = True

    @property
    def reason(self) -> str:
        row = row_name(self.first_bad_row)
        if not self.repeatable:
            return f"its value on {row} differs from one call to the next; seed its randomness"
        return f"its value on {row} changes when prices after {row_name(self.cut)} are removed"


def find_leaks(
    function: Recipe, prices: pd.DataFrame, *, cuts: int = 16, known_at: pd.Series | None = None
) -> list[Leak]:
    """Name each column of `function(prices)` that depends on later prices.

    Parameters
    ----------
    function
        Takes prices; returns numbers indexed like them, or by time alone.
    prices
        One symbol's bars or a panel.
    cuts
        How many cut points to spread over the history. Up to twice as many again are aimed at
        rows that look filled in, since a sparse leak shows only when the cut falls on it.
    known_at
        The time at which each row claims to be known, if not its own.
    """
    if cuts < 2:
        raise ConfigError(f"the look-ahead audit needs at least 2 cuts, not {cuts}")
    whole = _table(function, prices)
    times = calendar(prices.index)
    known = times_of(whole.index) if known_at is None else pd.Index(known_at.reindex(whole.index))
    values = whole.to_numpy(float)
    slack = 1e-9 * whole.abs().replace(np.inf, np.nan).median().fillna(0).to_numpy(float)
    points = times[_cut_points(prices, whole.index, values, known, cuts)]
    first: dict[int, tuple[int, Any]] = {}
    for cut in points:
        try:
            part = _table(function, prices[times_of(prices.index) <= cut])
        except Exception:
            # Honest code may refuse a history shorter than its windows, but not a nearly whole one.
            if cut == points[-1]:
                raise
            continue
        rows = np.flatnonzero(known <= cut)
        changed = _changed(whole.iloc[rows], part, slack)
        for column in np.flatnonzero(changed.any(axis=0)).tolist():
            found = (rows[changed[:, column].argmax()], cut)
            first[column] = min(found, first.get(column, found))
    if not first:
        return []
    unstable = _changed(whole, _table(function, prices), slack)
    return [
        Leak(whole.columns[column], whole.index[row], cut, not unstable[:, column].any())
        for column, (row, cut) in sorted(first.items())
    ]


def refuse_leaks(function: Recipe, prices: pd.DataFrame, what: str, **options: Any) -> None:
    """Raise LookAheadError if `find_leaks` finds any. `what` names the function for the user."""
    if leaks := find_leaks(function, prices, **options):
        leak = leaks[0]
        fault = "looks ahead" if leak.repeatable else "cannot be audited"
        column = "" if f"{leak.column!r}" in what or not leak.column else f" in {leak.column!r}"
        others = [repr(other.column) for other in leaks[1:]]
        more = f" (so do {', '.join(others[:5])}{', ...' * (len(others) > 5)})" if others else ""
        raise LookAheadError(f"{what} {fault}{column}{more}: {leak.reason}")


def _table(function: Recipe, prices: pd.DataFrame) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Short histories make honest code warn of empty windows.
        table = pd.DataFrame(function(prices.copy(deep=False)))
    if not (table.columns.is_unique and table.index.is_unique):
        raise DataError("the look-ahead audit needs a result with no repeated row or column")
    return table


def _changed(whole: pd.DataFrame, part: pd.DataFrame, slack: np.ndarray) -> np.ndarray:
    expected = whole.to_numpy(float)
    found = part.reindex(index=whole.index, columns=whole.columns).to_numpy(float)
    same = np.isclose(found, expected, rtol=1e-6, atol=slack, equal_nan=True)
    # A symbol not yet listed, or a category not yet seen, has no column where it later has zeros.
    return ~(same | (~whole.columns.isin(part.columns) & (expected == 0)))


def _cut_points(
    prices: pd.DataFrame, index: pd.Index, values: np.ndarray, known: pd.Index, cuts: int
) -> np.ndarray:
    """Positions in the calendar after which to cut, in order."""
    times = calendar(prices.index)
    last = len(times) - 2
    if last < 0:
        return np.array([], int)
    rng = np.random.default_rng(0)
    early = np.geomspace(1, last + 1, max(cuts // 2, 2)).round().astype(int) - 1
    # Random, because evenly spaced cuts can all land on the end of a week or a day.
    spread = rng.integers(0, last + 1, cuts - cuts // 2)
    gaps = [prices[name].isna() | (prices[name] == 0) for name in prices.select_dtypes("number")]
    bars = times.searchsorted(known)
    suspects = [times.searchsorted(times_of(prices.index)[gap]) for gap in gaps]
    suspects += [bars[mask] for mask in _telltales(index, values)]
    # Each rare sign takes turns: its first row dates the leak, and any may be innocent.
    rare = sorted((rows for rows in suspects if 0 < len(rows) < len(index) / 4), key=len)
    draws = [np.resize(np.r_[rows[0], rng.permutation(rows)], 2 * cuts) for rows in rare]
    aimed = pd.unique(np.array(draws, int).T.ravel())[: 2 * cuts]
    points = np.unique(np.r_[early, spread, aimed])
    return points[points <= last]


def _telltales(index: pd.Index, values: np.ndarray) -> list[np.ndarray]:
    """Masks of rows that end a warm-up, or look back-filled, interpolated or marked later."""
    order = np.argsort(symbol_codes(index), kind="stable")
    restore = np.argsort(order)
    masks = []
    for column in values.T:
        now = column[order]
        before, after = np.r_[np.nan, now[:-1]], np.r_[now[1:], np.nan]
        moved = np.isfinite(now) & (now != before)
        with np.errstate(invalid="ignore"):
            midway = np.abs(before + after - 2 * now) < 1e-9 * np.abs(after - before)
        repeated, flat_next = now == after, (after == 0) & (now != 0)
        masks += [moved & np.isnan(before), moved & repeated, midway, flat_next]
        masks.append(moved & ~repeated & (now != 0))
    return [mask[restore] for mask in masks]
