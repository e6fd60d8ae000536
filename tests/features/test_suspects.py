import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from quantsel.errors import DataError, LookAheadError
from quantsel.features import build_features, flag_suspects
from quantsel.labels import make_labels
from quantsel.panel import symbol_codes
from tests.markets import ragged_panel, random_bars


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "horizon"), [("volatility", 1), ("volatility", 20), ("return", 60)]
)
def test_honest_predictors_pass_however_strong(kind, horizon, seed):
    prices = random_bars(2500, seed=seed, clustering=0.8)
    X = build_features(prices, preset="small").assign(level=prices["close"])
    y = make_labels(prices, kind, horizon=horizon)
    assert kind != "volatility" or X["natr_14"].corr(y, method="spearman") > 0.3
    assert flag_suspects(X, y).empty


@pytest.mark.parametrize("kind", ["direction", "return", "volatility"])
@pytest.mark.parametrize("market", [random_bars, ragged_panel])
def test_a_noisy_copy_of_the_label_is_flagged(kind, market):
    prices = market(2000, clustering=0.3)
    y = make_labels(prices, kind)
    noise = np.random.default_rng(0).normal(0, y.std() / 2, len(y))
    X = build_features(prices, preset="small").assign(copy=-y, noisy=y + noise)
    assert list(flag_suspects(X, y).index) == ["copy", "noisy"]


def test_partial_leaks_are_flagged():
    close = random_bars(3000)["close"]
    X = pd.DataFrame(
        {
            "centred": close.rolling(11, center=True).mean() / close,
            "tomorrow": close.pct_change().shift(-1),
            "today": close.pct_change(),
        }
    )
    assert list(flag_suspects(X, close.pct_change(5).shift(-5)).index) == ["centred", "tomorrow"]
    assert "tomorrow" in flag_suspects(X, X["tomorrow"].abs()).index


def test_a_table_without_times_is_searched_only_for_copies():
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert flag_suspects(X, y).empty
    X = X.assign(flat=1.0, empty=np.nan, code=y * 10 + np.linspace(0, 1, 150), text=y.astype(str))
    assert set(flag_suspects(X, y.map("class {}".format)).index) == {"code", "text"}


def test_mismatched_rows_are_refused():
    prices = random_bars()
    with pytest.raises(DataError, match="same index"):
        flag_suspects(prices, prices["close"].iloc[1:])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("market", [random_bars, ragged_panel])
def test_one_later_bar_is_flagged_as_a_return_or_as_a_price(market, seed):
    prices = market(2500, seed=seed)
    following = prices["close"].groupby(symbol_codes(prices.index)).shift(-1)
    leaks = {"tomorrow": following / prices["close"] - 1, "next_close": following}
    X = build_features(prices, preset="small").assign(close=prices["close"], **leaks)
    assert set(flag_suspects(X, make_labels(prices, "direction")).index) == set(leaks)


def test_a_finished_column_of_later_prices_is_refused():
    prices = random_bars()
    with pytest.raises(LookAheadError, match="implausibly"):
        build_features(prices, plugins=[prices["close"].shift(-1)])


def test_a_planted_signal_of_modest_strength_passes():
    signal, noise = np.random.default_rng(0).normal(size=(2, 3000))
    table = pd.DataFrame({"x": signal, "y": signal / 4 + noise}, random_bars(3000).index)
    assert flag_suspects(table[["x"]], table["y"]).empty


def test_a_strong_predictor_that_fades_slowly_passes():
    """As a drawdown predicts volatility: it trails what the label goes on to measure."""
    rng = np.random.default_rng(0)
    state = pd.Series(rng.normal(size=20_000)).ewm(alpha=0.05).mean()
    state.index = pd.date_range("2000", periods=len(state), freq="h")
    X = state.ewm(alpha=0.7).mean().to_frame("x")
    assert flag_suspects(X, state.shift(-1) + rng.normal(0, 0.2, len(state))).empty
