"""Read every file or frame of a source into one table of rows, not yet checked."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.data.files import name_files, open_sheet, price_files
from quantsel.data.layouts import read_bars
from quantsel.data.names import fold
from quantsel.data.sessions import sure_eve
from quantsel.data.sheet import Dialect, NoPricesError, Offsets, Sheet
from quantsel.errors import DataError, unknown
from quantsel.progress import step


@dataclass
class Rows:
    """What the sheets of a source held. `Sheet` describes the attributes that it shares."""

    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    unused: dict[str, str | None] = field(default_factory=dict)
    utc_offsets: Offsets | None = None
    trades: bool = False


def read_rows(
    source: Any,
    dialect: Dialect,
    symbols: list[str],
    columns: Mapping[str, str | int | None],
    fields: Sequence[str] | None,
) -> Rows:
    parts = _parts(source)
    if symbols and set(symbols) <= parts.keys():
        parts = {name: parts[name] for name in symbols}
    rows, frames, offsets, present, skipped = Rows(), [], {}, set(), []
    notes = defaultdict(list)
    with step("Reading prices", len(parts)) as advance:
        for name, part in parts.items():
            table = part.to_frame("close") if isinstance(part, pd.Series) else part
            try:
                sheet = open_sheet(table, name or "the frame", dialect)
                frames.append(_with_symbol(read_bars(sheet, columns, fields), name, sheet))
            except NoPricesError as error:
                # A folder or glob sweeps up other files too; one that was asked for must load.
                if not isinstance(source, str | os.PathLike) or len(parts) == 1 or name in symbols:
                    raise
                skipped.append(str(error))
            else:
                for note in sheet.notes:
                    notes[_kind_of_note(note, sheet.name)].append(note)
                present |= sheet.present
                rows.unused |= sheet.unused
                rows.trades |= sheet.trades
                offsets[sheet.name] = sheet.utc_offsets
            advance()
    if not frames:
        raise DataError(f"no file in {source} holds prices; {skipped[0]}")
    for name in fields or ():
        if name not in present and name not in frames[0]:
            raise DataError(unknown("field", name, sorted(present)))
    rows.frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    rows.notes = [f"skipped: {'; '.join(skipped)}"] * bool(skipped) + [
        alike[0] + f" (likewise in {len(alike):,} files)" * (len(set(alike)) > 1)
        for alike in notes.values()
    ]
    if all(offsets.values()):
        known = np.array(list(offsets.values()))
        rows.utc_offsets = float(known.min()), float(known.max())
    elif any(offsets.values()) and not dialect.timezone:
        _refuse_two_clocks(offsets, frames)
    return rows


def _refuse_two_clocks(offsets: dict[str, Offsets | None], frames: list[pd.DataFrame]) -> None:
    """Intraday bars on clocks that are hours apart would show one symbol the other's future."""
    times = frames[0]["time"].drop_duplicates()
    symbols = {frame["symbol"].iloc[0] for frame in frames if len(frame)}
    if len(symbols) > 1 and not times.dt.normalize().is_unique:
        bare, zoned = (next(n for n, o in offsets.items() if bool(o) == has) for has in (0, 1))
        raise DataError(
            f"the times of {zoned} have a zone and those of {bare} have none; set timezone to "
            f"that of {bare}, such as 'UTC'"
        )


def _kind_of_note(note: str, file: str) -> str:
    """A note without its file, line and example, so that a folder's many are told as one."""
    return re.sub(r"^, \w+ \d+|(like|footer) ['\"].*['\"]", "", note.removeprefix(file))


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
