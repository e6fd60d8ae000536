"""The Panel: any fields by time and symbol, with who is a member and who can be traded.

Users hand in and get back pandas objects with a row for each bar: the "long" form. The stages work
on time x symbol arrays: the "wide" form. One symbol is a panel of width one.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import DataError, unknown

PRICE_COLUMNS = ("open", "high", "low", "close")
LONE_SYMBOL = "asset"  # the name of the symbol of prices that are indexed by time alone
# Just under the tightest daily price limit in use, which is 2% on India's exchanges.
SMALLEST_LIMIT_MOVE = 0.019
_UNITS = {"Y": "years", "M": "months", "W": "weeks", "D": "days", "H": "hours", "MIN": "minutes"}


class Panel:
    """Bars of one symbol or many. `panel["close"]` is a time x symbol array, NaN with no bar.

    Every array is causal: row t depends on no later bar. Arrays are shared, so do not edit them.

    Attributes
    ----------
    frame
        The bars in long form, indexed by time or by (time, symbol).
    times, symbols
        The labels of the arrays' rows and columns.
    cells
        For each row of `frame`, its row and its column in the arrays.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        times: pd.DatetimeIndex,
        symbols: pd.Index,
        cells: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.frame, self.times, self.symbols, self.cells = frame, times, symbols, cells
        self._arrays: dict[str, np.ndarray] = {}

    @classmethod
    def of(cls, prices: pd.DataFrame | Panel, step: str = "studies") -> Panel:
        """Check and lay out prices as `load_prices` returns them. `step` names who needs them."""
        if isinstance(prices, Panel):
            return prices
        _check_prices(prices, step)
        frame = prices.copy(deep=False)
        # Not the notes, which pandas would deep-copy at every step.
        frame.attrs = {key: prices.attrs[key] for key in ["utc_offsets"] if prices.attrs.get(key)}
        if frame.index.nlevels == 1:
            cells = np.arange(len(frame)), np.zeros(len(frame), int)
            return cls(frame, frame.index, pd.Index([LONE_SYMBOL]), cells)
        (rows, times), (columns, symbols) = (_level(frame.index, level) for level in (0, 1))
        return cls(frame, times, symbols, (rows, columns))

    @property
    def index(self) -> pd.Index:
        """The rows of the long form."""
        return self.frame.index

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), len(self.symbols)

    @property
    def utc_offsets(self) -> tuple[float, float] | None:
        """The least and most hours east of UTC of the bars' clock, if their file told."""
        return self.frame.attrs.get("utc_offsets")

    def __contains__(self, field: str) -> bool:
        return field in self.frame.columns

    def __getitem__(self, field: str) -> np.ndarray:
        """A field as floats. Text, such as an industry, gives a whole number for each value."""
        if field not in self._arrays:
            if field not in self:
                raise DataError(unknown("field", field, self.frame.columns))
            values = self.frame[field]
            if not pd.api.types.is_numeric_dtype(values):
                codes = pd.factorize(values)[0]
                values = pd.Series(codes).where(codes >= 0)
            self._arrays[field] = self.wide(values.to_numpy(float, na_value=np.nan))
        return self._arrays[field]

    def wide(self, values: Any) -> np.ndarray:
        """Lay out a value for each row of the long form. Cells with no bar are NaN or False."""
        values = np.asarray(values)
        if values.dtype.kind in "iu":
            values = values.astype(float)
        array = np.full(self.shape, False if values.dtype == bool else None, values.dtype)
        array[self.cells] = values
        return array

    def long(self, array: np.ndarray, name: Hashable = None) -> pd.Series:
        """The cells of a time x symbol array that have a bar, on the rows of the long form."""
        return pd.Series(array[self.cells], self.index, name=name, copy=False)

    def table(self, array: np.ndarray) -> pd.DataFrame:
        """A time x symbol array with its labels."""
        return pd.DataFrame(array, self.times, self.symbols)

    @cached_property
    def has_bar(self) -> np.ndarray:
        return ~np.isnan(self["close"])

    @cached_property
    def member(self) -> np.ndarray:
        """The bars on which a symbol is in the universe: all, unless a `member` field says."""
        return self.has_bar & (self["member"] > 0) if "member" in self else self.has_bar

    @property
    def member_rows(self) -> np.ndarray:
        """Which rows of the long form are a member's."""
        return self.member[self.cells]

    @cached_property
    def halted(self) -> np.ndarray:
        """Suspended bars: no volume, range or move, from a symbol that has shown volume before."""
        if "volume" not in self:
            return np.zeros(self.shape, bool)
        traded = self["volume"] > 0
        silent = self.has_bar & ~traded & ~self._ranged & _so_far(traded)
        if not silent.any():
            return silent
        # Adjusting a stale price for a dividend rounds it anew, so allow a hair's difference.
        return silent & np.isclose(self["close"], _previous(self["close"]), rtol=1e-3, atol=0)

    @cached_property
    def tradable(self) -> np.ndarray:
        """The bars on which an order can fill: neither halted nor locked at a price limit.

        A locked bar has no range, and lies a limit's move from the previous day's last close.
        """
        flat = np.zeros(self.shape, bool)
        if "high" in self and "low" in self:
            flat = (self["high"] == self["low"]) & _so_far(self._ranged)
        if flat.any():
            days = self.times.normalize()
            settled = _previous(self["close"])[days.searchsorted(days)]
            with np.errstate(all="ignore"):
                flat &= np.abs(self["close"] / settled - 1) >= SMALLEST_LIMIT_MOVE
        return self.has_bar & ~self.halted & ~flat

    @cached_property
    def fill_price(self) -> np.ndarray:
        """The price at which an order fills on each bar: its open, or its close if it has none."""
        if "open" not in self:
            return self["close"]
        return np.where(np.isnan(self["open"]) | ~self.has_bar, self["close"], self["open"])

    @property
    def _ranged(self) -> np.ndarray:
        if "high" in self and "low" in self:
            return self["high"] > self["low"]
        return np.zeros(self.shape, bool)

    def between(self, first: pd.Timestamp | None = None, last: pd.Timestamp | None = None) -> Panel:
        """The bars from `first` to `last`, both included, with the same columns."""
        start, stop = self.times.slice_locs(first, last)
        rows = slice(*self.cells[0].searchsorted([start, stop]))
        cells = self.cells[0][rows] - start, self.cells[1][rows]
        part = Panel(self.frame.iloc[rows], self.times[start:stop], self.symbols, cells)
        part._arrays = {field: array[start:stop] for field, array in self._arrays.items()}
        # These two look at earlier bars, which the part no longer has.
        part.halted, part.tradable = self.halted[start:stop], self.tradable[start:stop]
        return part

    def select(self, symbols: Sequence[Hashable] | pd.Index) -> Panel:
        """These symbols alone, on the times at which any of them has a bar."""
        kept = self.symbols.isin(symbols)
        return self if kept.all() else Panel.of(self.frame[kept[self.cells[1]]])

    def each_symbol(self) -> Iterator[tuple[Hashable, pd.DataFrame]]:
        """Each symbol with its own bars, indexed by time alone."""
        by_time = self.frame.set_axis(self.times[self.cells[0]])
        for rows in sorted(symbol_rows(self.index), key=lambda rows: self.cells[1][rows[0]]):
            yield self.symbols[self.cells[1][rows[0]]], by_time.iloc[rows]

    def separately(self) -> dict[str, pd.DataFrame]:
        """Each symbol's bars as its own file would give them, without the fields that it lacks."""
        return {str(name): bars.dropna(axis=1, how="all") for name, bars in self.each_symbol()}

    def __repr__(self) -> str:
        return f"<Panel of {self.shape[0]} times x {self.shape[1]} symbols: {list(self.frame)}>"


def _level(index: pd.MultiIndex, level: int) -> tuple[np.ndarray, pd.Index]:
    """A level's values that are in use, sorted, and each row's place among them."""
    codes, values = index.codes[level], index.levels[level]
    used = values[np.bincount(codes, minlength=len(values)) > 0].sort_values()
    return used.get_indexer(values)[codes], used


def _so_far(seen: np.ndarray) -> np.ndarray:
    return np.logical_or.accumulate(seen)


def _previous(array: np.ndarray) -> np.ndarray:
    """Each symbol's latest value before each row."""
    return pd.DataFrame(array).ffill().shift().to_numpy()


def times_of(index: pd.Index) -> pd.Index:
    """The time of each row."""
    return index.get_level_values(0)


def symbol_codes(index: pd.Index) -> np.ndarray:
    """A whole number for each row that tells its symbol from the others."""
    return index.codes[1] if index.nlevels > 1 else np.zeros(len(index), int)


def stacked(by_symbol: Mapping[Any, Any]) -> Any:
    """Join tables or Series that are indexed by time into one indexed by (time, symbol)."""
    return pd.concat(by_symbol, names=["symbol"]).swaplevel().sort_index()


def calendar(index: pd.Index) -> pd.Index:
    """The distinct times, oldest first."""
    return times_of(index).unique().sort_values()


def symbol_rows(index: pd.Index) -> list[np.ndarray]:
    """The row positions of each symbol."""
    codes = symbol_codes(index)
    return list(pd.Series(codes).groupby(codes).indices.values())


def shift_rows(index: pd.Index, bars: int) -> np.ndarray:
    """The position of the same symbol's row `bars` (zero or more) later, or -1 if it has none."""
    later = np.full(len(index), -1)
    for rows in symbol_rows(index):
        later[rows[: max(len(rows) - bars, 0)]] = rows[bars:]
    return later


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


def _check_prices(prices: pd.DataFrame, step: str) -> None:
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
