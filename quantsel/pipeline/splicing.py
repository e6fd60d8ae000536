"""Join newer prices to a run's own, so that features warm up as they did in the run."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import PRICE_COLUMNS, Panel, row_name
from quantsel.trading.targets import STALE_AFTER
from quantsel.wording import listing

SAME_RETURNS = 0.2  # the most that two feeds' typical returns differ, as a share of their size
SUSPECT_JUMP = 0.25


def extended(history: pd.DataFrame, newer: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The newer prices, reaching back to the run's first bar, and notes on their symbols."""
    if (several := history.index.nlevels > 1) != (newer.index.nlevels > 1):
        had, have = ("several", "one") if several else ("one", "several")
        raise DataError(f"the run had {had} symbol(s), but the newer prices have {have}")
    for column in history.columns.difference(newer.columns):
        raise DataError(f"the run's prices had {column}, but the newer prices lack it")
    then, now = Panel.of(history), Panel.of(newer[history.columns])
    old, new = dict(then.each_symbol()), dict(now.each_symbol())
    if not old.keys() & new.keys():
        raise DataError("the newer prices have none of the run's symbols")
    notes, recent = [], then.times[-1] - STALE_AFTER
    if strangers := [str(symbol) for symbol in new if symbol not in old]:
        notes.append(f"left out, as the run did not have them: {listing(strangers)}")
    if absent := [str(s) for s, bars in old.items() if s not in new and bars.index[-1] >= recent]:
        notes.append(f"no newer prices for: {listing(absent)}")
    joined = {
        symbol: _spliced(bars, new[symbol], symbol if several else None)
        if symbol in new
        else bars.loc[: now.times[-1]]
        for symbol, bars in old.items()
    }
    bars = pd.concat(joined, names=["symbol"]).swaplevel().sort_index()
    bars.attrs = then.frame.attrs  # The run's clock decides when outside series are seen.
    return bars if several else bars.droplevel(1), notes


def _spliced(old: pd.DataFrame, new: pd.DataFrame, symbol: Hashable) -> pd.DataFrame:
    what = "the newer prices" + ("" if symbol is None else f" of {symbol}")
    new = new.loc[old.index[0] :]
    if new.empty:
        raise DataError(f"{what} end before the run's begin")
    earlier, shared = old[old.index < new.index[0]], old.index.intersection(new.index)
    if shared.empty:
        _check_seam(old, new, what)
        return pd.concat([earlier, new])
    then, now = (bars["close"].loc[shared].pct_change() for bars in (old, new))
    if (then - now).abs().median() > SAME_RETURNS * then.abs().mean():
        raise DataError(f"{what} move differently from the run's on the dates that they share")
    # A split or dividend since the run has rescaled the whole adjusted history.
    for column in old.columns.intersection([*PRICE_COLUMNS, "volume"]):
        like = "volume" if column == "volume" else "close"
        before, after = old.at[shared[0], like], new.at[shared[0], like]
        earlier[column] *= after / before if before > 0 and after > 0 else 1.0
    return pd.concat([earlier, new])


def _check_seam(old: pd.DataFrame, new: pd.DataFrame, what: str) -> None:
    """With no bar in common, make sure that the new bars simply carry on."""
    advice = f"give prices that include {row_name(old.index[-1])}, the run's last bar"
    gap = new.index[0] - old.index[-1]
    if not pd.Timedelta(0) < gap <= old.index[-1000:].diff().max():
        raise DataError(f"{what} start on {row_name(new.index[0])} and do not join up; {advice}")
    if abs(np.log(new["close"].iloc[0] / old["close"].iloc[-1])) > SUSPECT_JUMP:
        raise DataError(f"{what} start at another level, as after a split; {advice}")
