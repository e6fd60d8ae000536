"""A period of a Panel as the engine trades it, and callers' Series laid out over it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import LONE_SYMBOL, Panel, require_positive, row_name, times_of
from quantsel.trading.calendar import bars_per_year


class Quotes(NamedTuple):
    """Time x symbol prices, NaN where a symbol has no bar, and the row of each one's last bar."""

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    last: np.ndarray


@dataclass(frozen=True, eq=False)
class Market:
    """Tradable bars, prepared once for any number of backtests."""

    panel: Panel
    quotes: Quotes
    bars_per_year: float

    @classmethod
    def of(cls, prices: pd.DataFrame | Panel, rows: pd.Index | None = None) -> "Market":
        """Lay out the period of `rows`, or all. A bar with no open trades at its close."""
        history = Panel.of(prices, "backtests")
        panel = history if rows is None else period_of(history, rows)
        require_positive(panel.frame, "backtests")
        opens, close = panel.fill_price, panel["close"]
        high, low = np.maximum(opens, close), np.minimum(opens, close)
        # Without an open the fill comes at the close, after the bar's high and low.
        if all(field in panel for field in ("open", "high", "low")):
            opened = panel["open"] == opens
            np.fmax(high, panel["high"], out=high, where=opened)
            np.fmin(low, panel["low"], out=low, where=opened)
        last = len(close) - 1 - panel.has_bar[::-1].argmax(axis=0)
        past = history.times[history.times <= panel.times[-1]]
        return cls(
            panel, Quotes(opens, high, low, close, last), bars_per_year(past, panel.times[0])
        )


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

    def places(kind: str, given: pd.Index, known: pd.Index) -> np.ndarray:
        if (strangers := (found := known.get_indexer(given)) < 0).any():
            name = row_name(given[strangers][0])
            raise DataError(f"{what} name the {kind} {name}, which the prices lack")
        return found

    rows = places("time", times_of(index), panel.times)[:, None]
    unnamed = values.ndim == 1 or LONE_SYMBOL in {*table, *panel.symbols}
    if index.nlevels == 2 and table.shape[1] == 1:
        columns = places("symbol", index.get_level_values(1), panel.symbols)[:, None]
    elif unnamed and table.shape[1] == len(panel.symbols) == 1:
        columns = np.zeros(1, int)
    elif values.ndim == 2 and index.nlevels == 1:
        columns = places("symbol", table.columns, panel.symbols)
    else:
        raise DataError(f"{what} for several symbols need a column or an index level for each")
    array = np.full(panel.shape, np.nan)
    try:
        array[rows, columns] = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be numbers: {error}") from error
    return array


def refuse_leverage(weights: np.ndarray, times: pd.Index, whose: str = "weights") -> None:
    """Refuse what vectorbt would cut on the long side and allow on the short."""
    gross = np.abs(weights).sum(axis=1)
    if (excess := gross > 1 + 1e-6).any():
        row = int(excess.argmax())
        raise DataError(
            f"{whose} ask for {gross[row]:.7g}x leverage on {row_name(times[row])}; "
            "absolute weights may add up to 1 at most"
        )


def carried(weights: np.ndarray) -> np.ndarray:
    """Fill each NaN with the previous weight, or with zero before the first."""
    if not np.isnan(weights).any():
        return weights
    return pd.DataFrame(weights).ffill().fillna(0.0).to_numpy()
