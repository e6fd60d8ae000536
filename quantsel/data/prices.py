"""Load prices from any source into the one table that every stage takes."""

import datetime as dt
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from quantsel.data import checks
from quantsel.data.files import name_files, open_sheet, price_files
from quantsel.data.layouts import read_bars
from quantsel.data.members import in_spells, read_spells
from quantsel.data.names import FIELDS, OTHER, fold
from quantsel.data.sessions import shared_dates, sure_eve, trading_dates
from quantsel.data.sheet import (
    DateOrder,
    DecimalMark,
    Dialect,
    NoPricesError,
    Sheet,
    require_choice,
)
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.progress import step


def load_prices(
    source: Any,
    *,
    adjust: bool = True,
    symbols: str | list[str] | None = None,
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    fields: str | list[str] | None = None,
    members: str | Path | pd.DataFrame | None = None,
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
        A CSV, Parquet or Excel file; a folder, glob or list of files, one a symbol; a DataFrame
        or Series; a mapping from symbols to files or frames; or vectorbt's `Data`.
    adjust
        Scale open, high, low and close by the adjusted close, where there is one.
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
    columns
        Column name, or position from 0, for any of time, clock, year, month, day, symbol, open,
        high, low, close, adj_close, volume, adj_volume and member. None leaves one out.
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
        Name, or position from 0, of the worksheet.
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
        `attrs["notes"]` lists what was dropped or looks odd.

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
    as_it_is = not (wanted or columns or first or stop) and members is None
    if as_it_is and _is_loaded(source, asked):
        return source.copy(deep=False)
    parts = _parts(source)
    present: dict[str, bool] = {}
    if wanted and set(wanted) <= parts.keys():
        parts = {name: parts[name] for name in wanted}
    notes: list[str] = []
    frames = []
    with step("Reading prices", len(parts)) as advance:
        for name, part in parts.items():
            try:
                if isinstance(part, pd.Series):
                    part = part.to_frame("close")
                table = open_sheet(part, name or "the frame", dialect)
                frames.append(_with_symbol(read_bars(table, columns or {}, asked), name, table))
                notes += table.notes
                present |= table.others
            except NoPricesError as error:
                # A folder or glob sweeps up other files too; one that was asked for must load.
                if not isinstance(source, str | os.PathLike) or len(parts) == 1 or name in wanted:
                    raise
                notes.append(f"skipped: {error}")
            advance()
    if not frames:
        raise DataError(f"no file in {source} holds prices; {notes[0]}")
    for name in asked or ():
        if name not in present and name not in frames[0]:
            raise DataError(unknown("field", name, present))
    frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    _date_daily_bars(frame, notes)
    if members is not None:
        spells = read_spells(members, Dialect(date_order, encoding=encoding))
        frame["member"] = in_spells(spells, frame, notes)
    elif "member" in frame and (lacking := frame["member"].isna()).any():
        raise DataError(f"{frame['symbol'][lacking].iloc[0]} has no member column, unlike others")
    bars = checks.Bars(_select(frame, wanted, first, stop), notes)
    origin = bars.frame["origin"].iloc[0].rpartition(",")[0]
    bars.drop(np.isnan(bars["close"]), "rows without a close dropped")
    _drop_empty_fields(bars)
    checks.drop_duplicates(bars, duplicates)
    checks.check_values(bars, bad_bars)
    if bars.frame.empty:
        raise DataError(f"{origin} has no bar with a usable close")
    if adjust and bars.has("adj_close"):
        _adjust(bars)
    checks.check_bar_lengths(bars)
    checks.report_oddities(bars)
    return _as_prices(bars)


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


def _parts(source: Any) -> dict[str, Any]:
    """The files or frames of a source, by the symbol that each stands for."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return {"": source}
    if isinstance(source, str | os.PathLike):
        return price_files(source)
    if isinstance(source, Mapping) and source:
        return {str(name): part for name, part in source.items()}
    if isinstance(source, Sequence) and source and all(isinstance(p, str | Path) for p in source):
        return name_files([file for path in source for file in price_files(path).values()])
    if any(kind.__module__ == "vectorbt.data.base" for kind in type(source).__mro__):
        return {str(name): _from_vectorbt(source, part) for name, part in source.data.items()}
    raise DataError(f"cannot load prices from {str(source)[:40]!r}; give a path or a DataFrame")


def _from_vectorbt(data: Any, part: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """Undo vectorbt's filler rows, and its move of Yahoo's local midnights to UTC."""
    part = part.dropna(how="all")
    if type(data).__name__ == "YFData" and len(part) > 1:
        index = part.index.tz_convert(None) if part.index.tz else part.index
        if index.diff().min() >= pd.Timedelta(hours=23):
            return part.set_axis((index + pd.Timedelta(hours=13)).normalize())
    return part


def _with_symbol(bars: pd.DataFrame, name: str, sheet: Sheet) -> pd.DataFrame:
    codes = np.zeros(len(bars), "int8")
    bars["origin"] = pd.Categorical.from_codes(codes, [f"{sheet.name}, {sheet.row_word}"])
    if "symbol" not in bars:
        bars["symbol"] = pd.Categorical.from_codes(codes, [name])
    elif name and len(own := bars["symbol"].unique()) == 1 and fold(own[0]) not in fold(name):
        # The file's name wins over a label inside it, unless it only adds to it: BTC-2024.csv.
        bars["alias"], bars["symbol"] = bars["symbol"], name
    bars["eve"] = np.int8(sure_eve(sheet.utc))
    return bars


def _date_daily_bars(frame: pd.DataFrame, notes: list[str]) -> None:
    """Decided over all of a symbol's files, since a short one may hold no Sunday."""
    written, symbols = pd.Index(frame["time"]), pd.Index(frame["symbol"])
    dates = shared_dates(trading_dates(written, symbols, frame.pop("eve").to_numpy()), symbols)
    if dates is not written:
        frame["time"] = dates
        notes.append("daily bars are stamped with their trading date, in place of an hour")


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


def _drop_empty_fields(bars: checks.Bars) -> None:
    for field in ("open", "high", "low", "volume", "adj_close"):
        if bars.has(field):
            values = bars[field]
            if not (values > 0).any() and (field == "volume" or not (values < 0).any()):
                bars.frame = bars.frame.drop(columns=field)
                bars.notes.append(f"the {field} column is empty or zero throughout and is left out")


def _adjust(bars: checks.Bars) -> None:
    close, adjusted = bars["close"], bars["adj_close"]
    if (wrong := (adjusted <= 0) & (close > 0)).any():
        raise DataError(
            f"{bars.place(int(wrong.argmax()))}: the adjusted close is not positive; "
            "set adjust to False"
        )
    with np.errstate(all="ignore"):
        factor = pd.Series(np.where(close != 0, adjusted / close, np.nan))
    if factor.hasnans:
        symbol = np.r_[0, np.cumsum(~bars.follows())]
        filled = factor.groupby(symbol).ffill().groupby(symbol).bfill()
        bars.report(
            (factor.isna() & filled.notna()).to_numpy(), "bars adjusted like their neighbour"
        )
        factor = filled.fillna(1.0)
    scale = factor.to_numpy()
    exact = np.where(np.isnan(adjusted), close * scale, adjusted)
    for field in ("open", "high", "low"):
        if bars.has(field):
            # Rounding must not part a price from a close that it equalled.
            bars.frame[field] = np.where(bars[field] == close, exact, bars[field] * scale)
    bars.frame["close"] = exact
    if bars.has("volume", "adj_volume"):  # or a split would look like a surge in trading
        bars.frame["volume"] = np.where(bars["adj_volume"] >= 0, bars["adj_volume"], bars["volume"])


def _as_prices(bars: checks.Bars) -> pd.DataFrame:
    frame = bars.frame
    index = pd.DatetimeIndex(bars["time"], name="time")
    if bars.has("symbol") and frame["symbol"].nunique() > 1:
        frame = frame.take(np.argsort(bars["time"], kind="stable"))
        steps, times = pd.factorize(frame["time"])
        symbols = frame["symbol"].cat.remove_unused_categories().cat
        index = pd.MultiIndex(
            [times, symbols.categories], [steps, symbols.codes], names=["time", "symbol"]
        )
    prices = frame.filter([*FIELDS, "member"]).copy()  # Arrow lends its memory read-only
    others = {name.removeprefix(OTHER): frame[name] for name in frame if name.startswith(OTHER)}
    for name, values in others.items():
        others[name] = values.astype(float if is_numeric_dtype(values) else "category")
    prices = pd.concat([prices, *(values.rename(n) for n, values in others.items())], axis=1)
    prices.index = index
    prices.attrs = {
        "notes": tuple(dict.fromkeys(bars.notes)),
        "fields": tuple(others),
        "checksum": _checksum(prices),
    }
    return prices


def _checksum(prices: pd.DataFrame) -> int:
    """Of the index and the bars. `attrs` survive an edit, so they alone prove nothing."""
    index = prices.index
    keys = [index.levels[0], *index.codes] if isinstance(index, pd.MultiIndex) else [index]
    checksum = zlib.crc32(repr((index.names, [key.dtype for key in keys])).encode())
    for values in (*keys, *(prices[field] for field in FIELDS if field in prices)):
        checksum = zlib.crc32(np.ascontiguousarray(values).tobytes(), checksum)
    return checksum


def _is_loaded(source: Any, fields: Sequence[str] | None) -> bool:
    """Whether `source` is just what loading it with these fields would give."""
    if not isinstance(source, pd.DataFrame) or "checksum" not in source.attrs:
        return False
    kept = list(source.attrs["fields"])
    bars = [name for name in (*FIELDS, "member") if name in source]
    return (
        (fields is None or set(fields) == set(kept))
        and list(source.columns) == bars + kept
        and all(source[name].dtype in (float, "category") for name in kept)
        and ("member" not in source or source["member"].dtype == bool)
        and source.attrs["checksum"] == _checksum(source)
    )
