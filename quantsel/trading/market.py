"""A period of a Panel as the engine trades it, and callers' Series laid out over it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import LONE_SYMBOL, Panel, require_positive, row_name, times_of
from quantsel.trading.calendar import DAY, bars_per_year, rebalance_bars
from quantsel.trading.terms import Terms

STUCK_DAYS = 7.0  # a symbol that cannot be traded for this long is halted or gone, not on holiday


class Quotes(NamedTuple):
    """Time x symbol arrays, NaN where a symbol has no bar, and the days since the bar before.

    `open` is the price at which an order fills, so it is also NaN on a bar that is not tradable.
    """

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    member: np.ndarray
    days: np.ndarray


@dataclass(frozen=True, eq=False)
class Market:
    """A period's bars (`panel`) out of a `history`, prepared once for any number of backtests."""

    history: Panel
    panel: Panel
    quotes: Quotes
    bars_per_year: float
    _schedules: dict[int | str | None, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, prices: pd.DataFrame | Panel, rows: pd.Index | None = None) -> "Market":
        """Lay out the period of `rows`, or all. A bar with no open trades at its close."""
        history = Panel.of(prices, "backtests")
        panel = history if rows is None else period_of(history, rows)
        require_positive(panel.frame, "backtests")
        times, opens, close = panel.times, panel.fill_price, panel["close"]
        high, low = np.maximum(opens, close), np.minimum(opens, close)
        # Without an open the fill comes at the close, after the bar's high and low.
        for name, extreme, further in [("high", high, np.fmax), ("low", low, np.fmin)]:
            if name in panel and "open" in panel:
                further(extreme, panel[name], out=extreme, where=panel["open"] == opens)
        days = np.r_[0.0, (times[1:] - times[:-1]) / DAY]
        arrays = np.where(panel.tradable, opens, np.nan), high, low, close, panel.member, days
        quotes = Quotes._make(np.require(array, None, ["C", "W"]) for array in arrays)
        past = history.times[history.times <= times[-1]]
        return cls(history, panel, quotes, bars_per_year(past, times[0]))

    def schedule(self, rebalance: int | str | None) -> np.ndarray:
        """Mark the closes at which new targets are taken up."""
        if rebalance not in self._schedules:
            past = self.history.times[self.history.times <= self.panel.times[-1]]
            self._schedules[rebalance] = rebalance_bars(past, len(self.panel.times), rebalance)
        return self._schedules[rebalance]


def period_of(panel: Panel, rows: pd.Index) -> Panel:
    """The bars from the first to the last time in `rows`."""
    times = times_of(rows)
    if isinstance(times, pd.DatetimeIndex) and (times.tz is None) == (panel.times.tz is None):
        period = panel.between(times.min(), times.max())
        if len(period.times):
            return period
    raise DataError("weights and forecasts must be indexed by the same times as the prices")


def lay_out(panel: Panel, values: pd.Series | pd.DataFrame, what: str) -> np.ndarray:
    """A Series on the prices' rows, or a time x symbol table, as an array. The rest is NaN."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        kind = type(values).__name__
        raise DataError(f"{what} must be a Series or DataFrame on the prices' rows, not {kind}")
    if values.index.has_duplicates:
        repeated = values.index[values.index.duplicated()][0]
        raise DataError(f"{what} are given twice for {row_name(repeated)}")
    table, index = pd.DataFrame(values), values.index

    def places(kind: str, given: pd.Index, known: pd.Index, level: int = 0) -> np.ndarray:
        if given.nlevels == 1:
            found = known.get_indexer(given)
        else:  # each distinct value is looked up once; a missing one has the code -1
            found = np.append(known.get_indexer(given.levels[level]), -1)[given.codes[level]]
        if (found < 0).any():
            name = row_name(given.get_level_values(level)[found < 0][0])
            raise DataError(f"{what} name the {kind} {name}, which the prices lack")
        return found

    rows = places("time", index, panel.times)[:, None]
    unnamed = values.ndim == 1 or LONE_SYMBOL in {*table, *panel.symbols}
    if index.nlevels == 2 and table.shape[1] == 1:
        columns = places("symbol", index, panel.symbols, 1)[:, None]
    elif unnamed and table.shape[1] == len(panel.symbols) == 1:
        columns = np.zeros(1, int)
    elif values.ndim == 2 and index.nlevels == 1:
        columns = places("symbol", table.columns, panel.symbols, -1)
    else:
        raise DataError(f"{what} for several symbols need a column or an index level for each")
    array = np.full(panel.shape, np.nan)
    try:
        array[rows, columns] = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be numbers: {error}") from error
    return array


def over_holidays(panel: Panel, values: np.ndarray, days: float) -> np.ndarray:
    """Carry each symbol's value over the times at which it has no bar, for less than `days`."""
    rows = np.maximum.accumulate(panel.has_bar * np.arange(len(panel.times))[:, None])
    elapsed = ((panel.times - panel.times[0]) / DAY).to_numpy()
    fresh = elapsed[:, None] - elapsed[rows] < days
    return np.where(fresh, np.take_along_axis(values, rows, axis=0), np.nan)


def refuse_leverage(
    weights: np.ndarray, times: pd.Index, terms: Terms, whose: str = "weights", drifts: bool = False
) -> None:
    """Refuse more than `max_leverage`.

    Positions that are left to drift were sized at different times, so their weights need not add
    up. An entry then gets the room that is left.
    """
    sizes = np.abs(weights)
    gross = sizes.max(axis=1) if drifts or terms.rebalance == "never" else sizes.sum(axis=1)
    if (excess := gross > terms.max_leverage + 1e-6).any():
        row = int(excess.argmax())
        raise DataError(
            f"{whose} ask for {gross[row]:.7g}x leverage on {row_name(times[row])}, but absolute "
            f"weights may add up to the backtest's max_leverage, which is {terms.max_leverage:g}"
        )


def carried(weights: np.ndarray) -> np.ndarray:
    """Fill each NaN with the previous weight, or with zero before the first."""
    if not np.isnan(weights).any():
        return weights
    return pd.DataFrame(weights).ffill().fillna(0.0).to_numpy()
