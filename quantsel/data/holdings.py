"""Read the shares that an account holds, as a broker exports them."""

from pathlib import Path

import pandas as pd

from quantsel.data import header
from quantsel.data.files import open_sheet
from quantsel.data.names import find_roles, fold
from quantsel.data.numbers import NumberReader, text_of
from quantsel.data.sheet import Dialect
from quantsel.errors import DataError

_SHARES = ("shares", "quantity", "qty", "position", "units", "holding", "held", "size")
_SIDES = ("side", "longshort", "direction", "positionside", "type")


def read_holdings(path: str | Path) -> pd.Series:
    """Shares by symbol, from a table with a column of each. Shorts are negative."""
    sheet = open_sheet(path, "holdings", Dialect())
    header.take_names(sheet, prices=False)
    names = [fold(name) for name in sheet.names]
    symbols = find_roles(sheet.names).get("symbol", [])
    shares = [names.index(name) for name in _SHARES if name in names]
    if not (symbols and shares):
        raise DataError(f"{sheet.name} needs the columns symbol and shares (or quantity)")
    header.drop_empty_rows(sheet)
    counts = NumberReader(sheet).read(shares[0])
    owners = sheet.body[symbols[0]].astype("str").str.strip().fillna("")
    # Brokers add rows such as "Account Total" and "Pending Activity", which have no shares.
    held = (owners != "") & (counts.notna() | ~owners.str.contains(" "))
    sheet.refuse(owners, held & counts.isna(), "has no number of shares")
    for side in (names.index(name) for name in _SIDES if name in names):
        short = text_of(sheet.body[side]).str.lower().isin(["short", "sell"])
        counts = counts.mask(short, -counts.abs())
    return counts.set_axis(owners)[held.to_numpy()]
