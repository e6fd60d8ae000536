import subprocess
import sys

import joblib
import numpy as np
import pytest
import xgboost
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from quantsel.errors import ConfigError, ResourceError
from quantsel.selection import resources, tally
from quantsel.selection.engines import base
from tests.selection.tables import fit, planted

ENGINES = {
    "native": {"engine": "native"},
    "xgboost": {"engine": "xgboost", "n_estimators": 8},
    "forest": {"estimator": RandomForestClassifier(5, max_depth=3)},
    "lightgbm": {"estimator": LGBMClassifier(n_estimators=5, max_depth=3, verbose=-1)},
    "booster": {"estimator": xgboost.XGBClassifier(n_estimators=5, max_depth=3)},
}
QUICK = {"holdout": {"n_trials": 3}, "zones": {"n_trials": 8}, "classic": {"max_iter": 10}}


def has_gpu():
    try:
        fit(*planted(rows=100), device="cuda")
    except ResourceError:
        return False
    return True


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("method", QUICK)
def test_every_rule_runs_on_every_engine(method, engine, classes):
    X, y = planted(rows=600, decoys=3, strength=1.5)
    X.iloc[::50, 0], X.iloc[7, 1] = np.nan, np.inf
    labels = np.array(["x", "y", "z"])[(y.rank(pct=True) * classes * 0.999).astype(int)]
    selector = fit(X, labels, method=method, **ENGINES[engine], **QUICK[method])
    assert set(selector.summary().index[:2]) == {"a", "b"} <= set(selector.confirmed_)
    assert (selector.summary()["effect"][["a", "b"]] > 0.1).all()


def test_engines_report_shap_in_the_labels_units():
    X, _ = planted()
    y = 100 * np.sign(X["a"])
    tree = RandomForestRegressor(1, bootstrap=False)
    for options in ({"engine": "native"}, {"engine": "xgboost"}, {"estimator": tree}):
        summary = fit(X, y, method="zones", task="regression", n_trials=2, **options).summary()
        assert summary["mean_abs_shap"]["a"] == pytest.approx(100, rel=0.07)


@pytest.mark.parametrize("engine", ["native", "xgboost", "forest"])
def test_depth_and_tree_count_reach_the_engine(engine):
    X, _ = planted(rows=600, decoys=0)
    y = (X["a"] > 0) ^ (X["b"] > 0)

    def effect(**options):
        options = ENGINES[engine] | {"method": "classic", "max_iter": 3} | options
        return fit(X, y, **options).summary()["effect"]["a"]

    assert effect(max_depth=1) < 0.2 < effect(max_depth=6)
    assert effect(max_depth=6, n_estimators=1) < effect(max_depth=6, n_estimators="auto") - 0.1


def test_chunk_size_does_not_change_the_result(monkeypatch):
    X, y = planted(rows=4000)
    whole = fit(X, y).summary()
    monkeypatch.setattr(tally.Tally, "chunk_cells", 1)
    np.testing.assert_allclose(fit(X, y).summary()["score"], whole["score"], atol=1e-3)


@pytest.mark.parametrize("engine", ["native", "xgboost"])
def test_thinned_training_rows_still_find_the_signal(engine, monkeypatch):
    monkeypatch.setattr(base, "MAX_TRAINING_ROWS", 300)
    assert fit(*planted(), n_trials=4, **ENGINES[engine]).confirmed_ == ["a", "b"]


def test_a_model_without_trees_is_refused():
    X, y = planted(rows=200)
    with pytest.raises(ConfigError, match="cannot explain LogisticRegression"):
        fit(X, y > 0, estimator=LogisticRegression())


def test_cuda_is_never_a_silent_cpu_run(monkeypatch):
    X, y = planted()
    assert (fit(X, y).device_, fit(X, y).engine_) == ("cpu", "native")
    if has_gpu():
        selector = fit(X, y, device="cuda")
        assert (selector.device_, selector.confirmed_) == ("cuda", ["a", "b"])
        return
    with pytest.raises(ResourceError, match="device='cpu'"):
        fit(X, y, device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", np)  # CuPy works, but XGBoost finds no card
    with pytest.raises(ResourceError, match="on 'cpu'"):
        fit(X, y, device="cuda", engine="xgboost")


def test_running_out_of_device_memory_names_the_way_out(monkeypatch):
    def train(*args, **kwargs):
        raise xgboost.core.XGBoostError("cudaErrorMemoryAllocation: out of memory")

    monkeypatch.setattr(xgboost, "train", train)
    with pytest.raises(ResourceError, match="engine='native'"):
        fit(*planted(), engine="xgboost")


def test_threads_respect_outer_limits(monkeypatch):
    assert resources.thread_count(-1, "native", "cpu") == joblib.cpu_count()
    assert resources.thread_count(3, "native", "cpu") == 3
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert resources.thread_count(None, "native", "cpu") == 1


def test_the_first_fit_compiles_all_that_later_default_fits_need():
    code = """
import numpy as np, pandas as pd, quantsel
from quantsel.selection.engines.native import grower, treeshap
rng = np.random.default_rng(0)
X, y = rng.normal(size=(2000, 6)), rng.normal(size=2000)
quantsel.BorutaShap(random_state=0).fit(X[:100], y[:100])
before = [len(f.signatures) for f in (grower._grow_all, treeshap._add_all)]
quantsel.BorutaShap(random_state=0).fit(pd.DataFrame(X), X[:, 0] * X[:, 1] > 0)
print(before, [len(f.signatures) for f in (grower._grow_all, treeshap._add_all)])
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == "[1, 1] [1, 1]"


def test_a_default_fit_loads_no_trading_or_heavy_library():
    code = """
import sys, numpy, quantsel
quantsel.BorutaShap().fit(numpy.random.rand(50, 2), numpy.random.rand(50))
print({"vectorbt", "yfinance", "shap", "ta", "talib", "xgboost", "plotly"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
