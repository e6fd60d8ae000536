"""Buy on a strong forecast, and stay in until it turns weak.

The gap between the two levels keeps a forecast that hovers near one of them from trading on
every bar. Copy this file and name it in a config as `strategy: {name: sticky_threshold.py}`.
"""

import pandas as pd

import quantsel as qs


@qs.strategy(needs="score", grid={"enter": [0.0, 0.05, 0.1, 0.15], "leave": [-0.1, -0.05, 0.0]})
def sticky_threshold(
    forecasts: pd.DataFrame,
    prices: dict[str, pd.DataFrame],
    *,
    enter: float = 0.05,
    leave: float = -0.05,
) -> pd.DataFrame:
    """Tables have a row for each bar and a column for each symbol. A forecast of 0 is average."""
    decided = (forecasts > enter) | (forecasts < leave)
    invested = (forecasts > enter).astype(float).where(decided).ffill().fillna(0.0)
    symbols = forecasts.count(axis=1).clip(lower=1)
    return invested.div(symbols, axis=0)
