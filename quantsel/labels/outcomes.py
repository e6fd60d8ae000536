"""What happened to a position opened after each row."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import Panel, shift_rows

_DAY = pd.Timedelta(days=1)
_LONGEST_HOLIDAY = 11 * _DAY


class Holding:
    """For each row, the rows on which a position opens and closes (-1 if never), at `price`.

    An order that meets a halted or locked bar waits for the next one that can be traded.
    """

    def __init__(self, panel: Panel, horizon: int, next_open: bool) -> None:
        self.panel, self.horizon, self.next_open = panel, horizon, next_open
        self.wide_price = self.price_in(panel)
        self.price = self.wide_price[panel.cells]
        rows = np.where(panel.tradable, panel.wide(np.arange(len(panel.index))), np.nan)
        fills = pd.DataFrame(rows).bfill().fillna(-1).to_numpy(int)[panel.cells]
        self.opens = _at(fills, shift_rows(panel.index, int(next_open)), -1)
        self.closes = _at(fills, _at(shift_rows(panel.index, horizon), self.opens, -1), -1)

    def price_in(self, panel: Panel) -> np.ndarray:
        return panel.fill_price if self.next_open else panel["close"]

    def change(self, values: np.ndarray) -> np.ndarray:
        """How much a value of each row grows while the position is held."""
        return _at(values, self.closes) - _at(values, self.opens)


def forward_return(holding: Holding) -> np.ndarray:
    return _at(holding.price, holding.closes) / _at(holding.price, holding.opens) - 1


def forward_volatility(holding: Holding) -> np.ndarray:
    panel = holding.panel
    squares = _squared_returns(holding.wide_price)
    total, bars = (np.nancumsum(part, axis=0)[panel.cells] for part in (squares, panel.has_bar))
    return np.sqrt(holding.change(total) / holding.change(bars))


def triple_barrier(holding: Holding, width: float, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Which barrier is touched first (+1, -1, or 0 for neither), and on which row."""
    panel, price = holding.panel, holding.price
    prices, tradable = panel.frame, panel.tradable[panel.cells]
    close = prices["close"].to_numpy(float)
    high = np.fmax.reduce([prices.get("high", close), close, price], dtype=float)
    low = np.fmin.reduce([prices.get("low", close), close, price], dtype=float)
    variance = pd.DataFrame(_squared_returns(panel["close"])).apply(
        lambda squares: squares.dropna().rolling(window).mean().reindex(squares.index)
    )
    reach = width * np.sqrt(holding.horizon * variance.to_numpy()[panel.cells])
    entry, following = _at(price, holding.opens), shift_rows(prices.index, 1)
    upper, lower = entry * np.exp(reach), entry / np.exp(reach)
    fills_at_open = np.zeros(len(prices), bool)
    if holding.next_open and "open" in prices:
        fills_at_open = prices["open"].notna().to_numpy()

    values, ends = np.full(len(prices), np.nan), np.full(len(prices), -1)
    rows = np.flatnonzero(upper > lower)
    bar = holding.opens[rows]
    while len(rows):
        last, at_open = bar == holding.closes[rows], fills_at_open[bar]
        # A bar's range counts only if the position is held through it.
        held = np.where(bar == holding.opens[rows], at_open, ~(last & at_open))
        up = tradable[bar] & (np.where(held, high[bar], price[bar]) >= upper[rows])
        down = tradable[bar] & (np.where(held, low[bar], price[bar]) <= lower[rows])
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
    """The mean return, over each row's own holding period, of the members that traded at its start.

    Peers are valued at their latest price, so none of their later bars enters the label.
    """
    panel, time = holding.panel, holding.panel.cells[0]
    at_start = np.where(panel.tradable, holding.wide_price, np.nan)
    at_end = pd.DataFrame(holding.wide_price).ffill().to_numpy()
    spans = pd.DataFrame({"row": time, "start": time[holding.opens], "end": time[holding.closes]})
    periods, means = spans.groupby(list(spans)), []
    distinct = periods.size().index.to_frame().to_numpy()
    for chunk in np.array_split(distinct, 1 + len(distinct) * panel.shape[1] // 1_000_000):
        row, start, end = chunk.T
        growth = pd.DataFrame(at_end[end] / at_start[start]).where(panel.member[row])
        means.append(growth.mean(axis=1).where(growth.count(axis=1) > 1) - 1)
    return np.concatenate(means)[periods.ngroup()]


def benchmark_return(holding: Holding, benchmark: Panel) -> np.ndarray:
    """The benchmark's return over each row's holding period."""
    if ("open" in benchmark) != ("open" in holding.panel) and holding.next_open:
        raise DataError(
            "only one of the prices and the benchmark has opens, so their returns would cover "
            "different hours; drop the opens, or set entry to 'close'"
        )
    times = holding.panel.times
    price = pd.Series(holding.price_in(benchmark)[:, 0], benchmark.times).dropna()
    if (times.tz is None) != (price.index.tz is None):
        raise DataError("only one of the prices and the benchmark has a time zone")
    ours, theirs = (bars.diff().median() for bars in (times, price.index))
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
    level = _at(price.to_numpy(), np.where(covered, latest, -1))[holding.panel.cells[0]]
    return _at(level, holding.closes) / _at(level, holding.opens) - 1


def _at(values: np.ndarray, rows: np.ndarray, missing: float = np.nan) -> np.ndarray:
    return np.where(rows < 0, missing, values[rows])


def _squared_returns(price: np.ndarray) -> np.ndarray:
    """Of a time x symbol array. A return spans the times at which its symbol has no bar."""
    logs = pd.DataFrame(np.log(price))
    return (logs - logs.ffill().shift()).to_numpy() ** 2
