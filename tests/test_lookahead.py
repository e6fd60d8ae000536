import numpy as np
import pandas as pd
import pytest

from quantsel.errors import LookAheadError
from quantsel.lookahead import find_leaks, refuse_leaks
from tests.markets import ragged_panel, random_bars


def with_gaps(close, rows):
    return close.mask(np.isin(np.arange(len(close)), rows))


LEAKY = {
    "next bar": (lambda c: c.shift(-1), 0),
    "next bar, NaN dropped": (lambda c: c.shift(-1).dropna(), 0),
    "whole-series z-score": (lambda c: (c - c.mean()) / c.std(), 0),
    "whole-series rank": (lambda c: c.rank(pct=True), 0),
    "centred mean": (lambda c: c.rolling(11, center=True).mean(), 5),
    "back-filled warm-up": (lambda c: c.rolling(3).mean().bfill(), 0),
    "one back-filled gap": (lambda c: with_gaps(c, [1234]).bfill(), 1234),
    "a gap back-filled among true ties": (lambda c: with_gaps(c.round(2), [1500]).bfill(), 1500),
    "returns over a back-filled gap": (lambda c: with_gaps(c, [777]).bfill().pct_change(), 777),
    "one interpolated gap": (lambda c: with_gaps(c, [987]).interpolate(), 987),
    "the week's last close": (lambda c: c.groupby(c.index.to_period("W")).transform("last"), 0),
    "np.roll": (lambda c: pd.Series(np.roll(c, 1), c.index), 0),
    "tiny units": (lambda c: c.shift(-1).ffill().fillna(1) * 1e-15, 0),
}
HONEST = [
    lambda c: c.pct_change(),
    lambda c: c.rolling(50).skew(),
    lambda c: (c - c.expanding().mean()) / c.expanding().std(),
    lambda c: c.ewm(span=30).std().astype("float32"),
    lambda c: with_gaps(c, [5, 900]).ffill(),
    lambda c: c > c.rolling(20).max().shift(),
    lambda c: c.rolling(20).mean().dropna(),
    lambda c: c / c.iloc[0] * np.inf,
    lambda c: pd.get_dummies(c.index.to_series().dt.month),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LEAKY)
def test_leaks_are_found_at_their_first_row(name, seed):
    prices, (function, row) = random_bars(2000, seed=seed), LEAKY[name]
    (leak,) = find_leaks(lambda p: function(p["close"]), prices)
    assert leak.first_bad_row == prices.index[row]
    assert leak.repeatable


@pytest.mark.parametrize("function", HONEST)
def test_honest_functions_pass(function):
    assert find_leaks(lambda p: function(p["close"]), random_bars(2000)) == []


def test_a_rare_mark_made_in_hindsight_is_found():
    prices = random_bars(3000)
    assert find_leaks(lambda p: p["close"].pct_change().shift(-1) > 0.03, prices)


def test_a_back_filled_input_is_found_under_other_arithmetic():
    prices = random_bars(3000)
    prices.iloc[1717, 4] = np.nan
    (leak,) = find_leaks(lambda p: p["volume"].bfill().rolling(5).mean() * p["close"], prices)
    assert leak.first_bad_row == prices.index[1717]


def test_only_the_changing_columns_are_named():
    def table(p):
        return pd.DataFrame(
            {"a": p["close"], "b": p["low"].shift(-2), "c": p["low"] / p["low"].max()}
        )

    assert [leak.column for leak in find_leaks(table, random_bars())] == ["b", "c"]
    with pytest.raises(LookAheadError, match=r"mine looks ahead in 'b' \(so do 'c'\).*2015-01-01"):
        refuse_leaks(table, random_bars(), "mine")


def test_panels_long_or_wide():
    prices = ragged_panel()
    assert not find_leaks(lambda p: p["close"].groupby("time").rank(), prices)
    assert not find_leaks(lambda p: p["close"].unstack().fillna(0), prices)
    assert find_leaks(lambda p: p["close"].groupby("symbol").shift(-1), prices)
    assert [leak.column for leak in find_leaks(lambda p: p["close"].unstack().bfill(), prices)] == [
        "S1",
        "S3",
    ]


def test_refusing_a_short_history_is_allowed_but_refusing_every_cut_is_not():
    prices = random_bars(200)
    assert not find_leaks(lambda p: p["close"] + 0 * p["close"].iloc[30], prices)
    with pytest.raises(IndexError):
        find_leaks(lambda p: p["close"] / p["close"].iloc[199], prices)


def test_unseeded_randomness_is_not_called_look_ahead():
    rng = np.random.default_rng(0)
    with pytest.raises(LookAheadError, match=r"cannot be audited.*seed"):
        refuse_leaks(lambda p: p["close"] * rng.random(len(p)), random_bars(), "mine")


def test_the_function_cannot_change_the_callers_prices():
    def meddle(p):
        p["close"] *= 2
        return p["close"]

    prices = random_bars()
    assert not find_leaks(meddle, prices)
    assert prices.equals(random_bars())
