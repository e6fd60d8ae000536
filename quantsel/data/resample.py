"""Make bars from trades or from finer bars."""

import re

import numpy as np
import pandas as pd

from quantsel.data.bars import Bars
from quantsel.data.loaded import as_prices
from quantsel.data.names import FIELDS, SIZE_NAMES, fold
from quantsel.data.spacing import common_step, symbols_lengths
from quantsel.errors import ConfigError, DataError

_UNITS = {"s": "s", "min": "m", "h": "h", "d": "D", "w": "W", "wk": "W", "mo": "M", "y": "Y"}
_MONDAY = np.timedelta64(3, "D")  # NumPy's weeks start on a Thursday


def resample_bars(prices: pd.DataFrame, length: str) -> pd.DataFrame:
    """Gather trades or bars into longer bars, each stamped at its start.

    Parameters
    ----------
    prices
        Bars as `load_prices` gives them, or trades with a price and a size. Either is indexed by
        time or by (time, symbol).
    length
        Such as 30s, 5min, 4h, 1D, 1W, 1M or 3M. Weeks start on Monday.

    Returns
    -------
    pandas.DataFrame
        A bar for each period with any row. Membership and other fields take their last value.

    Examples
    --------
    >>> times = pd.to_datetime(["2024-01-02 09:30:05", "2024-01-02 09:30:40"])
    >>> trades = pd.DataFrame({"price": [10.0, 11.0], "size": [3.0, 4.0]}, times)
    >>> resample_bars(trades, "1min").iloc[0].to_dict()
    {'open': 10.0, 'high': 11.0, 'low': 10.0, 'close': 11.0, 'volume': 7.0}
    """
    trades = "close" not in prices
    if trades:
        sizes = [
            name for name in prices if fold(str(name)) in SIZE_NAMES and "volume" not in prices
        ]
        prices = prices.rename(columns={"price": "close"} | dict.fromkeys(sizes[:1], "volume"))
    if "close" not in prices or prices.index.get_level_values(0).dtype.kind != "M":
        raise DataError("resample_bars needs a close or a price column, and an index of times")
    if not len(prices := prices.dropna(subset="close")):
        raise DataError("resample_bars needs prices, but the table has none")
    bars = Bars.of(prices)
    bars.notes["reading"] += prices.attrs.get("notes", ())
    resample(bars, length, trades)
    return as_prices(bars, prices.attrs.get("utc_offsets"))


def period_of(length: str) -> np.dtype:
    """The type of NumPy date that counts in bars of this length."""
    # A lower-case m is refused: to a trader it means minutes, and to others months.
    match = re.fullmatch(r"([1-9]\d{0,3})? ?([a-z]+)", re.sub("M$", "mo", str(length)).lower())
    if not match or match[2] not in _UNITS:
        raise ConfigError(f"resample must be a length like 5min, 4h, 1D, 1W or 1M, not {length!r}")
    return np.dtype(f"datetime64[{match[1] or 1}{_UNITS[match[2]]}]")


def resample(bars: Bars, length: str, trades: bool) -> None:
    period, times = period_of(length), bars["time"]
    shift = _MONDAY * (np.datetime_data(period)[0] == "W")
    periods = (times + shift).astype(period)
    starts = periods.astype(times.dtype) - shift
    new = np.r_[True, (starts[1:] != starts[:-1]) | ~bars.follows()]
    first, last = np.flatnonzero(new), np.flatnonzero(np.roll(new, -1))
    if not trades:
        spans = (periods[first] + 1).astype(times.dtype) - shift - starts[first]
        _check_finer(bars, length, spans.max(), (times - starts)[last], last)
        _check_fit(bars, length, spans - (times - starts)[last], last)
    close = bars["close"]
    open_, high, low = (bars[f] if bars.has(f) else close for f in FIELDS[:3])
    frame = bars.frame.iloc[last].assign(time=starts[first])
    opening = first
    if bars.has("volume"):
        volume = bars["volume"]
        known = np.logical_or.reduceat(~np.isnan(volume), first)
        frame["volume"] = np.where(known, np.add.reduceat(np.nan_to_num(volume), first), np.nan)
        # A halted bar repeats a stale price, at which no order could have filled.
        traded = np.where((volume > 0) | (high > low), np.arange(len(close)), len(close))
        earliest = np.minimum.reduceat(traded, first)
        opening = np.where(earliest <= last, earliest, first)
    frame["open"] = open_[opening]
    frame["high"] = np.fmax.reduceat(np.fmax(high, close), first)
    frame["low"] = np.fmin.reduceat(np.fmin(low, close), first)
    bars.frame = frame


def _check_finer(
    bars: Bars, length: str, span: np.timedelta64, reached: np.ndarray, last: np.ndarray
) -> None:
    """`reached` is how far into each new bar its last row lies, and `last` is that row."""
    step = common_step(np.diff(bars["time"])[bars.follows()])
    if step is not None and step > 1.1 * span:
        raise DataError(f"cannot resample to {length}, as there is only a bar every {step}")
    latest = bars["time"][last].argmax()
    if reached[latest] < np.quantile(reached, 0.25, method="lower"):
        note = (
            f"the last {length} bar may be unfinished: its rows end at {bars.moment(last[latest])}"
        )
        bars.notes["doubt"].append(note)


def _check_fit(bars: Bars, length: str, room: np.ndarray, last: np.ndarray) -> None:
    """Among shorter bars, one that runs past the end of its new bar would show them the future.

    `last` is the last row of each new bar, and `room` the time from its stamp to that bar's end.
    """
    lengths = pd.to_timedelta(symbols_lengths(bars))
    # A daily bar belongs to its date, at whatever hour it is stamped.
    longer = lengths[(lengths > lengths.min()) & (lengths != pd.Timedelta(days=1))]
    if (overruns := longer.reindex(bars.symbol_codes()[last]).to_numpy() > room).any():
        raise DataError(
            f"cannot resample to {length}: the bar of {bars.moment(last[overruns.argmax()])} "
            "would end after the other symbols' do; choose a length that all bars fit into"
        )
