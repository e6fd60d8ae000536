"""Read the shares that an account holds, as a broker exports them."""

from pathlib import Path

import pandas as pd

from quantsel.data import header
from quantsel.data.files import open_sheet
from quantsel.data.names import find_roles, fold
from quantsel.data.numbers import NumberReader
from quantsel.data.sheet import Dialect
from quantsel.errors import DataError

_SHARES = ("shares", "quantity", "qty", "position", "units", "holding", "held", "size")


def read_holdings(path: str | Path) -> pd.Series:
    """Shares by symbol, from a table with a column of each."""
    sheet = open_sheet(path, "holdings", Dialect())
    header.take_names(sheet, prices=False)
    names = [fold(name) for name in sheet.names]
    symbols = find_roles(sheet.names).get("symbol", [])
    shares = [names.index(name) for name in _SHARES if name in names]
    if not (symbols and shares):
        raise DataError(f"{sheet.name} needs the columns symbol and shares (or quantity)")
    sheet.body = sheet.body.dropna(subset=symbols[0])
    counts = NumberReader(sheet).read(shares[0])
    sheet.refuse(sheet.body[shares[0]], counts.isna(), "is not a number of shares")
    return counts.set_axis(sheet.body[symbols[0]].astype("str").str.strip())
