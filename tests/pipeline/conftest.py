import pytest

from tests.markets import random_bars


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTSEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def bars():
    return random_bars(1000, clustering=0.6, drift=0.0003)


@pytest.fixture(scope="session")
def quick():
    """Settings with real predictors to find, in a fraction of a second."""
    return {
        "features": {"preset": "small"},
        "label": {"kind": "volatility", "horizon": 5},
        "model": {"params": {"n_estimators": 15}},
        "optimize": {"folds": 2, "min_trades": 1},
    }
