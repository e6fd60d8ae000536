"""Codes that particular vendors write in place of plain numbers."""

import re

import numpy as np
import pandas as pd

from quantsel.data.names import PRICE_COLUMNS, fold
from quantsel.data.numbers import NumberReader, text_of
from quantsel.data.sheet import Sheet

_CRSP_PRICES = {"prc", "altprc", "openprc", "bidlo", "askhi", "dlprc", "dlyprc", "mthprc"}
_CRSP_RETURNS = {"ret", "retx", "dlret", "dlretx"}
_CRSP_MISSING = (-44, -55, -66, -77, -88, -99)
_FRENCH_MISSING = (-99.99, -999)
_NANOS, _NO_PRICE = 1e9, 9e18
# Binance's files of trades and of aggregated trades, by their number of columns.
_BINANCE_TRADES = {
    7: "id price qty quote_qty time is_buyer_maker is_best_match",
    8: "id price qty first_id last_id time is_buyer_maker is_best_match",
}


def name_trades(sheet: Sheet) -> None:
    """Name the columns of Binance's trades, which have no header but end in two flags."""
    if not sheet.names and (names := _BINANCE_TRADES.get(sheet.body.shape[1])):
        flags = sheet.body.iloc[0, -2:].astype("str").str.lower()
        sheet.names = names.split() if flags.isin(["true", "false"]).all() else []


def decode_values(sheet: Sheet) -> None:
    """Put the numbers that the codes stand for in their place."""
    keys = {fold(name): p for p, name in enumerate(sheet.names) if name not in sheet.kept}
    if keys.keys() & {"permno", "permco"} or keys.keys() >= {"prc", "ret"}:
        _decode_crsp(sheet, keys)
    if "tsevent" in keys:
        _decode_databento(sheet, [keys[key] for key in (*PRICE_COLUMNS, "price") if key in keys])
    if sheet.names[:1] == [""] and re.search(r"-99[.,]99", str(sheet.header)):
        numbers = NumberReader(sheet)
        for position in filter(numbers.holds_numbers, sheet.body.columns[1:]):
            values = numbers.read(position)
            sheet.body[position] = values.mask(values.isin(_FRENCH_MISSING))


def _decode_crsp(sheet: Sheet, keys: dict[str, int]) -> None:
    """A minus marks the midpoint of the quotes, and a letter or -66 the reason for no return."""
    for key in keys.keys() & {*_CRSP_PRICES, *_CRSP_RETURNS, "vol", "siccd", "hsiccd"}:
        position = keys[key]
        if (cells := sheet.body[position]).dtype.kind not in "fiu":
            sheet.body[position] = cells.mask(text_of(cells).str.fullmatch(r"\.?[A-Za-z]"))
        values: pd.Series = NumberReader(sheet).read(position)
        sheet.body[position] = (
            values.abs().replace(0, np.nan)
            if key in _CRSP_PRICES
            else values.mask(values.isin(_CRSP_MISSING))
        )


def _decode_databento(sheet: Sheet, positions: list[int]) -> None:
    """Its prices are whole numbers of billionths, unless the export asked for decimals."""
    numbers = NumberReader(sheet)
    prices = pd.DataFrame({p: numbers.read(p) for p in positions if numbers.holds_numbers(p)})
    prices = prices.mask(prices > _NO_PRICE)
    if prices.size and not (prices % 1).any(axis=None) and prices.abs().median(axis=None) >= 1e6:
        sheet.body[list(prices)] = prices / _NANOS
        sheet.notes.append(f"{sheet.name}: prices are read in Databento's units of 1e-9")
