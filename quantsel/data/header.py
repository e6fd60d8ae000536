"""Find a sheet's column names and its time column, and clear away the rows that are not data."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from quantsel.data.cells import CLOCK, kind_of
from quantsel.data.names import date_parts, find_roles, fold
from quantsel.data.numbers import text_of
from quantsel.data.sheet import Sheet
from quantsel.data.stamps import read_stamps
from quantsel.errors import ConfigError, DataError, unknown

_KEYS = {"time", "clock", "symbol"}
_LONGEST_FOOTER = 20


def take_names(sheet: Sheet, *, prices: bool) -> None:
    """Move the line that names the columns from `sheet.header` to `sheet.names`."""
    width = sheet.body.shape[1]
    written = sheet.header
    sheet.header = {line: (row + [""] * width)[:width] for line, row in written.items()}

    def merit(line: int) -> tuple[int, int, bool]:
        row = sheet.header[line]
        roles = find_roles(row)
        # yfinance labels its line of fields "Price", which is not itself a field.
        fields = find_roles(row[1:] if row[0] == "Price" else row).keys() - _KEYS
        return len(fields) * prices, len(set(row) - {""}), "time" in roles

    # A title fills only the first cell, or repeats it across merged ones.
    lines = [n for n, row in sheet.header.items() if width == 1 or set(row[1:]) - {"", row[0]}]
    lines = lines or [n for n, row in written.items() if len(row) == width and all(row)]
    line = max(lines, key=merit, default=None)
    if lines and not prices and _names_all_but_first(written[lines[-1]], width):
        line = lines[-1] if lines[-1] - 1 not in lines else line  # prose has commas too
    for other, row in sheet.header.items():
        kinds = [kind_of(cell) for cell in row]
        if other > 0 and "symbol" not in find_roles(row[:1]) and "number" in kinds:
            counted = other == line and row[0] and not find_roles(row) and "word" not in kinds[1:]
            if (counted and prices) or (line is not None and other > line):
                raise DataError(f"{sheet.place(other)} is neither header nor data: {row[:6]}")
    if line is None:
        return
    named = len(written[line])
    unnamed = (text_of(sheet.body[p]).notna().any() for p in range(named, width))
    if any(written[line][width:]) or any(unnamed):
        raise DataError(f"{sheet.place(line)} names {named} columns, but the rows have {width}")
    sheet.names = sheet.header.pop(line)


def _names_all_but_first(row: list[str], width: int) -> bool:
    return len(row) == width and not row[0] and all(row[1:])


def join_date_parts(sheet: Sheet, parts: list[int]) -> None:
    """Put the dates in the year's column, and empty those of the month, the day and so on."""
    if not parts:
        return
    year, *rest = (text_of(sheet.body[p]).str.removesuffix(".0").str.zfill(2) for p in parts)
    dates = year
    for mark, part in zip("-- ::", rest, strict=False):
        dates = dates + mark + part
    dates = (dates + ":00" * (len(parts) == 4)).where(year.str.isdigit(), year)  # or a footer
    for position in parts:
        sheet.body[position] = dates if position == parts[0] else np.nan
        if sheet.names:
            sheet.names[position] = "date" * (position == parts[0])


def named_date_parts(sheet: Sheet) -> list[int]:
    """The columns of the year, the month and so on, if a table has no other dates."""
    parts, roles = date_parts(sheet.names), find_roles(sheet.names)
    if len(parts) < 2 or set(roles.get("time", ())) - {*roles.get("clock", ()), *parts}:
        return []
    if not all(re.fullmatch(r"[12]\d{3}(\.0)?", c) for c in _first_cells(sheet, parts[0])[:1]):
        return []  # a feature of that name
    if any(len(c.removesuffix(".0")) > 2 for p in parts[2:] for c in _first_cells(sheet, p)[:1]):
        return []  # a weekday, or a whole date
    return [] if any(holds_dates(sheet, p) for p in sheet.body.columns) else parts


def locate(sheet: Sheet, column: str | int) -> int:
    """The position of a column that the caller gave by name, or by position from 0."""
    if str(column).strip() in sheet.names:
        return sheet.names.index(str(column).strip())
    if isinstance(column, int) and 0 <= column < sheet.body.shape[1]:
        return column
    choices = sheet.names or range(sheet.body.shape[1])
    raise ConfigError(f"{sheet.name}: {unknown('column', column, choices)}")


def _first_cells(sheet: Sheet, position: int) -> list[str]:
    cells = sheet.body[position]
    return text_of(cells.iloc[:50]).dropna().tolist() or text_of(cells).dropna()[:50].tolist()


def holds_dates(sheet: Sheet, position: int) -> bool:
    """Whether a column is dates by its contents alone."""
    dtype = sheet.body[position].dtype
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return True
    cells = [] if is_numeric_dtype(dtype) else _first_cells(sheet, position)
    return 2 * sum(kind_of(cell) == "date" for cell in cells) > len(cells)


def holds_clock(sheet: Sheet, position: int, *, packed: bool) -> bool:
    """Whether a column is times of day; `packed` admits 930 and 093000."""
    if sheet.body[position].dtype.kind in "mM":
        return sheet.body[position].dtype.kind == "m"
    cells = _first_cells(sheet, position)
    clocks = (CLOCK.fullmatch(c) or (packed and re.fullmatch(r"\d{1,6}(\.\d+)?", c)) for c in cells)
    return 2 * sum(map(bool, clocks)) > len(cells)


def holds_date_numbers(sheet: Sheet, position: int) -> bool:
    """Whether a column could be yyyymmdd dates or epochs, rather than a count or a measurement."""
    pattern = r"((19|20)\d{6}(\d{4}|\d{6})?|([3-9]\d{8}|1\d{9})(\d{3}){0,3})(\.0+)?|1\.\d+e\+1[58]"
    cells = _first_cells(sheet, position)
    return 4 * sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > 3 * len(cells)


def holds_months(sheet: Sheet, position: int) -> bool:
    """Whether a column is rising yyyymm months or years, and not the row numbers of a table."""
    cells = [cell.removesuffix(".0") for cell in _first_cells(sheet, position)]
    months = all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])?", cell) for cell in cells)
    return bool(cells) and months and cells == sorted(cells)


def holds_decimals(sheet: Sheet, position: int) -> bool:
    """Whether a column that is named like a symbol or a time, as "Stock" is, holds prices."""
    cells = _first_cells(sheet, position)
    decimal = re.compile(r"-?\d{1,7}([.,]\d{3})?[.,]\d*[1-9]0*")
    return 2 * sum(bool(decimal.fullmatch(cell)) for cell in cells) > len(cells)


def _holds_measurements(sheet: Sheet, position: int) -> bool:
    """Whether a column that is named like a time, such as "Data", holds ordinary numbers."""
    numbers = pd.to_numeric(pd.Series(_first_cells(sheet, position)), errors="coerce")
    return bool(numbers.notna().all() and numbers.abs().max() < 1e7)


def time_columns(sheet: Sheet, roles: Mapping[str, list[int]]) -> tuple[int | None, int | None]:
    """The position of the time column, and of a separate time of day."""
    positions = list(sheet.body.columns)
    clocks = [p for p in roles.get("clock", []) if holds_clock(sheet, p, packed=True)]
    named = [p for p in roles.get("time", []) if _first_cells(sheet, p)]
    named = [p for p in named if p not in clocks] or named
    if len(named) > 1:
        named = [p for p in named if not _holds_measurements(sheet, p)] or named
        # Of a date beside a full stamp, the finer one counts.
        distinct = {p: sheet.body[p].nunique() for p in named}
        named = [p for p in named if distinct[p] > 0.7 * max(distinct.values())]
    time = next(iter(named), None)
    if time is None:
        time = next((p for p in positions if holds_dates(sheet, p)), None)
    if time is None:
        return None, None
    # Bare numbers are times of day only where the dates need them.
    if clocks and sheet.body[time].is_unique:
        clocks = []
    beside = [p for p in (*roles.get("clock", []), time + 1) if p in positions]
    clocks += [p for p in beside if holds_clock(sheet, p, packed=False)]
    return time, next((p for p in clocks if p != time), None)


def drop_empty_rows(sheet: Sheet) -> None:
    """Drop rows with nothing in them, and a row of totals."""
    empty = np.ones(len(sheet.body), bool)
    for _, cells in sheet.body.items():
        if not empty.any():
            break
        empty &= (text_of(cells) if cells.dtype == "str" else cells).isna().to_numpy()
    sheet.body = sheet.body[~empty] if empty.any() else sheet.body
    if sheet.body.empty:
        raise DataError(f"{sheet.name} has no data rows")
    _drop_totals(sheet)


def _drop_totals(sheet: Sheet) -> None:
    """Drop a spreadsheet's row of totals at the end."""
    first = sheet.body[0]
    last = first.iloc[-1]
    if fold(str(last)) in ("total", "totals", "sum") and (first == last).sum() == 1 < len(first):
        sheet.notes.append(f"{sheet.place(first.index[-1])}: skipped a row of totals")
        sheet.body = sheet.body.iloc[:-1]


def take_stamps(sheet: Sheet, time: int, clock: int | None) -> pd.Series:
    """Read the stamps, after dropping empty rows, repeated headers and a footer from the sheet."""
    _drop_totals(sheet)
    cells = sheet.body[time]
    if cells.dtype.kind in "Mfiu":
        undated = cells.isna().to_numpy()
    else:
        undated = ~text_of(cells).str.contains(r"\d").to_numpy(bool)
        for row in range(len(cells) - 1, max(len(cells) - _LONGEST_FOOTER, 0), -1):
            cell = str(cells.iloc[row])
            if not undated[row] and (kind_of(cell) != "word" or not re.match(r"\D{7}", cell)):
                break
            undated[row] = True
    if undated.any():
        dated = np.flatnonzero(~undated)
        if not len(dated):
            sheet.refuse(cells, undated, "is not a date")
        rows = sheet.body[undated].apply(text_of)
        junk = rows.isna().all(axis=1) | (rows[time] == (sheet.names or {time: None})[time])
        footer = ~junk & (rows.index > cells.index[dated[-1]])
        sheet.refuse(rows[time].fillna(""), ~junk & ~footer, "is not a date")
        if footer.sum() > _LONGEST_FOOTER:
            sheet.refuse(rows[time].fillna(""), footer, "is not a date")
        if footer.any():
            sheet.notes.append(f"{sheet.place(footer.idxmax())}: skipped a footer without a date")
        sheet.body = sheet.body[~undated]
    return read_stamps(sheet, time, clock)


def read_symbols(
    sheet: Sheet, position: int, stamps: pd.Series | pd.Index, needed: pd.Series | bool = True
) -> pd.Series:
    """Symbols as text. "NA" and "NULL" are tickers here, and only an empty cell is missing."""
    cells = sheet.body[position]
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    names = pd.Series(distinct).astype("str").str.strip().fillna("")
    symbols = names.str.replace(r"^(\d+)\.0$", r"\1", regex=True).astype("category")[codes]
    symbols = symbols.set_axis(cells.index).rename(position)
    if (blank := symbols == "").any():
        sheet.refuse(symbols, blank & needed, "is not a symbol")
        symbols = symbols.astype("str").mask(blank).ffill().bfill().fillna("")
    usual: dict[str, str] = {}
    symbols = symbols.astype("category")
    for name in symbols.value_counts().index:
        twin = usual.setdefault(unicodedata.normalize("NFKC", name).upper().rstrip("."), name)
        # BCpC and BCPC are two securities, and show it by trading at the same time.
        if twin != name and stamps[symbols.isin([name, twin]).to_numpy()].is_unique:
            sheet.notes.append(f"{sheet.name}: the symbol {name!r} is read as {twin!r}")
            symbols = symbols.mask(symbols == name, twin).cat.remove_categories(name)
    return symbols
