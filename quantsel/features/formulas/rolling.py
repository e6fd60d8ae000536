"""Operators over each symbol's last `window` bars. A window with a missing value gives NaN.

Most join the results of two shorter windows. That takes about log2(window) passes, which the
windows of a family share. And with no running total, no rounding error carries from bar to bar.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from quantsel.features.formulas.graph import Node, Value, finite, node

_SHORT_WINDOW = 120  # Beyond it, pandas' skip list beats a look at every bar of the window.
Builder = TypeVar("Builder", bound=Callable[..., Any])


def _remembered(build: Builder) -> Builder:
    """Both halves of a window recur, so without this the calls would double at each split."""
    built: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()

    @wraps(build)
    def remembering(*key: Any) -> Node:
        if key[-1] == 1:  # Its result may be its own argument, which the key would keep alive.
            return build(*key)
        return built.get(key) or built.setdefault(key, build(*key))

    return cast(Builder, remembering)


def _split(window: int) -> tuple[int, int]:
    """The lengths of a window's newer and older part. Multiples of 5 stay so, to be shared."""
    unit = 5 if window % 5 == 0 and window > 5 else 1
    newer = unit if window // unit % 2 else window // 2
    return newer, window - newer


def _join(ufunc: np.ufunc, newer: np.ndarray, older: np.ndarray, lag: int) -> np.ndarray:
    result = np.empty_like(newer)
    result[:lag] = np.nan
    ufunc(newer[lag:], older[:-lag], out=result[lag:])
    return result


def _shift(values: np.ndarray, lag: int) -> np.ndarray:
    result = np.empty_like(values)
    result[:lag], result[lag:] = np.nan, values[:-lag]
    return result


def delay(x: Node, lag: int) -> Node:
    return node(_shift, x, lag) if lag else x


def delta(x: Node, window: int) -> Node:
    return x - delay(x, window)


@_remembered
def reduce(ufunc: np.ufunc, x: Node, window: int) -> Node:
    """The sum, product, maximum or minimum."""
    if window == 1:
        return x
    newer, older = _split(window)
    return node(_join, ufunc, reduce(ufunc, x, newer), reduce(ufunc, x, older), newer)


def mean(x: Node, window: int) -> Node:
    # Held within the window's range, the mean of equal values is exactly that value.
    low, high = reduce(np.minimum, x, window), reduce(np.maximum, x, window)
    return node(_bounded_mean, reduce(np.add, x, window), low, high, window)


def _bounded_mean(total: np.ndarray, low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
    result = total / count
    return np.minimum(np.maximum(result, low, out=result), high, out=result)


def count(x: Node, window: int) -> Node:
    return reduce(np.add, node(_present, x), window)


def _present(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values).astype(float)


@_remembered
def _centre(x: Node, window: int) -> Node:
    """The mean, by steps between the parts' means, which are exactly zero on equal values."""
    if window == 1:
        return x
    newer, older = _split(window)
    return _centre(x, newer) - _step(x, window) * (older / window)


def _step(x: Node, window: int) -> Node:
    newer, older = _split(window)
    return node(_join, np.subtract, _centre(x, newer), _centre(x, older), newer)


@_remembered
def _comoment(x: Node, y: Node | None, window: int) -> Node:
    """The sum of products of deviations, by Chan's pairwise update. None is the bar's number."""
    if window == 1:
        return x * 0.0
    newer, older = _split(window)
    step: Value = window / 2 if y is None else _step(y, window)
    between = _step(x, window) * step * (newer * older / window)
    if window == 2:
        return between
    return node(_join, np.add, _comoment(x, y, newer), _comoment(x, y, older), newer) + between


def covariance(x: Node, y: Node, window: int) -> Node:
    return _comoment(x, y, window) / (window - 1)


def variance(x: Node, window: int) -> Node:
    return covariance(x, x, window)


def deviation(x: Node, window: int) -> Node:
    return node(np.sqrt, variance(x, window))


def correlation(x: Node, y: Node, window: int) -> Node:
    spread = node(np.sqrt, _comoment(x, x, window) * _comoment(y, y, window))
    return node(np.clip, _comoment(x, y, window) / spread, -1.0, 1.0)


def slope(x: Node, window: int) -> Node:
    return _comoment(x, None, window) / (window * (window**2 - 1) / 12)


def r_squared(x: Node, window: int) -> Node:
    return slope(x, window) * _comoment(x, None, window) / _comoment(x, x, window)


def residual(x: Node, window: int) -> Node:
    return x - _centre(x, window) - slope(x, window) * ((window - 1) / 2)


def weighted_mean(x: Node, window: int) -> Node:
    """Weights rise from 1 on the oldest bar to `window` on the newest."""
    return _centre(x, window) + _comoment(x, None, window) / (window * (window + 1) / 2)


@_remembered
def place_of(extreme: np.ufunc, x: Node, window: int) -> Node:
    """Where the maximum or minimum first came, counting the window's oldest bar as 1."""
    if window == 1:
        return x * 0.0 + 1.0
    newer, older = _split(window)
    gain = reduce(extreme, x, window) - delay(reduce(extreme, x, older), newer)
    early, late = delay(place_of(extreme, x, older), newer), place_of(extreme, x, newer) + older
    return node(_late_if_gained, gain, early, late)


def _late_if_gained(gain: np.ndarray, early: np.ndarray, late: np.ndarray) -> np.ndarray:
    return early + (gain != 0) * (late - early)  # Unlike np.where, it has no branch to mispredict.


def rank(x: Node, window: int) -> Node:
    if window > _SHORT_WINDOW:
        return by_pandas("rank", x, window) / window
    return node(_rank, x, window) + reduce(np.maximum, x, window) * 0.0  # NaN if the window has one


def _rank(values: np.ndarray, window: int) -> np.ndarray:
    lead = np.zeros(values.shape, np.int8)  # earlier values below this one, less those above it
    for lag in range(1, window):
        lead[lag:] += (values[lag:] > values[:-lag]).view(np.int8)
        lead[lag:] -= (values[lag:] < values[:-lag]).view(np.int8)
    return (lead + (window + 1.0)) / (2 * window)


def quantile(x: Node, window: int, share: float = 0.5) -> Node:
    if window > _SHORT_WINDOW:
        return by_pandas("quantile", x, window, share)
    from quantsel.features.formulas.kernels import rolling_quantile

    return node(rolling_quantile, x, window, float(share))


def mean_deviation(x: Node, window: int) -> Node:
    return node(_mean_deviation, x, mean(x, window), window)


def _mean_deviation(values: np.ndarray, means: np.ndarray, window: int) -> np.ndarray:
    total = np.abs(values - means)
    for lag in range(1, min(window, len(values))):
        total[lag:] += np.abs(values[:-lag] - means[lag:])
    return total / window


def by_pandas(method: str, x: Node, window: int, *options: float) -> Node:
    return node(_pandas_rolling, x, window, method, *options)


def _pandas_rolling(values: np.ndarray, window: int, method: str, *options: float) -> np.ndarray:
    return finite(_array(getattr(pd.DataFrame(values).rolling(window), method)(*options)))


def exponential_mean(values: np.ndarray, span: int) -> np.ndarray:
    return _array(pd.DataFrame(values).ewm(span=span, min_periods=span).mean())


def carry_forward(values: np.ndarray, limit: int) -> np.ndarray:
    return _array(pd.DataFrame(values).ffill(limit=limit))


def _array(table: pd.DataFrame) -> np.ndarray:
    return np.array(table, order="C")
