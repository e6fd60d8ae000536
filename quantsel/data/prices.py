"""Load prices from any source into the one table that every stage takes."""

import datetime as dt
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from quantsel.data import checks, jumps
from quantsel.data import resample as resampling
from quantsel.data.adjust import add_delisting_returns, adjust_prices
from quantsel.data.bars import Bars
from quantsel.data.loaded import as_prices, is_loaded
from quantsel.data.members import in_spells, read_spells
from quantsel.data.opens import blank_copied_opens
from quantsel.data.sessions import offsets_after, shared_dates, trading_dates
from quantsel.data.sheet import DateOrder, DecimalMark, Dialect, require_choice
from quantsel.data.sources import Rows, read_rows
from quantsel.data.spacing import are_ticks, check_bar_lengths
from quantsel.errors import ConfigError, DataError, unknown


def load_prices(
    source: Any,
    *,
    adjust: bool = True,
    symbols: str | list[str] | None = None,
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    fields: str | list[str] | None = None,
    members: str | Path | pd.DataFrame | None = None,
    resample: str | None = None,
    columns: dict[str, str | int | None] | None = None,
    date_order: DateOrder | None = None,
    date_format: str | None = None,
    decimal: DecimalMark | None = None,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
    timezone: str | None = None,
    duplicates: Literal["error", "first", "last"] = "error",
    bad_bars: Literal["error", "drop"] = "error",
) -> pd.DataFrame:
    """Read and check price bars. What a file leaves ambiguous is an error, never a guess.

    Parameters
    ----------
    source
        A CSV, JSON, Parquet or Excel file; a folder, glob or list of files, one a symbol; a frame
        or Series; a mapping from symbols to files or frames; or vectorbt's `Data`.
    adjust
        Adjust for splits and dividends by any column that carries them, and repair clear splits.
    symbols
        Keep only these symbols.
    start
        First date to keep.
    end
        Last date to keep, inclusive.
    fields
        Other columns to keep, or "all": numbers as floats and text as categories.
    members
        A file or frame of symbol, start and end: the dates, inclusive, of each spell in an index.
    resample
        Make bars of this length, such as 5min, 4h, 1D, 1W or 1M, from trades or finer bars.
    columns
        Column name, or position from 0, for any of time, clock, year, month, day, symbol, open,
        high, low, close, adj_close, volume, adj_volume, member, adj_factor, split_factor,
        previous_close, total_return and delisting_return. None leaves one out.
    date_order
        Order of day, month and year, for dates like 01/02/2024.
    date_format
        A strftime pattern, for dates that are not read without one.
    decimal
        Decimal mark, for numbers like 1,234.
    separator
        Character between the fields of a text file.
    encoding
        Encoding of a text file.
    sheet
        Name, or position from 0, of the worksheet, or of one of a text file's tables.
    timezone
        Zone in which to express epochs and stamps with an offset, in place of UTC.
    duplicates
        Which row to keep when a stamp repeats with other values.
    bad_bars
        Whether an impossible bar is an error or is dropped.

    Returns
    -------
    pandas.DataFrame
        Those of open, high, low, close, volume and member that the source has, and then `fields`.
        Rows run oldest first, indexed by time, or by (time, symbol) for several symbols.
        `attrs["notes"]` lists what was changed or looks odd, the weightiest first.
        `attrs["utc_offsets"]` is the least and most hours by which the index is ahead of UTC, or
        None if the source does not say.

    Examples
    --------
    >>> table = pd.DataFrame({"Date": ["2024-01-31"], "Last": ["$1,200.5"], "P/E": [21]})
    >>> load_prices(table, fields=["P/E"]).iloc[0].to_dict()
    {'close': 1200.5, 'P/E': 21.0}
    """
    require_choice("duplicates", duplicates, "error", "first", "last")
    require_choice("bad_bars", bad_bars, "error", "drop")
    dialect = Dialect(date_order, date_format, decimal, separator, encoding, sheet, timezone)
    first, stop = time_range(start, end)
    wanted = [symbols] if isinstance(symbols, str) else [str(name) for name in symbols or ()]
    asked = None if fields == "all" else [fields] if isinstance(fields, str) else fields or []
    if resample is not None:
        resampling.period_of(resample)
    as_it_is = not (wanted or columns or first or stop or resample) and members is None
    if as_it_is and is_loaded(source, asked):
        return source.copy(deep=False)
    rows = read_rows(source, dialect, wanted, columns or {}, asked)
    if rows.trades and not resample:
        raise DataError(
            f"the rows of {_origin(rows.frame)} are trades, not bars; set resample to the length "
            "of the bars to make from them, such as '1min'"
        )
    _date_daily_bars(rows)
    frame, lost = rows.frame, list[str]()
    if members is not None:
        spells = read_spells(members, Dialect(date_order, encoding=encoding))
        frame["member"] = in_spells(spells, frame, lost)
    elif "member" in frame and (lacking := frame["member"].isna()).any():
        raise DataError(f"{frame['symbol'][lacking].iloc[0]} has no member column, unlike others")
    # Quotes are ticks as well, and several can share a stamp.
    ticks = rows.trades or bool(
        resample and "high" not in frame and are_ticks(frame["time"], frame["symbol"])
    )
    bars = Bars(_select(frame, wanted, first, stop), rows.notes)
    bars.notes["doubt"] += lost
    del frame, rows.frame
    used = add_delisting_returns(bars) if adjust else []
    _clean(bars, None if ticks else duplicates, bad_bars)
    used += adjust_prices(bars) if adjust else []
    if resample and ticks:
        resampling.resample(bars, resample, trades=True)
    jumps.mend_splits(bars, repair=adjust)  # now, as a split does not show within a longer bar
    if resample and not ticks:
        resampling.resample(bars, resample, trades=False)
    if not ticks:
        check_bar_lengths(bars)
    checks.report_oddities(bars)
    if unused := [name for name, role in rows.unused.items() if role not in used]:
        note = (
            f"columns not used: {', '.join(unused)}; fields keeps them, columns gives them a role"
        )
        bars.notes["reading"].append(note)
    prices = as_prices(bars, rows.utc_offsets)
    pa.default_memory_pool().release_unused()  # or Arrow keeps the file's size for the whole run
    return prices


def _origin(frame: pd.DataFrame) -> str:
    return str(frame["origin"].iloc[0]).rpartition(",")[0]


def _clean(
    bars: Bars,
    duplicates: Literal["error", "first", "last"] | None,
    bad_bars: Literal["error", "drop"],
) -> None:
    """Drop or blank what cannot be true. `duplicates` is None for ticks, which share stamps."""
    nothing = DataError(f"{_origin(bars.frame)} has no bar with a usable close")
    checks.drop_fillers(bars)
    if bars.frame.empty:
        raise nothing
    checks.drop_empty_fields(bars)
    if duplicates:
        checks.drop_duplicates(bars, duplicates)
    else:
        checks.check_ticks(bars)
    jumps.mend_units(bars)
    checks.check_values(bars, bad_bars)
    if bars.frame.empty:
        raise nothing
    blank_copied_opens(bars)


def time_range(start: object, end: object) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """The first instant of `start` and the first one after `end`: 2020 covers the whole year."""

    def period(option: str, value: object) -> pd.Period:
        text = str(value).removesuffix(" 00:00:00")
        try:
            if text[:4].isdigit():  # year first, since 01/02/2024 is ambiguous
                return pd.Period(text)
        except ValueError:
            pass
        raise ConfigError(f"{option} must be a date like 2020-01-31, not {value!r}")

    first = None if start is None else period("start", start).start_time
    stop = None if end is None else (period("end", end) + 1).start_time
    if first is not None and stop is not None and first >= stop:
        raise ConfigError(f"start ({start}) is after end ({end})")
    return first, stop


def _date_daily_bars(rows: Rows) -> None:
    """Decided over all of a symbol's files, since a short one may hold no Sunday."""
    frame = rows.frame
    written, symbols = pd.Index(frame["time"]), pd.Index(frame["symbol"])
    moved = trading_dates(written, symbols, frame.pop("eve").to_numpy())
    rows.utc_offsets = offsets_after(rows.utc_offsets, written, moved)
    if (dates := shared_dates(moved, symbols)) is not written and not rows.trades:
        frame["time"] = dates
        rows.notes.append("daily bars are stamped with their trading date, in place of an hour")


def _select(
    frame: pd.DataFrame, wanted: list[str], first: pd.Timestamp | None, stop: pd.Timestamp | None
) -> pd.DataFrame:
    if frame.empty:
        raise DataError("the table has no prices")
    if wanted:
        known = frame.filter(["symbol", "alias"])
        present = sorted({name for _, names in known.items() for name in names.dropna().unique()})
        if missing := [name for name in wanted if name not in present]:
            raise DataError(unknown("symbol", missing[0], present))
        frame = frame[known.isin(wanted).any(axis=1).to_numpy()]
    if first is not None or stop is not None:
        times = frame["time"]
        frame = frame[times.between(first or times.min(), stop or pd.Timestamp.max, "left")]
        if frame.empty:
            raise DataError(
                f"no bars between start and end; they run {times.min()} to {times.max()}"
            )
    symbols = frame["symbol"].astype("category")
    if len(symbols.cat.categories) == 1:
        return frame.drop(columns="symbol")
    return frame.assign(symbol=symbols.array)
