"""The catalogue: every built-in indicator under one name, and the presets that pick from it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import Any, Literal, get_args

import pandas as pd

from quantsel.errors import ConfigError, unknown
from quantsel.features.formulas.parser import MAX_WINDOW
from quantsel.features.formulas.presets import PRESETS
from quantsel.features.formulas.templates import MAX_FORMULAS
from quantsel.features.from_ta import ALIASES, TA_COLUMNS, ta_indicators
from quantsel.features.from_talib import talib_indicators
from quantsel.features.indicator import FeatureChoice, Indicator
from quantsel.features.own import own_indicators

Preset = Literal[
    "default", "small", "ta", "candles", "calendar", "alpha158", "factors", "stocks", "all", "none"
]
Windows = Sequence[int] | Mapping[str, Sequence[int]] | None

_DEFAULT = """
    sma:5,10,20,50,100,200 ema_cross:5,10,20 linearreg_slope:10,20,50 adx:7,14,28 aroonosc:14,50
    er:10,20,50 cti:20,50 macd macd_hist vortex_diff:14,28 trix:15
    return:1,2,3,5,10,20,60,120 return_lag:1,2,3,4 rsi:2,7,14,28 stochf:7,14,28 cci:14,50
    percentb:10,20,50 ultosc gap body ibs drawdown:20,60
    volatility:5,10,20,60 natr:7,14,28 parkinson:5,20,60 garman_klass:10 yang_zhang:20 range
    downside:20,60 volatility_ratio:5,20 bbw:20 skew:60
    rvol:5,20,60 obv:10,20,50 cmf:10,20 mfi:14,28 efi:13 pvo"""
_SMALL = """
    sma:20,100 macd_hist adx:14 er:20 return:1,5,20,60 rsi:14 percentb:20 ibs
    volatility:5,20,60 natr:14 volatility_ratio:5 rvol:20 obv:20 cmf:20"""

RANK_OF = "Rank among the members of: "


@cache
def indicators() -> dict[str, Indicator]:
    return {one.name: one for one in (*own_indicators(), *talib_indicators(), *ta_indicators())}


def catalogue() -> pd.DataFrame:
    """Every built-in feature: its family, inputs, usual window, library, presets and meaning.

    Returns
    -------
    DataFrame
        A row for each name that `names` takes.

    Examples
    --------
    >>> catalogue().loc["rsi", "source"]
    'TA-Lib'
    """
    members = {
        preset: {choice.indicator.name for choice in _preset(preset)}
        for preset in get_args(Preset)
        if preset != "all"
    }
    rows = {
        name: {
            "family": one.family,
            "needs": ", ".join(one.needs),
            "windows": str(one.window or ""),
            "source": one.source,
            "presets": ", ".join(preset for preset, names in members.items() if name in names),
            "description": one.describe("n"),
        }
        for name, one in indicators().items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    return table.sort_values(["family", "name"])


def describe(column: object) -> str:
    """What a built-in column means, in words.

    Returns
    -------
    str
        Empty for any other name.

    Examples
    --------
    >>> describe("natr_14")
    'Average true range as a percentage of the close over 14 bars'
    """
    name = str(column)
    if name.endswith("_rank"):
        return RANK_OF + (describe(name[:-5]) or name[:-5])
    stem, window = _split_window(name.removesuffix("_raw"))
    one, scale_free = indicators().get(stem), not name.endswith("_raw")
    if one is None or one.column(one.window and (window or 1), scale_free) != name:
        return _formula_descriptions().get(name, "")
    return one.describe(window, scale_free)


@cache
def _formula_descriptions() -> dict[str, str]:
    templates = [one for preset in PRESETS.values() for one in preset]
    return {name: words for one in templates for name, _, words in one.expand()}


def choose(presets: Iterable[str], names: Iterable[str], windows: Windows) -> list[FeatureChoice]:
    """The indicators and windows that these settings ask for, presets first."""
    picks = [(choice, False) for preset in presets for choice in _preset(preset)]
    picks += [pick for name in names for pick in _named(name)]
    grids = _grids(windows, [choice.indicator for choice, _ in picks])
    if sum(len(grids.get(choice.indicator.name, ())) for choice, _ in picks) > MAX_FORMULAS:
        raise ConfigError(f"the windows make more than {MAX_FORMULAS:,} features")
    return [
        choice._replace(window=window)
        for choice, pinned in picks
        for window in ([] if pinned else grids.get(choice.indicator.name)) or [choice.window]
    ]


def check_windows(windows: Any) -> list[int]:
    values = list(windows) if isinstance(windows, Iterable) else [windows]
    if not values or not all(isinstance(w, Integral) and 0 < int(w) <= MAX_WINDOW for w in values):
        raise ConfigError(f"windows must be whole numbers from 1 to {MAX_WINDOW}, not {windows!r}")
    return [int(window) for window in values]


def _grids(windows: Windows, chosen: list[Indicator]) -> dict[str, list[int]]:
    adjustable = {one.name for one in chosen if one.window}
    if not isinstance(windows, Mapping):
        return {} if windows is None else dict.fromkeys(adjustable, check_windows(windows))
    grids: dict[str, list[int]] = {}
    for name, grid in windows.items():
        if not (matches := adjustable & {choice.indicator.name for choice, _ in _named(name)}):
            raise ConfigError(f"windows has {name!r}, which is not chosen or takes no window")
        grids |= dict.fromkeys(matches, check_windows(grid))
    return grids


def _split_window(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.+)_([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, 0)


def _named(name: str) -> list[tuple[FeatureChoice, bool]]:
    """What a name stands for, and whether the name itself fixes the window."""
    known = indicators()
    stem, window = _split_window(str(name).lower())
    stem, usual = _split_window(ALIASES.get(stem, stem))
    found = [known[stem]] if stem in known else [one for one in known.values() if one.group == stem]
    if not found or not stem:
        raise ConfigError(unknown("feature", name, [*known, *ALIASES]))
    if pinned := _split_window(str(name))[0] != name:
        check_windows(window)
        if not all(one.window for one in found):
            raise ConfigError(f"feature {name!r}: {stem} takes no window")
    return [(FeatureChoice(one, window or usual or one.window, True), pinned) for one in found]


def _preset(preset: str) -> list[FeatureChoice]:
    known = indicators()
    match preset:
        case "default" | "small":
            items = _SMALL if preset == "small" else _DEFAULT
            grids = (item.partition(":") for item in items.split())
            return [
                FeatureChoice(known[name], int(w or 0))
                for name, _, ws in grids
                for w in ws.split(",")
            ]
        case "ta":
            return [
                choice._replace(named=False) for name in TA_COLUMNS for choice, _ in _named(name)
            ]
        case "candles" | "calendar":
            family = preset.removesuffix("s")
            return [FeatureChoice(one, 0) for one in known.values() if one.family == family]
        case "all":
            return _preset("default") + [FeatureChoice(one, one.window) for one in known.values()]
        case _ if preset in ["none", *PRESETS]:  # The others are sets of formulas.
            return []
    raise ConfigError(unknown("preset", preset, get_args(Preset)))
