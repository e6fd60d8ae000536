"""The functions that a formula may call, under their names in each notation."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from quantsel.features.formulas import across, rolling
from quantsel.features.formulas.graph import Node, divide, finite, node, pointwise


class Operator(NamedTuple):
    """`takes` has a letter for each argument, and `build` makes the graph from them.

    x: a series or a number. s: a series. g: groups, which may be text. w: a window of 1 or more.
    l: a lag of 0 or more. p: a share from 0 to 1. n: a positive number.
    """

    takes: str
    build: Callable[..., Any]


def _test(ufunc: np.ufunc, left: Any, right: Any) -> np.ndarray:
    """1 or 0, and NaN where either side is, so that warm-up does not pass for a no."""
    return ufunc(left, right) + (left * 0 + right * 0)


def _where(condition: Any, yes: Any, no: Any) -> np.ndarray:
    return np.where(condition != 0, yes, no) + condition * 0


def _power(base: Any, exponent: Any) -> np.ndarray:
    if np.ndim(exponent) == 0 and exponent:
        return finite(base**exponent)  # The operator has quick paths for squares and roots.
    return finite(np.power(base, exponent)) + (base * 0 + exponent * 0)  # NaN ** 0 would be 1


_POINTWISE: dict[tuple[str, str], Callable[..., Any]] = {
    ("add +", "xx"): np.add,
    ("sub -", "xx"): np.subtract,
    ("mul *", "xx"): np.multiply,
    ("div /", "xx"): divide,
    ("power ^ **", "xx"): _power,
    ("signedpower signed_power", "xx"): lambda x, a: np.sign(x) * _power(np.abs(x), a),
    ("greater maximum max", "xx"): np.maximum,
    ("less minimum min", "xx"): np.minimum,
    ("gt >", "xx"): partial(_test, np.greater),
    ("ge >=", "xx"): partial(_test, np.greater_equal),
    ("lt <", "xx"): partial(_test, np.less),
    ("le <=", "xx"): partial(_test, np.less_equal),
    ("eq ==", "xx"): partial(_test, np.equal),
    ("ne !=", "xx"): partial(_test, np.not_equal),
    ("and & &&", "xx"): partial(_test, np.logical_and),
    ("or | ||", "xx"): partial(_test, np.logical_or),
    ("not ! ~", "x"): lambda x: _test(np.equal, x, 0.0),
    ("if where ?", "xxx"): _where,
    ("fillna", "xx"): lambda x, other: np.where(np.isnan(x), other, x),
    ("clip", "xxx"): np.clip,
    ("-", "x"): np.negative,
    ("+", "x"): np.positive,
    ("abs", "x"): np.abs,
    ("sign", "x"): np.sign,
    ("sqrt", "x"): np.sqrt,
    ("log", "x"): lambda x: finite(np.log(x)),
    ("exp", "x"): lambda x: finite(np.exp(x)),
}
_ROLLING: dict[tuple[str, str], Callable[..., Any]] = {
    ("delay ts_delay", "sl"): rolling.delay,
    ("ref", "sw"): rolling.delay,  # qlib's Ref(x, 0) is the first value ever, so 0 is refused
    ("delta ts_delta", "sw"): rolling.delta,
    ("sum ts_sum", "sw"): partial(rolling.reduce, np.add),
    ("product ts_product", "sw"): partial(rolling.reduce, np.multiply),
    ("ts_max", "sw"): partial(rolling.reduce, np.maximum),
    ("ts_min", "sw"): partial(rolling.reduce, np.minimum),
    ("ts_argmax idxmax", "sw"): partial(rolling.place_of, np.maximum),
    ("ts_argmin idxmin", "sw"): partial(rolling.place_of, np.minimum),
    ("mean ts_mean sma", "sw"): rolling.mean,
    ("decay_linear ts_decay_linear wma", "sw"): rolling.weighted_mean,
    ("ema", "sw"): partial(node, rolling.exponential_mean),
    ("std stddev ts_std ts_std_dev", "sw"): rolling.deviation,
    ("var", "sw"): rolling.variance,
    ("mad", "sw"): rolling.mean_deviation,
    ("skew", "sw"): partial(rolling.by_pandas, "skew"),
    ("kurt", "sw"): partial(rolling.by_pandas, "kurt"),
    ("ts_zscore", "sw"): lambda x, w: (x - rolling.mean(x, w)) / rolling.deviation(x, w),
    ("ts_rank rank", "sw"): rolling.rank,
    ("median med", "sw"): rolling.quantile,
    ("quantile", "swp"): rolling.quantile,
    ("correlation corr ts_corr", "ssw"): rolling.correlation,
    ("covariance cov ts_covariance", "ssw"): rolling.covariance,
    ("slope", "sw"): rolling.slope,
    ("rsquare", "sw"): rolling.r_squared,
    ("resi", "sw"): rolling.residual,
    ("count", "sw"): rolling.count,
    ("ffill ts_backfill", "sw"): partial(node, rolling.carry_forward),
}
_ACROSS: dict[tuple[str, str], Callable[..., Any]] = {
    ("rank cs_rank", "s"): across.rank,
    ("zscore cs_zscore", "s"): across.zscore,
    ("demean", "s"): across.demean,
    ("market cs_mean", "s"): across.market,
    ("winsorize winsorise", "s"): across.winsorize,
    ("winsorize winsorise", "sn"): across.winsorize,
    ("scale", "s"): across.scale,
    ("scale", "sn"): across.scale,
    ("neutralize neutralise", "ss"): across.regression_residual,
    ("indneutralize group_neutralize", "sg"): across.group_demean,
    ("group_mean", "sg"): across.group_mean,
    ("group_rank", "sg"): across.group_rank,
}


def step_across(function: Callable[..., Any], *arguments: Any) -> Node:
    return node(function, *arguments, kind="across")


def _operators() -> dict[str, dict[int, Operator]]:
    builders: dict[tuple[str, str], Callable[..., Any]] = dict(_ROLLING)
    builders |= {key: partial(pointwise, function) for key, function in _POINTWISE.items()}
    builders |= {key: partial(step_across, function) for key, function in _ACROSS.items()}
    table: dict[str, dict[int, Operator]] = {}
    for (names, takes), build in builders.items():
        for name in names.split():
            table.setdefault(name, {})[len(takes)] = Operator(takes, build)
    return table


OPERATORS = _operators()  # by lower-case name, then by the number of arguments
