import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from quantsel.errors import DataError
from quantsel.features import build_features, flag_suspects
from quantsel.labels import make_labels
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
