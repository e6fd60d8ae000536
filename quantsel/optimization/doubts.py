"""Whether a result rests on a price jump that may be a fault in the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantsel.panel import row_name
from quantsel.trading.performance import Performance

# Jumps matter when they add up to this share of the standard error of the period's return, which
# is enough to move a t statistic by as much.
MATERIAL = 0.25


def doubt_about(jumps: pd.DataFrame | None, backtests: Mapping[str, Performance]) -> str:
    """A sentence on the largest of the `jumps` that were held over, or "" if they do not matter."""
    if jumps is None or jumps.empty:
        return ""
    for name, backtest in backtests.items():
        panel = backtest.market.panel
        rows = panel.times.get_indexer(pd.DatetimeIndex(jumps["time"]))
        columns = np.where(jumps["symbol"].isna(), 0, panel.symbols.get_indexer(jumps["symbol"]))
        held = backtest.holdings.to_numpy()[rows - 1, columns] * ((rows > 0) & (columns >= 0))
        effects = held * (jumps["ratio"].to_numpy(float) - 1)
        if np.abs(effects).sum() > MATERIAL * backtest.returns.std() * len(panel.times) ** 0.5:
            worst = int(np.abs(effects).argmax())
            time, symbol, ratio = jumps.iloc[worst][["time", "symbol", "ratio"]]
            place = row_name(time if pd.isna(symbol) else (time, symbol))
            return (
                f"But a price jump of {ratio - 1:+.0%} on {place}, which may be an unadjusted "
                f"split, moved {name} by {effects[worst]:+.1%}; check it before trusting this."
            )
    return ""
