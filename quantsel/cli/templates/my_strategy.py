"""A strategy of your own: forecasts and prices in, target weights out."""

import pandas as pd

import quantsel as qs


@qs.strategy(needs="score", grid={"level": [-0.1, -0.05, 0.0, 0.05, 0.1], "span": [1, 5, 10]})
def smoothed_long(
    forecasts: pd.DataFrame, prices: pd.DataFrame, *, level: float = 0.0, span: int = 5
) -> pd.DataFrame:
    """Hold each symbol while its smoothed forecast is above `level`.

    `forecasts`, `prices["close"]` and the result have a row for each bar and a column for each
    symbol. A forecast of 0 is the training average. A weight is a share of equity, decided at a
    bar's close and filled at the next open; a row's absolute weights may add up to 1.
    """
    held = forecasts.ewm(span=span).mean() > level
    return held / forecasts.count(axis=1).clip(lower=1).to_numpy()[:, None]
