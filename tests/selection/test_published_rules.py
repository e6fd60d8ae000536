import numpy as np
import pandas as pd
import pytest
import shap
from scipy.stats import binom
from sklearn.datasets import load_iris
from xgboost import XGBClassifier

from quantsel import boruta_shap_algorithm
from quantsel.selection.rules.zones import zone_margin
from tests.selection.tables import fit, planted, random_walk


def recipe_hits(X, y, trials):
    """The published steps, with XGBoost's classifier and shap."""
    train, test = np.split(X.to_numpy(), [int(0.8 * len(X))])
    hits = np.zeros(X.shape[1])
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        model = XGBClassifier(n_estimators=1, learning_rate=1, reg_lambda=1e-5, n_jobs=1)
        model.fit(np.c_[train, rng.permuted(train, axis=0)], y[: len(train)])
        values = shap.TreeExplainer(model).shap_values(np.c_[test, rng.permuted(test, axis=0)])
        real, shadows = np.split(np.abs(values).mean(axis=0), 2)
        hits += real > shadows.max()
    return hits


def test_zones_scores_the_hits_of_the_recipe():
    X, move = random_walk(1, horizon=3)
    hits = fit(X, move > 0, method="zones", n_trials=40).summary()["hits"][X.columns]
    assert np.ptp(hits) > 25
    np.testing.assert_allclose(hits, recipe_hits(X, move > 0, 40), atol=9)


def test_zones_are_cut_where_the_article_cuts_them():
    assert zone_margin(20, 0.05) == 6
    assert all(zone_margin(n, 0.01) == binom.ppf(0.01, n, 0.5) for n in (10, 35, 100))
    X, move = random_walk(2, horizon=2)
    summary = fit(X, move > 0, method="zones").summary()
    zones = pd.cut(summary["hits"], [-1, 5, 13, 20], labels=["rejected", "tentative", "confirmed"])
    assert summary["status"].tolist() == zones.tolist()


def test_drop_in_returns_green_then_blue_then_all():
    outcomes = set()
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X, y = pd.DataFrame(rng.normal(size=(120, 3)), columns=[0, "b", 2.5]), rng.random(120) > 0.5
        zones = fit(X.to_numpy(), y, method="zones", random_state=2024)
        green, blue = X.columns[zones.support_].tolist(), X.columns[zones.support_weak_].tolist()
        assert boruta_shap_algorithm(X, y) == (green or blue or [0, "b", 2.5])
        outcomes.add("green" if green else "blue" if blue else "all")
    assert outcomes == {"green", "blue", "all"}


def test_drop_in_takes_the_articles_arguments_and_a_continuous_target():
    X, y = planted(strength=1)
    assert boruta_shap_algorithm(X, y, 12, 1, 0.01, 7) == ["a", "b"]
    assert boruta_shap_algorithm(X.to_numpy(), y) == ["x0", "x1"]


@pytest.mark.parametrize("method", ["zones", "classic"])
def test_finds_all_of_iris(method):
    assert len(fit(*load_iris(return_X_y=True), method=method).confirmed_) == 4


def test_classic_has_borutapys_attributes():
    X, y = planted()
    selector = fit(X, y, method="classic")
    history = selector.importance_history_

    assert selector.confirmed_ == ["a", "b"]
    assert selector.support_.tolist() == [True, True] + [False] * 6
    assert selector.n_features_ == 2
    assert selector.ranking_[:2].tolist() == [1, 1]
    assert selector.ranking_[2:].min() == 2
    assert history.shape == (selector.n_iter_, 8)
    assert np.isnan(history[-1]).any()  # the rejected have left the table
    assert not np.isnan(history[:, :2]).any()


@pytest.mark.parametrize(
    ("options", "first_round"),
    [
        ({"two_step": True}, 8),  # 8 / 2**8 is the first rounds / 2**rounds under 0.05
        (
            {"two_step": False, "alpha": 0.01},
            10,
        ),  # and 8 / 2**10 the first 8 / 2**rounds under 0.01
    ],
)
def test_classic_confirms_as_soon_as_its_correction_allows(options, first_round):
    decisions = fit(*planted(), method="classic", **options).evidence_.decisions["a"]
    assert decisions.eq("confirmed").idxmax() == first_round


def test_rough_fix_settles_what_max_iter_left_open():
    X, y = planted()
    open_, settled = (fit(X, y, method="classic", max_iter=4, rough_fix=f) for f in (False, True))
    assert (open_.n_iter_, open_.confirmed_, open_.tentative_[:2]) == (4, [], ["a", "b"])
    assert (settled.confirmed_, settled.tentative_) == (open_.tentative_, [])
    assert open_.ranking_[0] == 2
    assert fit(X, y, method="classic", max_iter=4, keep_tentative=True).support_[:2].all()


def test_a_lower_percentile_is_more_lenient():
    X, y = planted(decoys=30)
    strict, lenient = (fit(X, y, method="classic", perc=perc, max_iter=24) for perc in (100, 50))
    assert lenient.n_features_ > strict.n_features_


def test_early_stopping():
    options = {"method": "classic", "n_iter_no_change": 3}
    assert fit(*planted(), early_stopping=True, **options).n_iter_ == 3
    assert fit(*planted(), **options).n_iter_ >= 8
