"""Turn spells of index membership into a flag for each bar."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.data import header
from quantsel.data.files import open_sheet
from quantsel.data.names import find_roles, fold
from quantsel.data.numbers import text_of
from quantsel.data.sheet import Dialect
from quantsel.data.stamps import read_stamps
from quantsel.errors import DataError

_BOUNDS = {
    "start": "start startdate startdatetime from datefrom begin entry added dateadded indate "
    "mbrstartdt",
    "end": "end enddate enddatetime ending to dateto thru until exit removed dateremoved outdate "
    "mbrenddt",
}
_STILL_RUNNING = r"(?i)\b[29]999(?:\b|1231)|^(?:present|current|now|today|active)$"


def read_spells(source: str | Path | pd.DataFrame, dialect: Dialect) -> pd.DataFrame:
    """Columns symbol, start and stop, which is the first instant after a spell."""
    sheet = open_sheet(source, "members", dialect)
    header.take_names(sheet, prices=False)
    found = {"symbol": [0], "start": [1], "end": [2]}  # with no header, as qlib writes them
    if sheet.names:
        found = {"symbol": find_roles(sheet.names).get("symbol", [])} | {
            bound: [p for p, name in enumerate(sheet.names) if fold(name) in names.split()]
            for bound, names in _BOUNDS.items()
        }
    if not all(found.values()) or sheet.body.shape[1] < 3:
        raise DataError(f"{sheet.name} needs the columns symbol, start and end")
    header.drop_empty_rows(sheet)
    body = sheet.body
    spells = pd.DataFrame({"symbol": body[found["symbol"][0]].astype("str").str.strip()})
    for bound, unbounded in (("start", "1678"), ("end", "2261")):
        cells = text_of(body[found[bound][0]])
        sheet.body = body[cells.notna() & ~cells.str.contains(_STILL_RUNNING)]
        dates = read_stamps(sheet, found[bound][0]) if len(sheet.body) else pd.NaT
        spells[bound] = pd.Series(dates, body.index, "M8[ns]").fillna(pd.Timestamp(unbounded))
    if (backwards := spells["end"] < spells["start"]).any():
        raise DataError(f"{sheet.place(backwards.idxmax())}: the spell ends before it starts")
    spells["symbol"] = spells["symbol"].str.removesuffix(".0")
    spells["stop"] = spells.pop("end").dt.normalize() + pd.Timedelta(days=1)
    return spells[spells["symbol"].fillna("") != ""]


def in_spells(spells: pd.DataFrame, bars: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """Whether each row of `bars`, which has a time and a symbol, lies in one of its spells."""
    rows: dict[Any, np.ndarray] = bars.groupby("symbol", observed=True).indices
    spelling = {symbol.upper(): symbol for symbol in rows}
    symbols = [s if s in rows else spelling.get(s.upper(), s) for s in spells["symbol"]]
    listed = set(symbols)
    if list(rows) == [""] and len(listed) == 1:  # a frame of one symbol does not name it
        rows = dict.fromkeys(listed, rows[""])
    if not listed & rows.keys():
        raise DataError(
            f"members has symbols like {min(listed, default='')!r}, the prices like {min(rows)!r}"
        )
    times, member = bars["time"].to_numpy(), np.zeros(len(bars), bool)
    for symbol, start, stop in zip(symbols, *spells[["start", "stop"]].to_numpy().T, strict=True):
        if (own := rows.get(symbol)) is not None:
            member[own] |= (times[own] >= start) & (times[own] < stop)
    for what, names in (
        ("members with no prices, which biases a backtest to survivors", listed - rows.keys()),
        ("symbols that are never members", rows.keys() - listed),
    ):
        if names:
            notes.append(f"{what}: {len(names):,} ({', '.join(sorted(names)[:3])})")
    return member
