import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from quantsel import BorutaShap
from quantsel.errors import ConfigError, DataError
from tests.selection.tables import fit, planted

X, y = planted()


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([BorutaShap()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_works_in_a_grid_search_and_survives_pickling():
    pipeline = make_pipeline(BorutaShap(random_state=0), Ridge()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"borutashap__alpha": [0.01, 0.05]}, cv=2).fit(X, y)
    selector = pickle.loads(pickle.dumps(search.best_estimator_[0]))
    pd.testing.assert_frame_equal(selector.transform(X), X[["a", "b"]])


def test_numpy_pandas_and_polars_agree():
    expected = fit(X, y).summary()["score"].to_numpy()
    frame = pl.from_pandas(X)
    arrays, polars = fit(X.to_numpy(), y.to_numpy()), fit(frame, pl.Series(y.to_numpy()))

    assert (arrays.confirmed_, polars.confirmed_) == (["x0", "x1"], ["a", "b"])
    np.testing.assert_array_equal(arrays.summary()["score"], expected)
    np.testing.assert_array_equal(polars.summary()["score"], expected)
    assert polars.set_output(transform="polars").transform(frame).columns == ["a", "b"]
    assert fit(X.set_axis(range(8), axis=1), y).confirmed_ == [0, 1]


def test_polars_keeps_its_column_types():
    frame = pl.from_pandas(X.assign(side=np.where(y > 1, "up", "down")))
    kept = fit(frame, y.to_numpy()).set_output(transform="polars").transform(frame)
    assert kept.equals(frame["a", "b", "side"])


def test_a_missing_word_in_a_list_of_labels_is_not_a_class():
    words = [np.nan if row % 9 == 0 else ("up" if v > 1 else "down") for row, v in enumerate(y)]
    assert fit(X, words).explanation().values.ndim == 2


def test_steeply_decaying_weights_give_numbers():
    assert fit(X, y, 0.9 ** np.arange(1500)[::-1]).summary()["p_value"].notna().all()


def test_an_estimators_class_weights_name_the_callers_classes():
    forest = RandomForestClassifier(5, max_depth=3, class_weight={"up": 3, "down": 1})
    assert "a" in fit(X, np.where(y > 1, "up", "down"), estimator=forest, n_trials=2).confirmed_


def test_nullable_and_object_columns_are_numbers():
    gappy = X.mask(X > 2)
    expected = fit(gappy, y).summary()
    for dtype in ("Float64", object):
        pd.testing.assert_frame_equal(fit(gappy.astype(dtype), y.astype(dtype)).summary(), expected)


def test_input_is_left_untouched():
    table = X.assign(text="x", flag=X["a"] > 0)
    before = table.copy()
    fit(table, y)
    pd.testing.assert_frame_equal(table, before)


def test_confirming_nothing_returns_nothing_and_says_so():
    selector = fit(X.iloc[:, 2:], y)
    assert selector.confirmed_ == []
    with pytest.warns(UserWarning, match="No features were selected"):
        assert selector.transform(X.iloc[:, 2:]).shape == (len(X), 0)
    assert "No feature was confirmed" in selector._repr_mimebundle_()["text/html"]


def test_always_keep_overrides_the_evidence_but_does_not_change_it():
    selector = fit(X, y, always_keep=["decoy_1", 4])
    assert selector.get_feature_names_out().tolist() == ["a", "b", "decoy_1", "decoy_2"]
    assert selector.confirmed_ == ["a", "b"]


@pytest.mark.parametrize("method", ["holdout", "zones", "classic"])
def test_unusable_columns_are_rejected_with_the_reason(method):
    summary = fit(X.assign(flat=3.0, empty=np.nan), y, method=method).summary()
    assert summary["reason"][["flat", "empty"]].tolist() == ["constant", "all values missing"]
    assert summary["status"][["flat", "empty"]].tolist() == ["rejected"] * 2
    assert summary["rank"].tolist() == list(range(1, 11))
    assert fit(X[[]].assign(flat=1), y, method=method).rejected_ == ["flat"]


def test_unlabelled_rows_are_left_out():
    gappy = y.mask(np.arange(len(y)) % 7 == 0)
    kept = gappy.notna()
    pd.testing.assert_frame_equal(fit(X, gappy).summary(), fit(X[kept], y[kept]).summary())


def test_infinite_features_count_as_extreme_and_one_wild_label_hides_nothing():
    wild = X.assign(a=X["a"].mask(X["a"] == X["a"].max(), np.inf))
    scores = (fit(table, y).summary()["score"][:2] for table in (wild, X))
    np.testing.assert_allclose(*scores, rtol=1e-4)
    assert fit(X, y.mask(y == y.max(), 1e9)).confirmed_ == ["a", "b"]


def test_task_decides_whether_whole_numbers_are_classes():
    grades = pd.qcut(y, 4, labels=False)
    assert fit(X, grades).explanation().values.ndim == 3
    assert fit(X, grades, task="regression").explanation().values.ndim == 2


def test_explanation_feeds_shaps_plots():
    matplotlib.use("agg")
    explanation = fit(X, y).explanation()
    assert np.corrcoef(explanation[:, "a"].data, explanation[:, "a"].values)[0, 1] > 0.95
    assert explanation.base_values[0] == pytest.approx(y.mean(), abs=0.02)
    assert shap.plots.beeswarm(explanation, show=False).get_yticklabels()[-1].get_text() in "ab"
    assert shap.plots.waterfall(explanation[0], show=False) is not None


def test_plots_come_from_the_fitted_selector():
    selector = fit(X, y)
    assert "decoy_0" in selector.plot_importance().to_json()
    assert "decoy_0" in selector.plot_clusters().to_json()
    assert list(selector.plot_history().data[0].y) == [2] * 5


def test_verbose_shows_progress(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    fit(X, y)
    assert capsys.readouterr().err == ""
    fit(X, y, verbose=True)
    assert "Screening features" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, y[1:]), "X has 1500 rows but y has 1499"),
        ((X, y[::-1]), "different indexes, first at row 0"),
        ((X, y, y.abs().reset_index(drop=True)), "X and sample_weight have different indexes"),
        ((X, y, -np.ones(1500)), "not negative: row 0"),
        ((X, y * 0), "one class only"),
        ((X, y * np.nan), "too few rows"),
        ((X, y.mask(y > 3, np.inf)), "infinite values"),
        ((X, y.astype(str)), "1500 classes, and the limit is 100"),
        ((X[["a", "b", "a"]], y), "more than one column named 'a'"),
        ((X[:8], y[:8]), "too few rows for the folds: 8"),
        ((X[[]], y), "X is empty"),
        ((X.assign(when=X.index), y), "column 'when' holds datetime"),
        ((X.assign(a=X["a"].astype(str).mask(y > 3, "n/a")), y), "'a' mixes numbers with text"),
        ((X.set_axis(X.index.where(y < 3)), y.to_numpy()), "has no time on row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_gets_a_clear_error(arguments, message):
    with pytest.raises(DataError, match=message):
        fit(*arguments)


def test_a_horizon_too_long_for_the_rows_is_refused():
    with pytest.raises(DataError, match="cannot hold 5 folds of labels that span 500"):
        fit(X, y, horizon=500)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "holdot"}, "did you mean 'holdout'"),
        ({"method": RandomForestClassifier()}, "estimator="),
        ({"alpha": 5}, "alpha must lie between"),
        ({"n_trials": 0}, "n_trials must be"),
        ({"cv": 1}, "cv must be"),
        ({"perc": 0}, "perc must be"),
        ({"n_jobs": 0}, "n_jobs cannot be 0"),
        ({"max_depth": 99}, "the limit is 32"),
        ({"always_keep": ["decoy1"]}, "did you mean 'decoy_1'"),
        ({"always_keep": [True] * 8}, "not a mask"),
        ({"cv": "blocked"}, "cv could not split"),
        ({"method": "zones", "error_rate": "fdr"}, "needs method='holdout'"),
        ({"engine": "native", "estimator": RandomForestClassifier()}, "its own engine"),
    ],
)
def test_bad_options_get_a_clear_error(options, message):
    with pytest.raises(ConfigError, match=message):
        fit(X, y, **options)
