"""Read a table of features, labels or outside series with the same care as prices."""

import os
import re
from collections import Counter

import pandas as pd

from quantsel.data import header, periods, vendors
from quantsel.data.days import read_days
from quantsel.data.files import open_sheet
from quantsel.data.names import find_roles, fold
from quantsel.data.numbers import NumberReader, text_of
from quantsel.data.sessions import offsets_after, on_trading_dates, sure_eve
from quantsel.data.sheet import DateOrder, DecimalMark, Dialect, Sheet
from quantsel.errors import DataError

# Narrower than for prices: in a feature table "code", "name" or "asset" may well be a feature.
_SYMBOL_NAMES = """symbol ticker tic sym tscode instrument permno isin ric symbolid stockid assetid
    instrumentid investmentid securityid"""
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
        A CSV, JSON, Parquet or Excel file, or a DataFrame.
    time_column
        Column of stamps, whole numbers or labels like era12. By default the one named like a date,
        the first with dates, or one named date_id, era, period or the like.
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
        Name, or position from 0, of the worksheet, or of one of a text file's tables.
    timezone
        Zone in which to express epochs and stamps with an offset, in place of UTC.

    Returns
    -------
    pandas.DataFrame
        Indexed by time or by (time, symbol), oldest first, or by row number if it has no time.
        Counted time is whole numbers, or ordered categories for labels. `attrs` has `notes` and
        `utc_offsets` as `load_prices` gives them, and `utc`: whether the times are known to be UTC.

    Examples
    --------
    >>> table = pd.DataFrame({"era": ["era10", "era9"], "x": ["1.5", "2"]})
    >>> read_table(table)["x"].to_dict()
    {'era9': 2.0, 'era10': 1.5}
    """
    dialect = Dialect(date_order, date_format, decimal, separator, encoding, sheet, timezone)
    source = open_sheet(path, "the table", dialect)
    header.take_names(source, prices=False)
    source.names = source.names or [str(position) for position in source.body.columns]
    if repeated := [name for name, count in Counter(source.names).items() if name and count > 1]:
        raise DataError(f"{source.name} has more than one column called {repeated[0]!r}")
    vendors.decode_values(source)
    parts = header.named_date_parts(source) if time_column is None else []
    # A year and a month that many rows share are features, not stamps.
    if parts and not source.body[parts].duplicated().any():
        header.join_date_parts(source, parts)
    index, time, clock = _read_time(source, time_column)
    symbol = None if time is None else _symbol_column(source, symbol_column, index)
    if symbol is not None:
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
    if isinstance(written := index.get_level_values(0), pd.DatetimeIndex):
        table = on_trading_dates(table, sure_eve(source.utc))
        moved = table.index.get_level_values(0)
        source.utc_offsets = offsets_after(source.utc_offsets, written, moved)
    table = table.sort_index(kind="stable")
    table.attrs = {
        "notes": tuple(source.notes),
        "utc": source.utc,
        "utc_offsets": source.utc_offsets,
    }
    return table


def _read_time(sheet: Sheet, chosen: str | None) -> tuple[pd.Index, int | None, int | None]:
    """The time of each row, and the positions of its column and of a separate time of day."""
    time, clock = _time_columns(sheet, chosen)
    if time is not None and not _counts_time(sheet, time):
        return pd.DatetimeIndex(header.take_stamps(sheet, time, clock), name="time"), time, clock
    header.drop_empty_rows(sheet)
    if chosen is None:
        time = periods.find_periods(sheet, _symbol_candidates(sheet))
    if time is None:
        return pd.RangeIndex(len(sheet.body)), None, None
    return periods.read_periods(sheet, time), time, None


def _counts_time(sheet: Sheet, position: int) -> bool:
    """Whether a column of times holds labels, or numbers too small to be years or dates."""
    first = text_of(sheet.body[position].iloc[:1000]).dropna().str.removesuffix(".0")
    if sheet.dialect.date_format or first.str.fullmatch(r"\d{5,}|(18|19|20)\d\d|[3-9]\d{3}").all():
        return False
    return periods.holds_periods(sheet, position)


def _time_columns(sheet: Sheet, chosen: str | None) -> tuple[int | None, int | None]:
    roles = find_roles(sheet.names)
    if chosen is not None:
        return header.time_columns(sheet, roles | {"time": [header.locate(sheet, chosen)]})

    def dated(position: int) -> bool:
        """A column called "time" may as well be a duration; one called "date" may not."""
        if "date" in fold(sheet.names[position]) or sheet.dialect.date_format:
            return True
        if position == 0 and not sheet.names[0] and header.holds_months(sheet, 0):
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
    for position in _symbol_candidates(sheet):
        named = fold(sheet.names[position]) in _SYMBOL_NAMES.split()
        if named or periods.make_a_panel(times, sheet.body[position]):
            return position
    return None


def _symbol_candidates(sheet: Sheet) -> list[int]:
    ids = [
        p for p, name in enumerate(sheet.names) if fold(name) in ("id", "entity", "firm", "gvkey")
    ]
    return find_roles(sheet.names).get("symbol", []) + ids


def _is_filler(sheet: Sheet, position: int) -> bool:
    """A nameless column that is empty, or that leads the table as a written-out index does."""
    if not _PANDAS_INDEX.fullmatch(sheet.names[position]):
        return False
    leading = all(_PANDAS_INDEX.fullmatch(name) for name in sheet.names[:position])
    return leading or bool(text_of(sheet.body[position]).isna().all())
