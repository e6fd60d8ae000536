"""Hand-made bars, and what backtests of them did."""

import pandas as pd

from quantsel.trading import backtest


def bars(*closes, **columns):
    """Daily bars that open, peak and bottom at their close unless told otherwise."""
    times = pd.bdate_range("2020-01-06", periods=len(closes), name="time")
    table = dict.fromkeys(["open", "high", "low", "close"], closes) | columns
    return pd.DataFrame(table, index=times, dtype=float)


def panel(**symbols):
    return pd.concat(symbols, names=["symbol"]).swaplevel().sort_index().dropna(subset="close")


def orders(prices, weights=None, **terms):
    """Each order's bar, side and price, with no costs unless they are given."""
    records = backtest(prices, weights, **{"fees": 0, "borrow_fee": 0} | terms).orders.values
    return [(int(r["idx"]), "BS"[r["side"]], round(float(r["price"]), 6)) for r in records]
