"""Give daily bars their trading date, whatever hour a vendor has stamped on them."""

import pandas as pd

from quantsel.panel import is_panel, times_of

_EARLIEST_EVE = 11  # the hour in UTC of New Zealand's midnight
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


def trading_dates(times: pd.Index, symbols: pd.Index) -> pd.DatetimeIndex:
    """Move to the next date a daily bar that is stamped on its eve, as Tokyo's midnight is in UTC.

    The sign is a symbol with one late stamp a day, and Sundays where its Fridays should be.
    """
    clock = times.tz_localize(None)
    if clock.is_normalized or _are_intraday(clock, symbols):
        return times
    dates = clock.ceil("D")
    late = (clock.hour >= _EARLIEST_EVE) & (clock.minute % 15 == 0)
    signs = {
        "early": ~late & (clock != dates),
        "sunday": late & (clock.day_of_week == _SUNDAY),
        "friday": late & (clock.day_of_week == _FRIDAY),
    }
    counts = pd.DataFrame(signs).groupby(pd.factorize(symbols)[0]).transform("sum")
    eves = (counts["early"] == 0) & (counts["sunday"] > 2 * counts["friday"])
    return clock.where(~eves, dates) if eves.any() else times


def on_trading_dates(table: pd.DataFrame) -> pd.DataFrame:
    """The same for a table indexed by time or by (time, symbol)."""
    if not is_panel(table.index):
        return table.set_axis(trading_dates(table.index, pd.Index([0]).repeat(len(table))))
    symbols = table.index.get_level_values(1)
    dates = trading_dates(times_of(table.index), symbols)
    return table.set_axis(pd.MultiIndex.from_arrays([dates, symbols]))


def shared_dates(times: pd.Index, symbols: pd.Index) -> pd.DatetimeIndex:
    """Drop the hours of daily bars if they part one day's symbols, which could not be compared."""
    if times.is_normalized or _are_intraday(times, symbols):
        return times
    dates = times.normalize()
    # Where trading never stops, a bar runs on into the next date and must not be seen sooner.
    nonstop = (times[times != dates].day_of_week == _SATURDAY).mean() > 0.02
    return dates if dates.nunique() < times.nunique() and not nonstop else times


def _are_intraday(times: pd.Index, symbols: pd.Index) -> bool:
    """Whether a symbol has two stamps on one date. The first rows mostly show it, and quickly."""
    rows = pd.DataFrame({"symbol": symbols, "time": times}, copy=False)
    distinct = (part.drop_duplicates() for part in (rows[:1000], rows))
    return any(d.assign(time=d["time"].dt.floor("D")).duplicated().any() for d in distinct)
