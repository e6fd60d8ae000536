"""Treat one symbol's bars and a ragged (time, symbol) panel alike."""

import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import DataError

PRICE_COLUMNS = ("open", "high", "low", "close")
_UNITS = {"Y": "years", "M": "months", "W": "weeks", "D": "days", "H": "hours", "MIN": "minutes"}


def is_panel(index: pd.Index) -> bool:
    """Whether the rows are (time, symbol) pairs."""
    return isinstance(index, pd.MultiIndex)


def times_of(index: pd.Index) -> pd.Index:
    """The time of each row."""
    return index.get_level_values(0)


def calendar(index: pd.Index) -> pd.Index:
    """The distinct times, oldest first."""
    return times_of(index).unique().sort_values()


def symbol_rows(index: pd.Index) -> dict[Hashable, np.ndarray]:
    """The row positions of each symbol. A single series has the one symbol None."""
    if not is_panel(index):
        return {None: np.arange(len(index))}
    groups = pd.Series(index.codes[1]).groupby(index.codes[1]).indices
    return {index.levels[1][code]: rows for code, rows in groups.items()}


def each_symbol(table: pd.DataFrame) -> Iterator[tuple[Hashable, np.ndarray, pd.DataFrame]]:
    """Yield each symbol, its row positions, and its rows indexed by time alone."""
    by_time = table.set_axis(times_of(table.index))
    for symbol, rows in symbol_rows(table.index).items():
        yield symbol, rows, by_time if symbol is None else by_time.iloc[rows]


def per_symbol(function: Callable[[pd.DataFrame], Any], prices: pd.DataFrame) -> Any:
    """Apply a function that keeps its input's rows to each symbol, and join the results."""
    if not is_panel(prices.index):
        return function(prices)
    parts = [function(bars).set_axis(rows) for _, rows, bars in each_symbol(prices)]
    return pd.concat(parts).sort_index().set_axis(prices.index)


def shift_rows(index: pd.Index, bars: int) -> np.ndarray:
    """The position of the same symbol's row `bars` (zero or more) later, or -1 if it has none."""
    later = np.full(len(index), -1)
    for rows in symbol_rows(index).values():
        later[rows[: max(len(rows) - bars, 0)]] = rows[bars:]
    return later


def fill_prices(prices: pd.DataFrame) -> pd.Series:
    """The price at which an order fills on each bar: its open, or its close if it has none."""
    return prices["open"].fillna(prices["close"]) if "open" in prices else prices["close"]


def time_span(text: str) -> pd.DateOffset | None:
    """Read 3Y, 6M, 2W, 90D, 5B (weekdays), 12h or 30min. Anything else gives None."""
    # A lower-case m is refused: to a trader it means minutes, and to others months.
    if not (match := re.fullmatch(r"([0-9]{1,5}) ?([YyMWwDdBbHh]|min)", text)):
        return None
    count, unit = int(match[1]), match[2].upper()
    return pd.offsets.BDay(count) if unit == "B" else pd.DateOffset(**{_UNITS[unit]: count})


def row_name(key: Any) -> str:
    """Word a row's index value for a message."""
    if isinstance(key, tuple):
        return f"{row_name(key[0])} ({key[1]})"
    if isinstance(key, pd.Timestamp) and key == key.normalize():
        return str(key.date())
    return str(key)


def check_prices(prices: pd.DataFrame, step: str) -> None:
    """Refuse a table that is not laid out as `load_prices` returns it."""
    advice = "pass it through quantsel.load_prices first"
    if not isinstance(prices, pd.DataFrame) or "close" not in prices.columns:
        raise DataError(f"{step} need a table with a 'close' column; {advice}")
    if prices.empty:
        raise DataError(f"{step} need prices, but the table has no rows")
    times = times_of(prices.index)
    if not isinstance(times, pd.DatetimeIndex) or prices.index.nlevels > 2:
        raise DataError(f"{step} need prices indexed by time or by (time, symbol); {advice}")
    if not (times.is_monotonic_increasing and prices.index.is_unique):
        raise DataError(f"{step} need prices oldest first, with no repeated time; {advice}")
    if prices.columns.nlevels > 1 or not prices.columns.is_unique:
        raise DataError(f"{step} need one column for each kind of price; {advice}")
    for column in prices.columns.intersection([*PRICE_COLUMNS, "volume"]):
        if not pd.api.types.is_numeric_dtype(prices[column]):
            raise DataError(f"{step} need numbers in the {column!r} column; {advice}")


def require_positive(prices: pd.DataFrame, step: str) -> None:
    """Refuse prices of which no ratio can be taken."""
    for column in reversed(PRICE_COLUMNS):
        if column not in prices:
            continue
        values = prices[column].to_numpy(float)
        if (bad := (values <= 0) | np.isinf(values)).any():
            row = int(bad.argmax())
            raise DataError(
                f"{step} are built on price ratios and need positive prices, but {column} is "
                f"{values[row]:g} on {row_name(prices.index[row])}; use a period without it"
            )
