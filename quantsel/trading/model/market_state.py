"""The state of the market, on which the worth of a stock's ranks depends.

Ranking within dates removes the market's own move, yet that move decides which stocks lead next:
after a rise, for one, those that react late catch up. So a ranked model's slopes vary with it.
"""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import Panel, times_of
from quantsel.trading.model import scaling


def market_state(prices: Panel, index: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Five measures of the members at each time of `index`, and the place of each of its rows.

    They are the mean return over 1, 5 and 20 bars, its volatility, and the returns' dispersion.
    """
    logs = pd.DataFrame(np.log(prices["close"]))
    returns = (logs - logs.ffill().shift()).where(prices.member & ~prices.halted)
    market, dispersion = returns.mean(axis=1), returns.std(axis=1)
    week, month = market.rolling(5, min_periods=1), market.rolling(20, min_periods=2)
    measures = [market, week.mean(), month.mean(), month.std(), dispersion.rolling(5, 1).mean()]
    places, times = pd.factorize(times_of(index))
    if ((rows := prices.times.get_indexer(times)) < 0).any():
        raise DataError("the features have rows that the prices lack")
    return np.column_stack(measures)[rows], places


def state_scores(measures: np.ndarray, knots: list[scaling.Knots]) -> np.ndarray:
    """The measures as normal scores."""
    return np.column_stack([*map(scaling.normal_scores, measures.T, knots)])
