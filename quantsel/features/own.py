"""Returns, volatility estimators, calendar fields and other lines that neither library has."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from quantsel.features.from_talib import call
from quantsel.features.indicator import (
    GROWTH,
    HL,
    HLC,
    LEVEL,
    OHLC,
    C,
    Indicator,
    SymbolBars,
    lag,
    mean,
    rolling,
)

_RETURN = "log(close / delay(close, 1))"
_VOLATILITY = f"sqrt(sum({_RETURN} ^ 2, {{w}}) / ({{w}}))"
_GARMAN_KLASS = "log(high / low) ^ 2 / 2 - (2 * log(2) - 1) * log(close / open) ^ 2"
_CALENDAR = {
    "minute": ("minute", "Minute of the hour"),
    "hour": ("hour", "Hour of the day"),
    "day_of_week": ("day_of_week", "Day of the week (Monday is 0)"),
    "day_of_month": ("day", "Day of the month"),
    "month": ("month", "Month of the year"),
    "quarter": ("quarter", "Quarter of the year"),
}


def _yang_zhang(bars: SymbolBars, window: int) -> np.ndarray:
    overnight = rolling(np.log(bars.open / lag(bars.close)), window).var().to_numpy()
    session = rolling(np.log(bars.close / bars.open), window).var().to_numpy()
    prices = bars.open, bars.high, bars.low, bars.close
    inside = call("ROGERSSATCHELL", *prices, timeperiod=window, annualization=1.0) ** 2
    weight = 0.34 * (window - 1) / (2.34 * window - 0.34)
    return np.sqrt(overnight + weight * session + (1 - weight) * inside)


def _ema_cross(bars: SymbolBars, window: int) -> np.ndarray:
    return call("PPO", bars.close, fastperiod=window, slowperiod=4 * window, matype=1) / 100


def _vortex_diff(bars: SymbolBars, window: int) -> np.ndarray:
    return np.subtract(*call("VORTEX", bars.high, bars.low, bars.close, timeperiod=window))


def _cloud(line: int, bars: SymbolBars, _: int) -> np.ndarray:
    return lag(call("ICHIMOKU", bars.high, bars.low)[line], 26)


def _psar(side: int, bars: SymbolBars, _: int) -> np.ndarray:
    stop = call("SAREXT", bars.high, bars.low) * side  # Its sign is the side of the trend.
    return np.where(stop > 0, stop, np.nan)


def _psar_turns(side: int, bars: SymbolBars, _: int) -> np.ndarray:
    trend = np.heaviside(call("SAREXT", bars.high, bars.low) * side, 0)
    return np.maximum(trend - lag(trend), 0)


def _calendar_field(field: str, bars: SymbolBars, _: int) -> np.ndarray:
    return getattr(bars.times, field).to_numpy(float)


_INDICATORS = (
    Indicator("return", "momentum", C, "Return over the last {w} bars",
        "close / delay(close, {w}) - 1", 1),
    Indicator("log_return", "momentum", C, "Log return over the last {w} bars",
        "log(close / delay(close, {w}))", 1),
    Indicator("return_lag", "momentum", C, "The one-bar return of {w} bars ago",
        "delay(close / delay(close, 1) - 1, {w})", 1),
    Indicator("cumulative_return", "momentum", C, "Value of one unit held from the first bar",
        lambda b, _: b.close / b.close[0], 20, GROWTH),
    Indicator("gap", "momentum", ("open", "close"), "Return from the previous close to the open",
        "open / delay(close, 1) - 1"),
    Indicator("body", "momentum", ("open", "close"), "Return from the bar's open to its close",
        "close / open - 1"),
    Indicator("drawdown", "momentum", C, "Fall from the highest close of the last {w} bars",
        "close / ts_max(close, {w}) - 1", 60),
    Indicator("kst_diff", "momentum", C, "Know Sure Thing less its signal line",
        lambda b, _: np.subtract(*call("KST", b.close)), group="kst"),
    Indicator("stochrsi_slow", "momentum", C, "Stochastic RSI over {w} bars, smoothed twice",
        lambda b, w: mean(call("STOCHRSI", b.close, timeperiod=w, fastk_period=14)[1], 3), 14),
    Indicator("ema_cross", "trend", C,
        "Exponential average of {w} bars relative to one four times as long", _ema_cross, 10),
    Indicator("vortex_diff", "trend", HLC, "Upward less downward movement over {w} bars (vortex)",
        _vortex_diff, 14, group="vortex"),
    Indicator("cloud_a", "trend", HL, "Ichimoku span A from 26 bars ago",
        partial(_cloud, 2), units=LEVEL),
    Indicator("cloud_b", "trend", HL, "Ichimoku span B from 26 bars ago",
        partial(_cloud, 3), units=LEVEL),
    Indicator("psar_up", "trend", HL, "Parabolic stop while the trend is up",
        partial(_psar, 1), units=LEVEL, group="psar"),
    Indicator("psar_down", "trend", HL, "Parabolic stop while the trend is down",
        partial(_psar, -1), units=LEVEL, group="psar"),
    Indicator("psar_up_indicator", "trend", HL, "Whether the parabolic stop has just turned up",
        partial(_psar_turns, 1), group="psar"),
    Indicator("psar_down_indicator", "trend", HL, "Whether the parabolic stop has just turned down",
        partial(_psar_turns, -1), group="psar"),
    Indicator("volatility", "volatility", C, "Volatility of close-to-close returns over {w} bars",
        _VOLATILITY, 20),
    Indicator("downside", "volatility", C, "Volatility of the falls alone over {w} bars",
        f"sqrt(sum(min({_RETURN}, 0) ^ 2, {{w}}) / {{w}})", 20),
    Indicator("volatility_ratio", "volatility", C,
        "Volatility over {w} bars relative to that over four times as many",
        f"{_VOLATILITY} / {_VOLATILITY.format(w='4 * {w}')}", 5),
    Indicator("skew", "volatility", C, "Skewness of returns over {w} bars",
        f"skew({_RETURN}, {{w}})", 60),
    Indicator("range", "volatility", HL, "The bar's high relative to its low",
        "high / low - 1"),
    Indicator("parkinson", "volatility", HL,
        "Volatility from highs and lows over {w} bars (Parkinson)",
        "sqrt(sum(log(high / low) ^ 2, {w}) / (4 * log(2) * {w}))", 20),
    Indicator("garman_klass", "volatility", OHLC,
        "Volatility from ranges and bodies over {w} bars (Garman-Klass)",
        f"sqrt(max(sum({_GARMAN_KLASS}, {{w}}) / {{w}}, 0))", 20),
    Indicator("yang_zhang", "volatility", OHLC,
        "Volatility from gaps, ranges and bodies over {w} bars (Yang-Zhang)", _yang_zhang, 20),
)  # fmt: skip


def own_indicators() -> Iterator[Indicator]:
    yield from _INDICATORS
    for name, (field, words) in _CALENDAR.items():
        yield Indicator(name, "calendar", (), words, partial(_calendar_field, field))
