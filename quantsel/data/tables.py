"""Read a table of features, labels or outside series with the same care as prices."""

import os
import re
from collections import Counter

import numpy as np
import pandas as pd

from quantsel.data import header
from quantsel.data.days import read_days
from quantsel.data.files import open_sheet
from quantsel.data.names import find_roles, fold
from quantsel.data.numbers import NumberReader, text_of
from quantsel.data.sessions import on_trading_dates, sure_eve
from quantsel.data.sheet import DateOrder, DecimalMark, Dialect, Sheet
from quantsel.errors import DataError

# Narrower than for prices: in a feature table "code", "name" or "asset" may well be a feature.
_SYMBOL_NAMES = {"symbol", "ticker", "tic", "sym", "tscode", "instrument", "permno", "isin", "ric"}
_PANDAS_INDEX = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")


def read_table(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    time_column: str | None = None,
    symbol_column: str | None = None,
    date_order: DateOrder | None = None,
    date_format: str | None = None,
    decimal: DecimalMark | None = None,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """Read any table: numbers as floats, text as categories, names as they are written.

    Parameters
    ----------
    path
        A CSV, Parquet or Excel file, or a DataFrame.
    time_column
        Column of time stamps. By default the one named like a date, or else the first with dates.
    symbol_column
        Column of symbols. By default one named symbol, ticker or the like.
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

    Returns
    -------
    A frame indexed by time or by (time, symbol), oldest first, or by row number if it has no
    dates. `attrs["notes"]` lists what was skipped, and `attrs["utc"]` says whether the times are
    known to be in UTC.
    """
    dialect = Dialect(date_order, date_format, decimal, separator, encoding, sheet, timezone)
    source = open_sheet(path, "the table", dialect)
    header.take_names(source, prices=False)
    source.names = source.names or [str(position) for position in source.body.columns]
    if repeated := [name for name, count in Counter(source.names).items() if name and count > 1]:
        raise DataError(f"{source.name} has more than one column called {repeated[0]!r}")
    parts = header.named_date_parts(source) if time_column is None else []
    # A year and a month that many rows share are features, not stamps.
    if parts and not source.body[parts].duplicated().any():
        header.join_date_parts(source, parts)
    time, clock = _time_columns(source, time_column)
    symbol = None
    if time is None:
        _drop_empty_rows(source)
        index = pd.RangeIndex(len(source.body))
    else:
        index = pd.DatetimeIndex(header.take_stamps(source, time, clock), name="time")
        if (symbol := _symbol_column(source, symbol_column, index)) is not None:
            symbols = header.read_symbols(source, symbol, index).astype("str")
            index = pd.MultiIndex.from_arrays([index, symbols], names=["time", "symbol"])
    numbers = NumberReader(source)
    kept = [p for p in source.body.columns if p not in (time, clock, symbol)]
    table = pd.DataFrame(
        {
            source.names[p] or f"column {p}": numbers.read_any(p)
            for p in kept
            if not _is_filler(source, p)
        },
        index=source.body.index,
    ).set_axis(index)
    if time is not None:
        table = on_trading_dates(table, sure_eve(source.utc)).sort_index(kind="stable")
    table.attrs = {"notes": tuple(source.notes), "utc": source.utc}
    return table


def _time_columns(sheet: Sheet, chosen: str | None) -> tuple[int | None, int | None]:
    roles = find_roles(sheet.names)
    if chosen is not None:
        return header.time_columns(sheet, roles | {"time": [header.locate(sheet, chosen)]})

    def dated(position: int) -> bool:
        """A column called "time" may as well be a duration; one called "date" may not."""
        if "date" in fold(sheet.names[position]) or sheet.dialect.date_format:
            return True
        return header.holds_dates(sheet, position) or header.holds_date_numbers(sheet, position)

    named = roles.get("time", []) + ([0] if _PANDAS_INDEX.fullmatch(sheet.names[0]) else [])
    time, clock = header.time_columns(sheet, roles | {"time": [p for p in named if dated(p)]})
    if time is not None and time not in named and _names_contracts(sheet, time):
        return None, None
    return time, clock


def _names_contracts(sheet: Sheet, position: int) -> bool:
    """Whether a column holds the like of "Jun 25", but not month by month as dates would be."""
    cells = sheet.body[position]
    if cells.dtype == "str" and cells.str.fullmatch(r"\D+\d\d").any():
        try:
            read_days(sheet, text_of(cells).dropna())
        except DataError:
            return True
    return False


def _symbol_column(sheet: Sheet, chosen: str | None, times: pd.Index) -> int | None:
    if chosen is not None:
        return header.locate(sheet, chosen)
    for position in find_roles(sheet.names).get("symbol", []):
        pairs = pd.MultiIndex.from_arrays([times, sheet.body[position]])
        if fold(sheet.names[position]) in _SYMBOL_NAMES or (
            pairs.is_unique and not times.is_unique
        ):
            return position
    return None


def _drop_empty_rows(sheet: Sheet) -> None:
    """Drop rows with nothing in them, and a spreadsheet's row of totals at the end."""
    empty = np.ones(len(sheet.body), bool)
    for _, cells in sheet.body.items():
        if not empty.any():
            break
        empty &= (text_of(cells) if cells.dtype == "str" else cells).isna().to_numpy()
    sheet.body = sheet.body[~empty] if empty.any() else sheet.body
    if sheet.body.empty:
        raise DataError(f"{sheet.name} has no data rows")
    first = sheet.body[0]
    if (
        fold(str(first.iloc[-1])) in ("total", "totals", "sum")
        and (first == first.iloc[-1]).sum() == 1
    ):
        sheet.notes.append(f"{sheet.place(first.index[-1])}: skipped a row of totals")
        sheet.body = sheet.body.iloc[:-1]


def _is_filler(sheet: Sheet, position: int) -> bool:
    """A nameless column that is empty, or that leads the table as a written-out index does."""
    if not _PANDAS_INDEX.fullmatch(sheet.names[position]):
        return False
    leading = all(_PANDAS_INDEX.fullmatch(name) for name in sheet.names[:position])
    return leading or bool(text_of(sheet.body[position]).isna().all())
