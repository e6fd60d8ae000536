"""Join series from elsewhere as of the time at which they were known."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.data import read_table
from quantsel.data.sessions import ANY_EVE, on_trading_dates
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.features.feature import Feature
from quantsel.features.registry import check_windows
from quantsel.options import Options
from quantsel.panel import Panel, time_span, times_of

_DAY = pd.Timedelta(days=1)


class Outside(Options):
    """A table of values by time, or by (time, symbol), such as the VIX or interest rates."""

    path: str | Path | pd.DataFrame | pd.Series
    """The file that holds it. From Python, also a DataFrame or Series."""
    columns: tuple[str | int, ...] | str | None = None
    """Which columns to use. By default, every numeric one."""
    lag: str | int | None = None
    """How long after its stamp a value is published, such as 1B, 45D or 2h. Needed unless the
    series is daily, or intraday and as frequent as the bars."""
    name: str | None = None
    """A prefix for the column names."""
    changes: tuple[int, ...] | int = ()
    """Also add each column's change over these numbers of its own observations."""
    timezone: str | None = None
    """The zone of the bars' clock, for intraday bars and a series stamped with offsets or
    epochs."""
    reading: Mapping[str, str | int] | None = None
    """Options of `read_table` that the file needs, such as date_order, decimal or sheet."""


def load_outside(source: Any) -> Outside:
    """Check a source's settings, and put its table of numbers in place of its path."""
    if not isinstance(source, Outside):
        source = Outside(**source) if isinstance(source, Mapping) else Outside(path=source)
    _delay(source.lag)
    changes = check_windows(source.changes) if np.size(source.changes) else []
    return source.replace(path=_read(source), columns=None, changes=changes, reading=None)


def outside_features(source: Outside, panel: Panel) -> Iterator[Feature]:
    """A loaded source's columns and their changes, each as it was known at a bar's close."""
    columns = pd.DataFrame(source.path).columns
    if all(np.isnan(_join(source, column, 0, panel)).all() for column in columns):
        raise DataError(
            f"outside series {columns[0]!r} has no value for any bar; check its dates and symbols"
        )
    for column in columns:
        name = f"{source.name}_{column}" if source.name else str(column)
        words = f"value of the outside {name}"
        yield Feature(name, f"Latest known {words}", partial(_join, source, column, 0), False)
        for step in np.ravel(source.changes).tolist():
            change = f"Change over {step} observations in the {words}"
            yield Feature(
                f"{name}_change_{step}", change, partial(_join, source, column, step), False
            )


def _join(source: Outside, column: Any, step: int, panel: Panel) -> np.ndarray:
    table, what = pd.DataFrame(source.path), f"outside series {column!r}"
    if table.index.nlevels > panel.index.nlevels:
        raise DataError(f"{what} has several symbols, but the prices have one; pass its rows only")
    series = _on_clock_of(panel.times, table[[column]], source.timezone, what)[column].dropna()
    values = np.full(panel.shape, np.nan)
    for columns, own in _by_symbol(series, panel.symbols):
        latest = _latest(own.index, panel.times, source.lag, what)
        values[:, columns] = np.append(own.diff(step) if step else own, np.nan)[latest, None]
    return values[panel.cells]


def _by_symbol(series: pd.Series, symbols: pd.Index) -> list[tuple[Any, pd.Series]]:
    """Each part of the series, indexed by time, with the panel's columns that it is for."""
    if series.index.nlevels == 1:
        return [(slice(None), series)] if len(series) else []
    parts = series.groupby(level=1, observed=True)
    return [([symbols.get_loc(key)], own.droplevel(1)) for key, own in parts if key in symbols]


def _read(source: Outside) -> pd.DataFrame:
    table, reading = source.path, dict(source.reading or {})
    what = "the outside table" if isinstance(table, pd.Series | pd.DataFrame) else str(table)
    known = inspect.signature(read_table).parameters.keys() - {"path", "timezone"}
    for key in reading.keys() - known:
        raise ConfigError(unknown("reading option", key, sorted(known)))
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    if not (isinstance(table, pd.DataFrame) and times_of(table.index).dtype.kind == "M"):
        table = read_table(table, **reading)  # type: ignore[arg-type]
        if table.attrs["utc"]:
            table = table.tz_localize("UTC", level=0)
    if not isinstance(times_of(table.index), pd.DatetimeIndex) or times_of(table.index).hasnans:
        raise DataError(f"{what} needs a date or time on every row")
    table = on_trading_dates(table, ANY_EVE)
    if not (table.index.is_unique and table.columns.is_unique):
        raise DataError(f"{what} repeats a time or a column; keep the value first published")
    numeric = table.select_dtypes(["number", "bool"])
    wanted = [source.columns] if isinstance(source.columns, str) else source.columns
    for column in wanted or ():
        if column not in numeric:
            raise ConfigError(f"{what}: {unknown('numeric column', column, numeric.columns)}")
    numeric = numeric[list(wanted or numeric.columns)].astype(float)
    if numeric.empty:
        raise DataError(f"{what} holds no numbers")
    return numeric.where(np.isfinite(numeric)).sort_index()


def _on_clock_of(bars: pd.Index, table: pd.DataFrame, zone: str | None, what: str) -> pd.DataFrame:
    """Loaded prices have no zone, and bars east of the series' clock would see it hours early."""
    stamps = times_of(table.index)
    if stamps.tz is None and bars.tz is not None and not stamps.is_normalized:
        raise DataError(f"the prices have a time zone, but the {what} has none")
    if stamps.tz is None or bars.tz is not None:
        return table
    if not stamps.is_normalized:
        if zone is None and not _are_daily(bars):
            raise ConfigError(
                f"{what} has a time zone and the bars have none; set its timezone to theirs, "
                "which is 'UTC' if they were loaded from Yahoo, from epochs or with offsets"
            )
        try:
            table = table.tz_convert(zone or "UTC", level=0)
        except (KeyError, ValueError, OSError):
            raise ConfigError(f"unknown timezone {zone!r}; try 'Europe/Paris'") from None
    table = table.tz_localize(None, level=0)
    # When the clocks go back an hour comes twice, and its first pass is the one known earlier.
    return table[~table.index.duplicated()].sort_index()


def _are_daily(bars: pd.Index) -> bool:
    return bool(bars.is_normalized or bars.diff().median() >= _DAY)


def _delay(lag: str | int | None) -> pd.DateOffset:
    if (delay := time_span("0D" if lag in (None, 0, "0") else str(lag))) is None:
        raise ConfigError(f"lag must be a time such as 0D, 1B, 45D or 2h, not {lag!r}")
    return delay


def _latest(stamps: pd.DatetimeIndex, bars: pd.Index, lag: Any, what: str) -> np.ndarray:
    """The position in `stamps` of the newest value known at each time, or -1."""
    dated, gaps = stamps.is_normalized, stamps[1:] - stamps[:-1]
    if lag is None and not gaps.median() <= (
        3 * _DAY if dated else (bars[1:] - bars[:-1]).median()
    ):
        # A monthly figure is stamped with the month that it describes, weeks before it comes out.
        raise ConfigError(
            f"{what} may describe a period that is not over, so it needs a lag: how long after its "
            "stamp each value is published, such as 45D, or 0D if it is stamped on publication"
        )
    delay, times = _delay(lag), bars
    if dated:  # Dates are compared by the wall clock; a day's value is known only as it ends.
        stamps, times = stamps.tz_localize(None), times.tz_localize(None)
        if _are_daily(bars):
            known, times = stamps + delay, times.normalize()
        else:
            known = stamps + delay + _DAY
    else:
        known = stamps + delay
    # Adding months or business days can reorder stamps within a day.
    known = pd.DatetimeIndex(pd.Series(known).cummax())
    latest = known.searchsorted(times, side="right") - 1
    # A series that has stopped is carried no longer than the longest pause it ever made.
    return np.where(times > known[-1] + gaps.max(), -1, latest)
