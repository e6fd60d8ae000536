"""Refuse bars that cannot have happened, and report the ones that are merely odd."""

from typing import Literal

import numpy as np
import pandas as pd

from quantsel.data.bars import Bars
from quantsel.data.names import FIELDS
from quantsel.errors import DataError

# Auction and settlement prices do fall a little outside the traded range, but not this far.
_FAR = 0.05
_ROUNDING = 1e-6
_TOO_HIGH = 1e9  # Whole numbers this large are likely prices in millionths or billionths.
_DAY = np.timedelta64(86_400, "s")


def drop_fillers(bars: Bars) -> None:
    """Drop the rows that stand for a holiday or a missing price."""
    bars.drop(np.isnan(bars["close"]), "rows without a close dropped")
    close = bars["close"]
    if (close > 0).all() or (close < 0).mean() > 0.25:  # a spread crosses zero in earnest
        return
    idle = ~(bars.get("volume") > 0) & ~(bars.get("high") > bars.get("low"))
    marked = (close == 0) | ((close < 0) & bars.has("volume"))
    bars.drop(idle & marked, "filler rows with no trade and no positive close dropped")


def drop_duplicates(bars: Bars, policy: Literal["error", "first", "last"]) -> None:
    times = bars["time"]
    if not (repeats := (times[1:] == times[:-1]) & bars.follows()).any():
        return
    later = np.flatnonzero(repeats) + 1
    values = bars.frame.filter([*FIELDS, "adj_close"]).to_numpy()
    same = np.isclose(values[later], values[later - 1], rtol=1e-12, atol=0, equal_nan=True)
    if policy == "error" and not same.all():
        row = later[~same.all(axis=1)][0]
        or_ticks = "" if bars.has("open") else ", or resample if the rows are ticks"
        raise DataError(
            f"{bars.place(row)} repeats the stamp {bars.moment(row)} of {bars.place(row - 1)} "
            f"with other values; set duplicates to 'first' or 'last' to keep one{or_ticks}"
        )
    unwanted = np.r_[repeats, False] if policy == "last" else np.r_[False, repeats]
    bars.drop(unwanted, "repeated stamps dropped")


def check_ticks(bars: Bars) -> None:
    """Ticks may share a stamp, but so may the rows of symbols that nothing tells apart."""
    close = bars["close"]
    shared = (np.diff(bars["time"]) == np.timedelta64(0)) & bars.follows()
    leaps = shared & (np.abs(np.diff(close)) > _FAR * np.abs(close[1:]))
    if 2 * leaps.sum() > shared.sum():
        raise DataError(
            f"{bars.place(int(leaps.argmax()) + 1)} shares its stamp with a distant price; "
            "if the rows are of several symbols, name their column with columns={'symbol': ...}"
        )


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
        what = "bars kept with an open or close just outside high-low"
        bars.report(stray & ~impossible, what, "remark")
    for restated in filter(bars.has, ("previous_close", "total_return")):
        # After a dropped bar, it would be compared with the wrong close.
        bars.frame[restated] = np.where(np.roll(impossible, 1), np.nan, bars[restated])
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


def report_oddities(bars: Bars) -> None:
    """Note what is possible but would mislead a backtest."""
    close, follows = bars["close"], bars.follows()
    bars.report(close <= 0, "closes at or below zero", "doubt")
    if close.min() >= _TOO_HIGH and not (close % 1).any():
        note = f"closes are whole numbers like {close[0]:.0f}; check the units of the prices"
        bars.notes["doubt"].append(note)
    for field in FIELDS:
        if bars.has(field) and field != "close":
            bars.report(np.isnan(bars[field]), f"bars with no {field}", "remark")
    if follows.any():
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
    gaps = np.r_[False, follows & (steps > longest)]
    bars.report(gaps, "gaps in time, by the bar that ends each", "remark")
    if always_open or not 0.9 * _DAY < usual < 1.1 * _DAY:
        return
    if weekdays[6] > 10 and not weekdays[4] and times[0] != times[0].astype("datetime64[D]"):
        note = "daily bars run Sunday to Thursday; timezone restores the local dates"
        bars.notes["remark"].append(note)


def drop_empty_fields(bars: Bars) -> None:
    for field in ("open", "high", "low", "volume", "adj_close"):
        if bars.has(field):
            values = bars[field]
            if not (values > 0).any() and (field == "volume" or not (values < 0).any()):
                bars.frame = bars.frame.drop(columns=field)
                note = f"the {field} column is empty or zero throughout and is left out"
                bars.notes["change"].append(note)
