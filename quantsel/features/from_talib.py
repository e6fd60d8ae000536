"""The indicators that TA-Lib computes. Inputs, outputs and names come from its own metadata."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from quantsel.features.indicator import (
    DRIFT,
    FLOW,
    FREE,
    GROWTH,
    LEVEL,
    PRICE,
    Indicator,
    SymbolBars,
    Units,
    per_volume,
)

# Listed by hand, so that a function new to TA-Lib is offered only once its units are tested.
_BY_UNITS = {
    FREE: """ADX ADXR AROON AROONOSC BBW BETA BOP CCI CG CHOP CHOPTR CMF CMO CMOU COPPOCK CORREL
        CRSI CTI CVI DOSC DX ER FISHER FOSC FRACTAL HT_DCPERIOD HT_DCPHASE HT_SINE HT_TRENDMODE IBS
        IMI KDJ KST KURTOSIS MASSI MFI MINUS_DI NATR PERCENTB PERCENTRANK PLUS_DI PPO PSO PVO ROC
        ROCP ROCR ROCR100 ROGERSSATCHELL RSI RVI RVIR RVOL SMI STC STOCH STOCHF STOCHRSI TRIX TSI
        ULTOSC VHF VORTEX WAVETREND WILLR""",
    LEVEL: """ACCBANDS ALMA AVGPRICE BBANDS CKSP DEMA DONCHIAN EMA FRAMA HA HMA HT_TRENDLINE
        ICHIMOKU KAMA KC LINEARREG LINEARREG_INTERCEPT MAMA MCGD MEDIAN MEDPRICE MIDPOINT MIDPRICE
        PERCENTILE RMA SAR SMA SUPERTREND SWAK_BUTTER SWAK_GAUSS T3 TEMA TRIMA TSF TYPPRICE VIDYA
        VWMA WCLPRICE WMA ZIGZAG ZLEMA""",
    PRICE: """AC ADR AO APO ATR AVGDEV DPO ERI HT_PHASOR LINEARREG_SLOPE MACD MINUS_DM MOM PLUS_DM
        QSTICK SI SQZMOM STDDEV SWAK_2PHP SWAK_BP SWAK_HP TRANGE""",
    Units(", as a share of the squared close", price=2): "VAR",
    FLOW: "AD OBV PVT",
    DRIFT: "ASI WAD",
    GROWTH: "NVI PVI",
    per_volume(0, 1): "ADOSC KVO",
    per_volume(1, 1): "EFI",
    per_volume(2, -1): "EMV",
    per_volume(1, -1): "MARKETFI",
}
_FAMILIES = {
    "Cycle Indicators": "cycle",
    "Momentum Indicators": "momentum",
    "Overlap Studies": "trend",
    "Pattern Recognition": "candle",
    "Price Transform": "trend",
    "Statistic Functions": "statistic",
    "Volatility Indicators": "volatility",
    "Volume Indicators": "volume",
}
_DIRECTIONAL = {"ADX", "ADXR", "DX", "MINUS_DI", "MINUS_DM", "PLUS_DI", "PLUS_DM"}
_REFILED = {
    **dict.fromkeys(_DIRECTIONAL, "trend"),
    **dict.fromkeys(["AROON", "AROONOSC", "CTI", "ER", "LINEARREG_SLOPE", "MACD"], "trend"),
    **dict.fromkeys(["TRIX", "VORTEX"], "trend"),
    **dict.fromkeys(["MFI", "VWMA"], "volume"),
    "PERCENTB": "momentum",
}
# Short names for the outputs where TA-Lib's are long. "" is the main line; None is left out.
_OUTPUTS: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(["ACCBANDS", "BBANDS", "DONCHIAN", "KC"], ("upper", "middle", "lower")),
    **dict.fromkeys(["KST", "KVO", "SMI", "WAVETREND"], ("", "signal")),
    **dict.fromkeys(["STOCH", "STOCHF", "STOCHRSI"], ("", "signal")),
    "AROON": ("down", "up"),
    "HA": ("open", "high", "low", "close"),
    "ICHIMOKU": ("conversion", "base", "a", "b"),
    "MACD": ("", "signal", "hist"),
    "VORTEX": ("plus", "minus"),
    "ZIGZAG": ("", "trend", None),
}
_FIXED: dict[str, dict[str, Any]] = {
    "ROGERSSATCHELL": {"annualization": 1.0},
    "STOCHRSI": {"fastk_period": 14},
}
_WORDS = {
    "ADX": "Strength of the trend, up or down (average directional index)",
    "AROONOSC": "How much more recent the highest high is than the lowest low (Aroon oscillator)",
    "BBW": "Width of the Bollinger bands relative to their middle",
    "CMF": "Volume weighted by where each bar closed in its range (Chaikin money flow)",
    "CTI": "Correlation of the close with time",
    "ER": "Net move as a share of the distance travelled (efficiency ratio)",
    "IBS": "Where the close lies between the bar's low and high",
    "MFI": "Share of money traded on rising bars (money flow index)",
    "NATR": "Average true range as a percentage of the close",
    "PERCENTB": "Where the close lies between the Bollinger bands",
    "ROC": "Percentage change of the close",
    "ROCP": "Fractional change of the close",
    "ROCR": "Ratio of the close to an earlier one",
    "ROCR100": "Ratio of the close to an earlier one, times 100",
    "RSI": "Balance of gains and losses (relative strength index)",
    "RVOL": "Volume relative to its average",
    "STOCHF": "Where the close lies in the recent range (fast stochastic)",
    "TRIX": "Growth of a triple-smoothed average (TRIX)",
}


def talib_indicators() -> Iterator[Indicator]:
    import talib

    for units, functions in _BY_UNITS.items():
        for function in functions.split():
            yield from _outputs_of(function, units)
    for function in talib.get_function_groups()["Pattern Recognition"]:
        yield from _outputs_of(function, FREE)


def call(function: str, *inputs: np.ndarray, **parameters: Any) -> Any:
    """Run a TA-Lib function on arrays."""
    import talib

    return getattr(talib, function)(*inputs, **parameters)


def _metadata(function: str, **parameters: Any) -> Any:
    from talib import abstract

    return abstract.Function(function, **parameters)  # type: ignore[attr-defined]


def _outputs_of(function: str, units: Units) -> Iterator[Indicator]:
    info = _metadata(function).info
    inputs = tuple(map(str, np.hstack(list(info["input_names"].values()))))
    knob = next((key for key in ("timeperiod", "fastk_period") if key in info["parameters"]), "")
    window = 20 if units.cumulative else info["parameters"].get(knob, 0)
    family, group = _REFILED.get(function, _FAMILIES[info["group"]]), function.lower()
    outputs = _OUTPUTS.get(function, info["output_names"])
    for position, output in enumerate(outputs):
        if output is None:
            continue
        suffix = "" if len(outputs) == 1 or output == group else output
        words = _WORDS.get(function, info["display_name"])
        words += " candlestick pattern" * (family == "candle")
        words += " over {w} bars" * bool(knob) + f", {suffix} line" * bool(suffix)
        yield Indicator(
            f"{group}_{suffix}".rstrip("_"),
            family,
            inputs,
            words,
            partial(_compute, function, inputs, knob, position),
            window,
            FREE if suffix in ("trend", "squeeze") else units,
            "TA-Lib",
            group,
        )


def _compute(
    function: str, inputs: tuple[str, ...], knob: str, position: int, bars: SymbolBars, window: int
) -> np.ndarray:
    arrays = [getattr(bars, name) for name in inputs]
    if function in _DIRECTIONAL:
        arrays[1] = _lows_with_exact_ties(bars.high, bars.low)
    parameters = _FIXED.get(function, {}) | ({knob: window} if knob else {})
    result = call(function, *arrays, **parameters)
    values = result[position] if isinstance(result, tuple) else result
    if values.dtype.kind == "i":  # Integer outputs warm up with zeros.
        values = values.astype(float)
        values[: _metadata(function, **parameters).lookback] = np.nan
    return values


def _lows_with_exact_ties(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Make equal up and down moves equal in floating point too.

    Wilder counts neither move when they tie, which quoted prices often do. Rounding error would
    pick a winner instead, and another one after a change of currency.
    """
    up, low = np.diff(high), low.copy()
    for bar in np.flatnonzero((up > 0) & (np.abs(up + np.diff(low)) <= 1e-12 * high[1:])):
        low[bar + 1] = low[bar] - up[bar]  # Exact, as neither term has finer digits than the low.
    return low
