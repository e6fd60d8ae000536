import numpy as np
import pytest
import xgboost

from quantsel.trading import rounds

SETTINGS = {"subsample": 0.7, "colsample_bynode": 0.6, "max_depth": 3, "seed": 4, "nthread": 1}


def matrix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    y = X[:, 0] + rng.normal(size=300)
    X[:40, 1] = np.nan
    return xgboost.DMatrix(X, y, weight=rng.random(300))


@pytest.mark.parametrize("extra", [{}, {"num_parallel_tree": 2}, {"booster": "dart"}])
@pytest.mark.parametrize("cells", [0, 4_000, 10**9])
@pytest.mark.parametrize("count", [1, 10])
def test_the_trees_are_xgboosts_own(monkeypatch, extra, cells, count):
    monkeypatch.setattr(rounds, "_CELLS_BETWEEN_INTERRUPTS", cells)
    expected = xgboost.train(SETTINGS | extra, matrix(), count)
    assert rounds.train(SETTINGS | extra, matrix(), count).save_raw() == expected.save_raw()


def test_a_round_that_fails_in_compiled_code_raises_its_error(monkeypatch):
    update, calls = xgboost.Booster.update, []

    def spoil_later_rounds(booster, data, number):
        calls.append(number)
        update(booster, data, number)
        booster.set_param("max_depth", -1)

    monkeypatch.setattr(xgboost.Booster, "update", spoil_later_rounds)
    with pytest.raises(xgboost.core.XGBoostError, match="max_depth"):
        rounds.train(SETTINGS, matrix(), 5)
    assert calls == [0, 1]
