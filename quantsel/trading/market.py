"""Prices and weights laid out as time x symbol tables, as strategies and vectorbt want them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import check_prices, is_panel, require_positive, row_name, times_of
from quantsel.trading.calendar import bars_per_year

LONE_SYMBOL = "asset"


class Bars(NamedTuple):
    """Time x symbol prices, NaN where a symbol has no bar, and the row of each one's last bar."""

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    last: np.ndarray


def widen(values: pd.Series) -> pd.DataFrame:
    """Give each symbol a column."""
    if is_panel(values.index):
        return values.unstack(1)
    return values.to_frame(LONE_SYMBOL)


def between(prices: pd.DataFrame, first: pd.Timestamp | None, last: pd.Timestamp) -> pd.DataFrame:
    """The rows from `first` (or the start) to `last`, both included."""
    times = times_of(prices.index)
    return prices.iloc[
        0 if first is None else times.searchsorted(first) : times.searchsorted(last, "right")
    ]


def span(prices: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """The prices from the first to the last time in `rows`."""
    check_prices(prices, "backtests")
    times, zone = times_of(rows), times_of(prices.index).tz
    if isinstance(times, pd.DatetimeIndex) and (times.tz is None) == (zone is None):
        period = between(prices, times.min(), times.max())
        if len(period):
            return period
    raise DataError("weights and forecasts must be indexed by the same times as the prices")


@dataclass(frozen=True, eq=False)
class Market:
    """Tradable bars, prepared once for any number of backtests."""

    times: pd.DatetimeIndex
    symbols: pd.Index
    bars: Bars
    bars_per_year: float

    @classmethod
    def of(cls, history: pd.DataFrame, rows: pd.Index | None = None) -> "Market":
        """Lay out the period of `rows`, or all. A bar with no open trades at its close."""
        prices = history if rows is None else span(history, rows)
        check_prices(prices, "backtests")
        require_positive(prices, "backtests")
        table = widen(prices["close"])
        close = table.to_numpy(float)

        def field(name: str) -> np.ndarray:
            return widen(prices[name]).to_numpy(float) if name in prices else close * np.nan

        opens, missing = field("open"), np.isnan(close)
        # Without an open the fill comes at the close, after the bar's high and low.
        late = np.isnan(opens) | missing
        high = np.where(late, close, np.fmax(field("high"), np.fmax(opens, close)))
        low = np.where(late, close, np.fmin(field("low"), np.fmin(opens, close)))
        last = len(close) - 1 - missing[::-1].argmin(axis=0)
        arrays = (np.where(late, close, opens), high, low, close)
        bars = Bars._make([*(np.array(values, order="C") for values in arrays), last])
        times = pd.DatetimeIndex(table.index)
        per_year = bars_per_year(between(history, None, times[-1]).index, since=times[0])
        return cls(times, table.columns, bars, per_year)

    def align(self, weights: pd.Series | pd.DataFrame) -> np.ndarray:
        """Lay a caller's weights over the bars, with NaN where none is given."""
        if not isinstance(weights, pd.Series | pd.DataFrame):
            kind = type(weights).__name__
            raise DataError(
                f"weights must be a Series or DataFrame on the prices' rows, not {kind}"
            )
        if weights.index.has_duplicates:
            repeated = weights.index[weights.index.duplicated()][0]
            raise DataError(f"weights are given twice for {row_name(repeated)}")
        if isinstance(weights, pd.DataFrame) and is_panel(weights.index):
            weights = weights.squeeze(axis=1)
        table = widen(weights) if isinstance(weights, pd.Series) else weights
        if table.shape[1] == len(self.symbols) == 1 and LONE_SYMBOL in {*table, *self.symbols}:
            table = table.set_axis(self.symbols, axis=1)
        if list(table) == [LONE_SYMBOL] != list(self.symbols) or table.index.nlevels > 1:
            raise DataError("weights for several symbols need a column or an index level for each")
        for kind, given, known in [
            ("time", table.index, self.times),
            ("symbol", table.columns, self.symbols),
        ]:
            if (strangers := given[known.get_indexer(given) < 0]).size:
                name = row_name(strangers[0])
                raise DataError(f"weights name the {kind} {name}, which the prices lack")
        try:
            return table.reindex(self.times, columns=self.symbols).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise DataError(f"weights must be numbers: {error}") from error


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
