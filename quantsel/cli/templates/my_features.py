"""Features of your own. Each takes one symbol's bars and may use any row up to its own."""

import pandas as pd

import quantsel as qs


@qs.feature(windows=[10, 40])
def share_of_up_bars(bars: pd.DataFrame, window: int) -> pd.Series:
    """The share of recent bars that closed higher than the one before."""
    return (bars["close"].diff() > 0).rolling(window).mean()
