"""The costs and trading rules that a backtest runs under."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from quantsel.options import Options

Period = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]


class Terms(Options):
    """Costs and trading rules. With no band or schedule, orders go out when a target changes."""

    fees: Annotated[float, Field(ge=0, le=0.1)] = 0.0005
    """Commission as a share of each order's value: 0.0005 is 5 basis points a side."""
    slippage: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    """How much worse than the quoted price each order fills, as a share of it."""
    band: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Leave a position alone while its weight is within this distance of the target, and restore it
    when it drifts further. Entries, exits and reversals always trade."""
    rebalance: Annotated[int, Field(ge=1, le=10**9)] | Period | None = None
    """Trade only every so many bars, or on the first bar of each day, week, month, quarter or
    year."""
    min_hold: Annotated[int, Field(ge=0, le=10**9)] = 0
    """Bars for which a new position is left as it is, unless a stop closes it."""
    stop_loss: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Close a position that has lost this share of its average fill price."""
    take_profit: Annotated[float, Field(gt=0)] | None = None
    """Close a position that has gained this share of its average fill price."""
    cooldown: Annotated[int, Field(ge=0, le=10**9)] = 20
    """Bars for which a symbol stays flat after either stop, unless its target first goes to zero or
    changes side."""
    cash: Annotated[float, Field(ge=1, le=1e15)] = 100_000.0
    """Starting cash, shared by all symbols."""

    def schedule(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Mark the bars on which new targets are taken up. The first fill is always one."""
        if isinstance(self.rebalance, str):
            periods = times.tz_localize(None).to_period(self.rebalance[0].upper()).asi8
            return np.r_[False, True, periods[2:] != periods[1:-1]]
        marks = np.zeros(len(times), bool)
        marks[1 :: self.rebalance] = True
        return marks
