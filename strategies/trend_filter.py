"""Meta-labelling: a moving-average rule picks the side, and the model may veto the trade.

With a triple-barrier or direction label, the forecast times the rule's side says how much likelier
than usual the rule's trade is to end well.
"""

import numpy as np
import pandas as pd

import quantsel as qs


@qs.strategy(
    needs="score", grid={"fast": [5, 10, 20], "slow": [50, 100, 200], "veto": [-0.1, -0.05, 0.0]}
)
def trend_filter(
    forecasts: pd.DataFrame,
    prices: dict[str, pd.DataFrame],
    *,
    fast: int = 10,
    slow: int = 100,
    veto: float = -0.05,
) -> pd.DataFrame:
    """Follow the trend, except where the model's support for it is below `veto`."""
    close = prices["close"]  # reaches back before the first forecast, so the averages are warm
    side = np.sign(close.rolling(fast).mean() - close.rolling(slow).mean())
    position = side.where(side * forecasts >= veto, 0.0)
    symbols = forecasts.count(axis=1).clip(lower=1)
    return position.div(symbols, axis=0)
