"""Whether a result rests on something that the data leave in doubt."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantsel.panel import row_name
from quantsel.trading.calendar import YEAR
from quantsel.trading.performance import Performance

# Doubts matter when they add up to this share of the standard error of the period's return, which
# is enough to move a t statistic by as much.
MATERIAL = 0.25
# A symbol that vanishes at under half of its past year's high has probably failed, and has not been
# bought out. Its holders are supposed to have lost this much more than the prices show.
DISTRESS, DELISTING_LOSS = 0.5, 0.3


def delisting_doubt(backtest: Performance) -> str:
    """A sentence on the largest long that vanished after a collapse, or "" if none matter."""
    history, losses = backtest.market.history, {}
    for symbol, weight in backtest.vanished[lambda held: held > 0].items():
        close = pd.Series(history["close"][:, history.symbols.get_loc(symbol)], history.times)
        close = close[: backtest.metrics["end"]].dropna()
        if close.iloc[-1] < DISTRESS * close[close.index[-1] - YEAR :].max():
            losses[symbol] = weight * DELISTING_LOSS
    if not _matters(sum(losses.values()), backtest):
        return ""
    return (
        f"But {max(losses, key=losses.__getitem__)} stopped trading after a collapse while it was "
        "held, and the prices do not show what its holders got."
    )


def jump_doubt(jumps: pd.DataFrame | None, backtests: Mapping[str, Performance]) -> str:
    """A sentence on the largest of the `jumps` that were held over, or "" if they do not matter."""
    if jumps is None or jumps.empty:
        return ""
    for name, backtest in backtests.items():
        panel = backtest.market.panel
        rows = panel.times.get_indexer(pd.DatetimeIndex(jumps["time"]))
        columns = np.where(jumps["symbol"].isna(), 0, panel.symbols.get_indexer(jumps["symbol"]))
        held = backtest.holdings.to_numpy()[rows - 1, columns] * ((rows > 0) & (columns >= 0))
        effects = held * (jumps["ratio"].to_numpy(float) - 1)
        if _matters(np.abs(effects).sum(), backtest):
            worst = int(np.abs(effects).argmax())
            time, symbol, ratio = jumps.iloc[worst][["time", "symbol", "ratio"]]
            place = row_name(time if pd.isna(symbol) else (time, symbol))
            return (
                f"But a price jump of {ratio - 1:+.0%} on {place}, which may be an unadjusted "
                f"split, moved {name} by {effects[worst]:+.1%}; check it before trusting this."
            )
    return ""


def _matters(effect: float, backtest: Performance) -> bool:
    return effect > MATERIAL * backtest.returns.std() * len(backtest.returns) ** 0.5
