"""One entry of the catalogue: how it loses its units, and how it runs over a panel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError
from quantsel.features.feature import Feature
from quantsel.features.formulas.engine import Formula, gaps, quick_index, usable_bars
from quantsel.features.formulas.parser import parse
from quantsel.panel import Panel, require_positive

VOLUME_WINDOW = 20
C, HL, HLC = ("close",), ("high", "low"), ("high", "low", "close")
OHLC, HLCV = ("open", *HLC), (*HLC, "volume")


class SymbolBars:
    """One symbol's consecutive usable bars, as plain arrays."""

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    volume: np.ndarray

    def __init__(self, times: pd.DatetimeIndex, **columns: np.ndarray) -> None:
        self.times = times
        vars(self).update(columns)

    @cached_property
    def usual_volume(self) -> np.ndarray:
        return mean(self.volume, VOLUME_WINDOW)


def lag(values: np.ndarray, bars: int = 1) -> np.ndarray:
    shifted = np.full(len(values), np.nan)
    shifted[bars:] = values[: max(len(values) - bars, 0)]
    return shifted


def rolling(values: np.ndarray, window: int) -> pd.api.typing.Rolling:
    return pd.Series(values, copy=False).rolling(window)


def mean(values: np.ndarray, window: int) -> np.ndarray:
    # pandas compensates its running sum, so a flat stretch gives 0 and not rounding noise.
    return rolling(values, window).mean().to_numpy()


@dataclass(frozen=True)
class Units:
    """The powers of price and volume in a raw value, with the words for its scale-free form."""

    words: str = ""
    price: int = 0
    volume: int = 0
    level: bool = False
    cumulative: bool = False
    compounds: bool = False

    def remove(self, raw: np.ndarray, bars: SymbolBars, window: int) -> np.ndarray:
        if self.compounds:
            return raw / lag(raw, window) - 1
        if self.cumulative:  # A running total's level says only when the data happens to start.
            raw = (raw - lag(raw, window)) / window
        if self.price:
            raw = raw / bars.close**self.price
        if self.volume:
            usual = mean(bars.volume, window) if self.cumulative else bars.usual_volume
            raw = raw / usual**self.volume
        return raw - 1 if self.level else raw


FREE = Units()
LEVEL = Units(", as its distance above the close", price=1, level=True)
PRICE = Units(", as a share of the close", price=1)
FLOW = Units(": its change over {w} bars as a share of their volume", volume=1, cumulative=True)
DRIFT = Units(": its mean change over {w} bars as a share of the close", price=1, cumulative=True)
GROWTH = Units(": its growth over {w} bars", cumulative=True, compounds=True)


def per_volume(price: int, volume: int) -> Units:
    return Units(", scaled by recent volume" + " and the close" * bool(price), price, volume)


@dataclass(frozen=True)
class Indicator:
    """A function of one symbol's bars, or a formula. `{w}` is the window; 0 is "no window"."""

    name: str
    family: str
    needs: tuple[str, ...]
    description: str
    formula: Callable[[SymbolBars, int], np.ndarray] | str
    window: int = 0
    units: Units = FREE
    source: str = "quantsel"
    group: str = ""

    def compute(self, bars: SymbolBars, window: int, scale_free: bool) -> np.ndarray:
        assert callable(self.formula)
        try:
            raw = self.formula(bars, window)
        except Exception as error:  # TA-Lib raises nothing more specific.
            if "TA_BAD_PARAM" not in str(error):
                raise
            raise ConfigError(f"feature {self.column(window)!r}: its window is too short") from None
        return self.units.remove(raw, bars, window) if scale_free else raw

    def column(self, window: int, scale_free: bool = True) -> str:
        """Raw values are marked, so that a column's name always says what it holds."""
        if scale_free or self.units == FREE:
            return f"{self.name}_{window}" if window else self.name
        return f"{self.column(0 if self.units.cumulative else window)}_raw"

    def describe(self, window: int | str, scale_free: bool = True) -> str:
        words = self.description + self.units.words * scale_free
        return words.format(w=window).replace(" 1 bars", " 1 bar")


class FeatureChoice(NamedTuple):
    """An indicator at one window. One that the user named must be computable."""

    indicator: Indicator
    window: int
    named: bool = False


def builtin_features(choices: list[FeatureChoice], panel: Panel, scale_free: bool) -> list[Feature]:
    """The choices that the panel's fields support."""
    histories = cache(_histories)
    gappy = {name for name in (*OHLC, "volume") if name in panel and gaps(panel, name).any()}

    def compute(one: Indicator, window: int, needs: frozenset[str], panel: Panel) -> np.ndarray:
        symbols, places = histories(panel, needs)
        parts = [one.compute(bars, window, scale_free) for bars in symbols]
        if len(parts) == 1 and isinstance(places, slice):
            return parts[0][places]
        return np.concatenate([*parts, [np.nan]])[places]

    features = {}
    for one, window, named in choices:
        if missing := [name for name in one.needs if name not in panel]:
            if named:
                raise DataError(f"feature {one.name!r} needs {missing[0]}; the prices lack it")
            continue
        name, needs = one.column(window, scale_free), frozenset(gappy.intersection(one.needs))
        function: Callable[[Panel], np.ndarray] = partial(compute, one, window, needs)
        if isinstance(one.formula, str):
            function = Formula(parse(name, one.formula.format(w=window), None), needs)
        features[name] = Feature(name, one.describe(window, scale_free), function, bool(one.needs))
    if any(one.rankable for one in features.values()):
        require_positive(panel.frame, "the built-in features")
    return list(features.values())


def _histories(panel: Panel, needs: frozenset[str]) -> tuple[list[SymbolBars], np.ndarray | slice]:
    """Each symbol's usable bars, and each row's place among them when laid end to end, or -1."""
    usable = usable_bars(panel, needs)
    fields = [name for name in (*OHLC, "volume") if name in panel]
    symbols = [
        SymbolBars(panel.times[kept], **{name: panel[name][kept, column] for name in fields})
        for column, kept in enumerate(usable.T)
        if kept.any()
    ]
    places = usable.T.cumsum().reshape(usable.T.shape).T - 1
    return symbols, quick_index(np.where(usable, places, -1)[panel.cells])
