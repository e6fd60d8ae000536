"""Refuse bars that cannot have happened, and report the ones that are merely odd."""

from typing import Literal

import numpy as np
import pandas as pd

from quantsel.data.names import FIELDS
from quantsel.errors import DataError

# Auction and settlement prices do fall a little outside the traded range, but not this far.
_FAR = 0.05
_ROUNDING = 1e-6
_DAY = np.timedelta64(86_400, "s")


class Bars:
    """Rows sorted by symbol and time, and the notes made while cleaning them.

    The frame has columns time, origin and the fields, perhaps a categorical symbol, and each row's
    line in its origin as the index.
    """

    def __init__(self, frame: pd.DataFrame, notes: list[str]) -> None:
        self.frame, self.notes = frame, notes
        times = self["time"]
        if "symbol" in frame:
            self.frame = frame.take(np.lexsort((times, frame["symbol"].cat.codes)))
        elif (times[1:] < times[:-1]).any():
            self.frame = frame.take(np.argsort(times, kind="stable"))

    def __getitem__(self, column: str) -> np.ndarray:
        return self.frame[column].to_numpy()

    def has(self, *columns: str) -> bool:
        return all(column in self.frame for column in columns)

    def follows(self) -> np.ndarray:
        """For each row after the first, whether the one before it has the same symbol."""
        if not self.has("symbol"):
            return np.ones(max(len(self.frame) - 1, 0), bool)
        return np.diff(self.frame["symbol"].cat.codes) == 0

    def place(self, row: int) -> str:
        return f"{self.frame['origin'].iloc[row]} {self.frame.index[row]}"

    def moment(self, row: int) -> str:
        time = str(self.frame["time"].iloc[row]).removesuffix(" 00:00:00")
        return f"{self.frame['symbol'].iloc[row]} {time}" if self.has("symbol") else time

    def report(self, rows: np.ndarray, what: str) -> None:
        if len(found := np.flatnonzero(rows)):
            some = ", ".join(map(self.moment, found[:3])) + (", ..." if len(found) > 3 else "")
            self.notes.append(f"{what}: {len(found):,} ({some})")

    def drop(self, rows: np.ndarray, what: str) -> None:
        if rows.any():
            self.report(rows, what)
            self.frame = self.frame[~rows]

    def blank(self, column: str, rows: np.ndarray, what: str) -> None:
        if rows.any():
            self.report(rows, what)
            self.frame[column] = np.where(rows, np.nan, self[column])


def drop_duplicates(bars: Bars, policy: Literal["error", "first", "last"]) -> None:
    times = bars["time"]
    if not (repeats := (times[1:] == times[:-1]) & bars.follows()).any():
        return
    later = np.flatnonzero(repeats) + 1
    values = bars.frame.filter([*FIELDS, "adj_close"]).to_numpy()
    same = np.isclose(values[later], values[later - 1], rtol=1e-12, atol=0, equal_nan=True)
    if policy == "error" and not same.all():
        row = later[~same.all(axis=1)][0]
        raise DataError(
            f"{bars.place(row)} repeats the stamp {bars.moment(row)} of {bars.place(row - 1)} "
            "with other values; set duplicates to 'first' or 'last' to keep one"
        )
    unwanted = np.r_[repeats, False] if policy == "last" else np.r_[False, repeats]
    bars.drop(unwanted, "repeated stamps dropped")


def check_values(bars: Bars, policy: Literal["error", "drop"]) -> None:
    """A close that its own bar contradicts is an error; a doubtful open only loses the open."""
    for field in ("open", "high", "low"):
        if bars.has(field) and (zero := bars[field] == 0).any():
            bars.blank(field, zero & (bars["close"] > 0), f"{field}s of zero treated as missing")
    if bars.has("volume"):
        bars.blank("volume", bars["volume"] == -1, "volumes of -1 treated as missing")
    faults = {f"{f} is infinite": np.isinf(bars[f]) for f in (*FIELDS, "adj_close") if bars.has(f)}
    if bars.has("volume"):
        faults["volume is negative"] = bars["volume"] < 0
    stray = _check_range(bars, faults) if bars.has("high", "low") else None
    impossible = np.logical_or.reduce(list(faults.values()))
    if policy == "error" and impossible.any():
        row = int(np.where(impossible, bars.frame.index, np.inf).argmin())
        fault = next(fault for fault, rows in faults.items() if rows[row])
        values = ", ".join(f"{f} {bars[f][row]:.10g}" for f in FIELDS if bars.has(f))
        raise DataError(
            f"{bars.place(row)}: impossible bar, {fault} ({values}); "
            "correct it or set bad_bars to 'drop'"
        )
    if stray is not None:
        bars.report(stray & ~impossible, "bars kept with an open or close just outside high-low")
    bars.drop(impossible, "impossible bars dropped")


def _check_range(bars: Bars, faults: dict[str, np.ndarray]) -> np.ndarray | None:
    """Add the faults of the high-low range, and return the bars that stray only a little."""
    high, low = bars["high"], bars["low"]
    fields = [field for field in ("open", "close") if bars.has(field)]
    if not any((bars[field] > high).any() or (bars[field] < low).any() for field in fields):
        return None
    size = np.abs(bars["close"])
    with np.errstate(invalid="ignore"):
        excess = {field: np.fmax(bars[field] - high, low - bars[field]) for field in fields}
        faults["the high is below the low"] = low - high > _ROUNDING * size
    faults["the close is far outside high-low"] = excess["close"] > _FAR * size
    outside = np.fmax.reduce(list(excess.values())) > _ROUNDING * size
    if outside.sum() > max(len(outside) / 3, 10):
        raise DataError(
            f"{bars.place(int(outside.argmax()))}: {outside.mean():.0%} of the bars have an open "
            "or close outside high-low, so the columns are mislabelled or only partly adjusted; "
            "set columns"
        )
    if "open" in excess:
        far = (excess["open"] > _FAR * size) & np.isfinite(bars["open"])
        bars.blank("open", far, "opens far outside high-low treated as missing")
        outside &= ~far
    return outside


def check_bar_lengths(bars: Bars) -> None:
    """A long bar is stamped at its start, so beside shorter ones it would show them the future."""
    if not bars.has("symbol"):
        return
    steps = pd.Series(np.diff(bars["time"]), bars.frame["symbol"].array[1:])[bars.follows()]
    by_symbol = steps.groupby(level=0, observed=True)
    enough = by_symbol.size() >= 20
    # Thin trading skips bars, but seldom nine in ten.
    usual, shortest = by_symbol.median()[enough], by_symbol.quantile(0.1)[enough]
    if len(shortest) and shortest.max() >= max(0.9 * _DAY, 4.5 * usual.min()):
        slow, fast = shortest.idxmax(), usual.idxmin()
        raise DataError(
            f"{slow} has a bar every {usual[slow]} and {fast} one every {usual[fast]}; "
            "load bars of one length together, choosing them with symbols or a glob"
        )


def report_oddities(bars: Bars) -> None:
    """Note what is possible but would mislead a backtest."""
    close, follows = bars["close"], bars.follows()
    bars.report(close <= 0, "closes at or below zero")
    for field in FIELDS:
        if bars.has(field) and field != "close":
            bars.report(np.isnan(bars[field]), f"bars with no {field}")
    if not follows.any():
        return
    with np.errstate(all="ignore"):
        ratio = close[1:] / close[:-1]
    splits = follows & (ratio > 0) & ((ratio < 0.68) | (ratio > 1.9))
    factor = np.maximum(ratio[splits], 1 / ratio[splits])
    splits[splits] = (np.abs(factor / factor.round() - 1) < 0.06) | (np.abs(factor - 1.5) < 0.03)
    bars.report(np.r_[False, splits], "jumps that look like unadjusted splits")
    _report_calendar(bars, follows)


def _report_calendar(bars: Bars, follows: np.ndarray) -> None:
    times = bars["time"]
    steps = np.diff(times)
    thinning = max(len(steps) // 5000, 1) | 1
    sample = steps[::thinning][follows[::thinning]]
    usual = np.median(sample if len(sample) else steps[follows])
    weekdays = np.bincount(pd.DatetimeIndex(times[::thinning]).day_of_week, minlength=7)
    always_open = weekdays[5] > 0.1 * weekdays.sum()
    # Nights, weekends and holidays are not gaps.
    longest = 1.5 * usual if always_open else max(2.5 * usual, 6 * _DAY)
    bars.report(
        np.r_[False, follows & (steps > longest)], "gaps in time, by the bar that ends each"
    )
    if always_open or not 0.9 * _DAY < usual < 1.1 * _DAY:
        return
    if weekdays[6] > 10 and not weekdays[4] and times[0] != times[0].astype("datetime64[D]"):
        bars.notes.append("daily bars run Sunday to Thursday; timezone restores the local dates")
    if bars.has("open"):
        copied = follows & (bars["open"][1:] == bars["close"][:-1])
        years = copied[: len(copied) // 250 * 250].reshape(-1, 250)
        if (years.mean(axis=1) > 0.75).any():
            what = "opens that copy the previous close, where a next-open fill is a same-close fill"
            bars.report(np.r_[False, copied], what)
