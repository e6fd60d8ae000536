import json

import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError, PluginError
from quantsel.labels import build_labels
from quantsel.trading import Forecaster, Model, fit_model, walk_forward_forecasts
from tests.markets import ragged_panel, random_bars

ESTIMATORS = [
    Model(),
    Model("sklearn.linear_model.LogisticRegression"),
    Model("sklearn.linear_model.Ridge"),
    Model("sklearn.linear_model.RidgeClassifier"),
    Model("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 10, "max_depth": 3}),
    Model("sklearn.ensemble.HistGradientBoostingRegressor", {"max_iter": 10}),
    Model("sklearn.neighbors.KNeighborsRegressor", {"n_neighbors": 50}),
    Model("lightgbm.LGBMClassifier", {"n_estimators": 10, "verbose": -1}),
]


def task(n=1500, up=0.0):
    """The label is up when `signal` plus noise is above `-up`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2)), random_bars(n).index, ["signal", "decoy"])
    y = (X["signal"] + rng.normal(size=n) + up > 0).astype(float)
    X.iloc[::17, 1], X.iloc[5, 1] = np.nan, np.inf
    return X, y


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: model.estimator)
def test_a_model_learns_repeats_and_survives_saving(model, tmp_path):
    X, y = task()
    fitted = fit_model(X[:1000], y[:1000], model)
    forecasts = fitted.predict(X[1000:])
    assert forecasts.corr(X["signal"]) > 0.7
    assert fit_model(X[:1000], y[:1000], model).predict(X[1000:]).equals(forecasts)
    fitted.save(tmp_path)
    assert Forecaster.load(tmp_path).predict(X[1000:][["decoy", "signal"]]).equals(forecasts)
    assert {file.suffix for file in tmp_path.iterdir()} <= {".json", ".skops"}


@pytest.mark.parametrize("model", ESTIMATORS[:3], ids=lambda model: model.estimator)
def test_a_score_is_measured_from_the_base_rate(model):
    X, y = task(up=1.0)
    forecasts = fit_model(X, y, model).predict(X)
    chance = y.mean() + forecasts * y.std()
    assert y.mean() > 0.7
    assert abs(forecasts.mean()) < 0.02
    assert chance[forecasts < 0].mean() == pytest.approx(y[forecasts < 0].mean(), abs=0.06)


def test_three_classes_give_the_expected_outcome():
    X, _ = task()
    y = X["signal"].round().clip(-1, 1)
    for model in ESTIMATORS[:2]:
        by_class = fit_model(X, y, model, kind="triple_barrier").predict(X).groupby(y).mean()
        np.testing.assert_allclose(by_class * y.std(), [-1, 0, 1], atol=0.2)


def test_one_crash_does_not_flatten_return_forecasts():
    X, _ = task()
    y = 0.01 * X["signal"]
    y.iloc[100] = -5
    assert fit_model(X, y, kind="return").predict(X).corr(X["signal"]) > 0.95


@pytest.mark.parametrize(("freq", "per_year"), [("B", 261), ("h", 8766)])
def test_volatility_is_forecast_per_year_without_bias(freq, per_year, tmp_path):
    prices = random_bars(3000, freq=freq)
    X = task(3000)[0].set_axis(prices.index)
    y = build_labels(prices, "volatility", horizon=3).values
    fit_model(X, y, kind="volatility").save(tmp_path)
    forecasts = Forecaster.load(tmp_path).predict(X)
    assert forecasts.mean() == pytest.approx(0.01 * per_year**0.5, rel=0.05)


def test_parameters_seed_and_sample_weights_matter():
    X, y = task()
    base = fit_model(X, y).predict(X)
    assert (
        fit_model(X, y, Model().with_params({"n_estimators": 1})).predict(X).std() < base.std() / 4
    )
    assert not fit_model(X, y, seed=1).predict(X).equals(base)
    y[750:] = 1 - y[750:]
    weights = pd.Series([0.01] * 750 + [1.0] * 750, X.index)
    for model in ESTIMATORS[:2]:
        assert fit_model(X, y, model, sample_weight=weights).predict(X).corr(base) < -0.8


def test_empty_rows_get_no_forecast_and_a_constant_label_a_neutral_one():
    X, y = task()
    X.iloc[:3] = np.nan
    forecasts = fit_model(X, y * 0, ESTIMATORS[1]).predict(X)
    assert forecasts[:3].isna().all()
    assert (forecasts[3:] == 0).all()


@pytest.mark.parametrize("prices", [random_bars(600), ragged_panel(300)], ids=["one", "panel"])
def test_walk_forward_forecasts_use_no_label_that_was_still_unknown(prices):
    labels = build_labels(prices, "return", horizon=20)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(len(prices), 2)), prices.index)
    options = {"kind": "return", "ends": labels.end_time, "folds": 3}
    forecasts = walk_forward_forecasts(X, labels.values, **options)
    times = forecasts.index.get_level_values(0)
    for cut in times.unique()[::60]:
        spoiled = labels.values.mask(labels.end_time >= cut, 9.0)
        changed = walk_forward_forecasts(X, spoiled, **options)
        assert changed[times <= cut].equals(forecasts[times <= cut])
    assert not walk_forward_forecasts(X, -labels.values, **options).equals(forecasts)


def test_forecasts_do_not_depend_on_the_thread_count(monkeypatch):
    X, y = task()
    ends = X.index.to_series().shift(-2)
    expected = walk_forward_forecasts(X, y, ends=ends)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert walk_forward_forecasts(X, y, ends=ends).equals(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("xgbost", {}), "did you mean 'xgboost'"),
        (("sklearn.linear_model.Rigde", {}), "did you mean 'sklearn.linear_model.Ridge'"),
        (("collections.Counter", {}), "unknown estimator"),
        (("xgboost", {"max_dept": 3}), "did you mean 'max_depth'"),
        (("xgboost", {"booster": "gblinear"}), "in place of gblinear"),
        (("xgboost", {"device": "cuda"}), "unknown xgboost parameter"),
        (("sklearn.linear_model.Ridge", {"alpa": 3}), "did you mean 'alpha'"),
    ],
)
def test_a_bad_model_is_refused_before_any_work(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Model(*arguments)


def test_what_cannot_be_fitted_is_named():
    X, y = task()
    with pytest.raises(ConfigError, match="max_depth"):
        fit_model(X, y, Model(params={"max_depth": -3}))
    with pytest.raises(PluginError, match="alpha"):
        fit_model(X, y, ESTIMATORS[2].with_params({"alpha": -1}))
    with pytest.raises(ConfigError, match="label is continuous"):
        fit_model(X, X["signal"], ESTIMATORS[1], kind="return")
    with pytest.raises(ConfigError, match="no sample weights"):
        fit_model(X, y, ESTIMATORS[6], sample_weight=y + 1)
    with pytest.raises(DataError, match="too few rows"):
        fit_model(X[:10], y[:10])
    with pytest.raises(DataError, match="same rows"):
        fit_model(X, y[::-1])
    with pytest.raises(DataError, match="'name' holds"):
        fit_model(X.assign(name="a"), y)
    with pytest.raises(DataError, match="needs the feature 'decoy'"):
        fit_model(X, y).predict(X[["signal"]])


class Stranger:
    pass


def test_a_damaged_or_foreign_saved_model_is_refused(tmp_path):
    import skops.io

    fit_model(*task()).save(tmp_path)
    (tmp_path / "booster.json").write_text("{}")
    with pytest.raises(DataError, match="cannot be read"):
        Forecaster.load(tmp_path)
    about = {"estimator": "sklearn.linear_model.Ridge", "features": []}
    (tmp_path / "model.json").write_text(json.dumps(about))
    skops.io.dump(Stranger(), tmp_path / "estimator.skops")
    with pytest.raises(DataError, match="Stranger"):
        Forecaster.load(tmp_path)
