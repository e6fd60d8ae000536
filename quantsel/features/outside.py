"""Join series from elsewhere as of the time at which they were known."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from quantsel.data import read_table
from quantsel.data.sessions import ANY_EVE, on_trading_dates
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.features.clocks import DAY, HOUR, offsets_of, timing
from quantsel.features.feature import Feature
from quantsel.features.registry import check_windows
from quantsel.options import Options
from quantsel.panel import Panel, time_span, times_of
from quantsel.wording import listing, plural

_SHORTEST_LIFE = 7 * DAY  # outlasts a first weekend or holiday
_FIRST_LIFE = 400 * DAY  # A first value has no pause to go by, and may be a yearly figure.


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
    """The zone of the bars' clock, if their file gave no offsets. Stamps that have no offset are
    then taken to be on that clock."""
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
    join = _Join(source, panel)
    if all(np.isnan(join.values(column, 0, panel)).all() for column in join.table):
        hint = "; ".join(["check its dates and symbols", *join.notes()])
        raise DataError(f"{join.what} has no value for any bar; {hint}")
    for column in join.table:
        name = f"{source.name}_{column}" if source.name else str(column)
        words = f"value of the outside {name}"
        yield Feature(name, f"Latest known {words}", partial(join.values, column, 0), False)
        for step in np.ravel(source.changes).tolist():
            change = f"Change over {step} observations in the {words}"
            yield Feature(
                f"{name}_change_{step}", change, partial(join.values, column, step), False
            )


def outside_notes(source: Outside, panel: Panel) -> list[str]:
    join = _Join(source, panel)
    return [f"The {join.what}: {note}." for note in join.notes()]


class _Join:
    """A source lined up with a panel: when each of its rows is known, and whose it is."""

    def __init__(self, source: Outside, panel: Panel) -> None:
        self.table, self.lag = cast(pd.DataFrame, source.path), source.lag
        index, self.what = self.table.index, f"outside series {self.table.columns[0]!r}"
        self.stamps, offsets = times_of(index), self.table.attrs["utc_offsets"]
        self.timing = timing(self.stamps, offsets, panel, source.timezone, self.what)
        self.known = self.timing.stamps + _delay(source.lag) + self.timing.hours * HOUR
        self.symbols = panel.symbols.astype(str)  # One file may hold 7203 as a number, one as text.
        self.owners = index.get_level_values(1).astype(str) if index.nlevels > 1 else None
        if self.owners is not None and panel.index.nlevels == 1:
            raise DataError(
                f"{self.what} has several symbols, but the prices have one; pass its rows only"
            )
        self.parts: list[tuple[Any, np.ndarray]] = [(slice(None), np.arange(len(index)))]
        if self.owners is not None:
            rows_of = self.table.groupby(self.symbols.get_indexer(self.owners)).indices
            self.parts = [([column], rows) for column, rows in rows_of.items() if column >= 0]

    def values(self, column: Any, step: int, panel: Panel) -> np.ndarray:
        series, wide = self.table[column].to_numpy(), np.full(panel.shape, np.nan)
        parts = [(place, rows[~np.isnan(series[rows])]) for place, rows in self.parts]
        parts = [(place, rows) for place, rows in parts if len(rows)]
        if self.lag is None and parts:
            self._require_frequent([rows for _, rows in parts], panel)
        for place, rows in parts:
            own = pd.Series(series[rows]).diff(step) if step else series[rows]
            wide[:, place] = np.append(own, np.nan)[
                _latest(self.known[rows], self.timing.bars), None
            ]
        return wide[panel.cells]

    def _require_frequent(self, parts: list[np.ndarray], panel: Panel) -> None:
        """A monthly figure is stamped with the month that it describes, weeks before it is out."""
        gaps = pd.Index(np.concatenate([self.stamps[rows].diff() for rows in parts]))
        longest = 3 * DAY if self.stamps.is_normalized else panel.times.diff().median()
        if not gaps.median() <= longest:
            raise ConfigError(
                f"{self.what} may describe a period that is not over, so it needs a lag: how long "
                "after its stamp each value is published, such as 45D, or 0D if it is stamped on "
                "publication"
            )

    def notes(self) -> Iterator[str]:
        if self.timing.guessed:
            yield (
                "it or the prices give no offset from UTC, so it is seen as late as the two clocks "
                "could require; set its timezone if they share one"
            )
        if self.owners is not None:
            if strangers := list(self.owners.unique().difference(self.symbols)):
                yield f"{plural(len(strangers), 'symbol')} matched no prices: {listing(strangers)}"
            if bare := list(self.symbols.difference(self.owners.unique())):
                yield f"it has no row for {plural(len(bare), 'symbol')}: {listing(bare)}"


def _latest(known: pd.DatetimeIndex, bars: pd.DatetimeIndex) -> np.ndarray:
    """The position in `known` of the value that each bar sees, or -1."""
    # Months, business days and clocks that go back can reorder stamps.
    times = pd.Series(known).cummax()
    latest = pd.Index(times).searchsorted(bars, side="right") - 1
    # Whether a pause is the end shows only later, so a value expires by the pauses before it.
    life = (2 * times.diff().cummax()).clip(lower=_SHORTEST_LIFE).fillna(_FIRST_LIFE)
    return np.where(bars > pd.Index(times + life)[latest], -1, latest)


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
    offsets = offsets_of(times_of(table.index)) or table.attrs.get("utc_offsets")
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
    numeric = numeric.where(np.isfinite(numeric)).sort_index()
    numeric.attrs = {"utc_offsets": offsets}
    return numeric


def _delay(lag: str | int | None) -> pd.DateOffset:
    if (delay := time_span("0D" if lag in (None, 0, "0") else str(lag))) is None:
        raise ConfigError(f"lag must be a time such as 0D, 1B, 45D or 2h, not {lag!r}")
    return delay
