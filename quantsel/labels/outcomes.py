"""What happened to a position opened after each row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import calendar, fill_prices, per_symbol, shift_rows, times_of

_DAY = pd.Timedelta(days=1)
_LONGEST_HOLIDAY = 11 * _DAY


@dataclass(frozen=True)
class Holding:
    """For each row, the rows on which a position opens and closes (-1 if never), at `price`."""

    prices: pd.DataFrame
    horizon: int
    next_open: bool

    @property
    def price(self) -> pd.Series:
        return self.price_in(self.prices)

    @property
    def opens(self) -> np.ndarray:
        return shift_rows(self.prices.index, int(self.next_open))

    @property
    def closes(self) -> np.ndarray:
        return shift_rows(self.prices.index, self.next_open + self.horizon)

    def price_in(self, prices: pd.DataFrame) -> pd.Series:
        return (fill_prices(prices) if self.next_open else prices["close"]).astype(float)


def forward_return(holding: Holding) -> np.ndarray:
    price = holding.price
    return _at(price, holding.closes) / _at(price, holding.opens) - 1


def direction(holding: Holding) -> np.ndarray:
    return np.heaviside(forward_return(holding), 0)


def forward_volatility(holding: Holding) -> np.ndarray:
    return _at(_trailing_volatility(holding.price, holding.horizon), holding.closes)


def triple_barrier(holding: Holding, width: float, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Which barrier is touched first (+1, -1, or 0 for neither), and on which row."""
    prices, price = holding.prices, holding.price.to_numpy()
    close = prices["close"].to_numpy(float)
    high = np.fmax.reduce([prices.get("high", close), close, price], dtype=float)
    low = np.fmin.reduce([prices.get("low", close), close, price], dtype=float)
    reach = width * np.sqrt(holding.horizon) * _trailing_volatility(prices["close"], window)
    entry, following = _at(price, holding.opens), shift_rows(prices.index, 1)
    upper, lower = entry * np.exp(reach.to_numpy()), entry / np.exp(reach.to_numpy())
    fills_at_open = np.zeros(len(prices), bool)
    if holding.next_open and "open" in prices:
        fills_at_open = prices["open"].notna().to_numpy()

    values, ends = np.full(len(prices), np.nan), np.full(len(prices), -1)
    rows = np.flatnonzero(upper > lower)
    bar = holding.opens[rows]
    for age in range(holding.horizon + 1):
        if not len(rows):
            break
        last, at_open = age == holding.horizon, fills_at_open[bar]
        # A bar's range counts only if the position is held through it.
        held = at_open if age == 0 else ~at_open if last else True
        up = np.where(held, high[bar], price[bar]) >= upper[rows]
        down = np.where(held, low[bar], price[bar]) <= lower[rows]
        # Inside one bar the order of two touches is unknown. An open beyond a barrier settles it,
        # and otherwise the close does: always picking the loss would tie the label to volatility.
        gapped = at_open & ((price[bar] >= upper[rows]) | (price[bar] <= lower[rows]))
        side = np.sign(np.where(gapped, price[bar], close[bar]) - entry[rows])
        done = up | down | last
        values[rows[done]] = np.where(up & down, side, up * 1.0 - down)[done]
        ends[rows[done]] = bar[done]
        going = ~done & (following[bar] >= 0)
        rows, bar = rows[going], following[bar[going]]
    return values, ends


def cross_section_return(holding: Holding) -> np.ndarray:
    """The mean return, over each row's own holding period, of all that traded at its start.

    Peers are valued at their latest price, so none of their later bars enters the label.
    """
    index = holding.prices.index
    wide = holding.price.unstack()
    at_start, at_end = wide.to_numpy(), wide.ffill().to_numpy()
    places, closes = calendar(index).searchsorted(times_of(index)), holding.closes
    periods, period_of = np.unique(
        places[holding.opens] * len(wide) + places[closes], return_inverse=True
    )
    means = []
    for chunk in np.array_split(periods, 1 + len(periods) * wide.shape[1] // 1_000_000):
        growth = pd.DataFrame(at_end[chunk % len(wide)] / at_start[chunk // len(wide)])
        means.append(growth.mean(axis=1).where(growth.count(axis=1) > 1) - 1)
    return np.where(closes < 0, np.nan, np.concatenate(means)[period_of])


def benchmark_return(holding: Holding, benchmark: pd.DataFrame) -> np.ndarray:
    """The benchmark's return over each row's holding period."""
    if ("open" in benchmark) != ("open" in holding.prices) and holding.next_open:
        raise DataError(
            "only one of the prices and the benchmark has opens, so their returns would cover "
            "different hours; drop the opens, or set entry to 'close'"
        )
    times, price = times_of(holding.prices.index), holding.price_in(benchmark).dropna()
    if (times.tz is None) != (price.index.tz is None):
        raise DataError("only one of the prices and the benchmark has a time zone")
    ours, theirs = (bars.unique().diff().median() for bars in (times, price.index))
    if ours >= _DAY:  # Vendors stamp the same day's bar at midnight, at its open or at its close.
        times, price = times.normalize(), price.set_axis(price.index.normalize())
    latest = price.index.searchsorted(times, side="right") - 1
    age = times - price.index[latest]
    # Its holidays keep its last price, but in a hole or past its end none is known.
    covered = (latest >= 0) & (times <= price.index[-1]) & (age <= _LONGEST_HOLIDAY)
    if not (age[covered] == 0 * _DAY).any() or ours > 1.5 * theirs or theirs > 1.5 * ours:
        raise DataError(
            "the benchmark needs bars of the same length, stamps and period as the prices"
        )
    level = _at(price, np.where(covered, latest, -1))
    return _at(level, holding.closes) / _at(level, holding.opens) - 1


def _at(values: pd.Series | np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows < 0, np.nan, np.asarray(values, float)[rows])


def _trailing_volatility(price: pd.Series, window: int) -> pd.Series:
    def measure(bars: pd.DataFrame) -> pd.Series:
        # Returns span a missing price, so that one gap costs one row.
        squares = np.log(bars["price"].dropna()).diff() ** 2
        return np.sqrt(squares.rolling(window).mean()).reindex(bars.index)

    return per_symbol(measure, price.astype(float).to_frame("price"))
