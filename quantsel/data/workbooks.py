"""Write a worksheet out as text, so that its titles and typed-in cells get a CSV file's care."""

import csv
import datetime as dt
import io
import re
from pathlib import Path
from typing import Any

from quantsel.errors import DataError, unknown

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def workbook_as_csv(path: Path, wanted: str | int | None) -> str:
    from python_calamine import CalamineError, CalamineWorkbook

    merges = path.suffix.lower() != ".ods"  # calamine cannot read them there
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=merges) for n in names}
    except CalamineError as error:
        raise DataError(f"cannot read {path} as a workbook: {error}") from error
    if wanted is None:
        tables = [name for name in names if sheets[name].height > 2 and sheets[name].width > 1]
        if len(tables) > 1:
            raise DataError(f"{path.name} has tables on sheets {tables}; choose one with sheet")
        wanted = (tables or names)[0]
    elif isinstance(wanted, int) and 0 <= wanted < len(names):
        wanted = names[wanted]
    if str(wanted) not in sheets:
        raise DataError(f"{path.name}: {unknown('sheet', wanted, names)}")
    sheet = sheets[str(wanted)]
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    text = io.StringIO()
    csv.writer(text).writerows(map(_spell, row) for row in rows)
    return text.getvalue()


def _spell(cell: Any) -> Any:
    if isinstance(cell, float):  # a fourth decimal keeps 1.234 from looking like thousands
        return f"{cell:.0f}" if cell.is_integer() else re.sub(r"\.\d{3}$", r"\g<0>0", str(cell))
    return cell.isoformat() if isinstance(cell, dt.date | dt.time) else cell
