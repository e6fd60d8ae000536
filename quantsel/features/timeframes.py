"""Features of slower bars, seen only once each slower bar is complete."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantsel.data import resample_bars
from quantsel.errors import ConfigError, unknown
from quantsel.features.feature import Feature
from quantsel.panel import Panel

_OPTIONS = ("preset", "names", "formulas", "windows")


def slower_options(given: Any) -> dict[str, Any]:
    """The options of one timeframe, which has only the features that it asks for."""
    options = dict(given) if isinstance(given, Mapping) else {"names": given}
    for key in options.keys() - _OPTIONS:
        raise ConfigError(unknown("option of a timeframe", key, _OPTIONS))
    return {"preset": "none"} | options


def slower_panel(panel: Panel, length: str) -> Panel:
    """Bars of this length, stamped at their start."""
    stamps = _wall_clock(panel)[panel.cells[0]]
    index = pd.MultiIndex.from_arrays([stamps, panel.symbols[panel.cells[1]]])
    return Panel.of(resample_bars(panel.frame.set_axis(index), length))


def _wall_clock(panel: Panel) -> pd.DatetimeIndex:
    """Local times that never run backwards, as they would when summer time ends."""
    return pd.DatetimeIndex(pd.Series(panel.times.tz_localize(None)).cummax())


def from_slower_bars(features: Iterable[Feature], slow: Panel, length: str) -> Iterator[Feature]:
    """Features of `slow`, for the faster bars that make it up."""
    for one in features:
        words = f"{one.description}, on bars of {length}"
        yield Feature(f"{one.name}_{length}", words, partial(_completed, one, slow), one.rankable)


def _completed(feature: Feature, slow: Panel, panel: Panel) -> np.ndarray:
    # No bar can tell that it is the last of its period, so each sees the periods before its own.
    numbers = np.where(slow.has_bar & ~slow.halted, slow.wide(np.arange(len(slow.index))), -1)
    earlier = np.vstack([np.full(slow.shape[1], -1), np.maximum.accumulate(numbers)]).astype(int)
    period = np.maximum(slow.times.searchsorted(_wall_clock(panel), side="right") - 1, 0)
    column = slow.symbols.astype(str).get_indexer(panel.symbols.astype(str))[panel.cells[1]]
    rows = np.where(column < 0, -1, earlier[period[panel.cells[0]], column])
    return np.append(feature.function(slow), np.nan)[rows]
