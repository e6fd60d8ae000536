"""A rule of your own: buy a dip in an uptrend, and sell the bounce.

quantsel labels each of its trades, screens the features at entry, and learns which trades to skip.
Copy this file and name it in a config as `strategy: {name: dip_buying.py}`.
"""

import pandas as pd

import quantsel as qs


@qs.rule(grid={"days": [2, 3, 5], "backtest.stop_loss": [0.03, 0.06]})
def dip_buying(
    bars: pd.DataFrame, *, days: int = 3, trend: int = 200
) -> tuple[pd.Series, pd.Series]:
    """Each signal is decided at its bar's close, and filled at the next open."""
    close = bars["close"]
    entries = (close <= close.rolling(days).min()) & (close > close.rolling(trend).mean())
    exits = close >= close.rolling(days).max()
    return entries, exits
