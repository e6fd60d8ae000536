import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_bars():
    """Sound bars with two decimals, near 2,000 so that thousands marks appear."""

    def make(rows=60, *, seed=0, freq="B", start="2023-01-02", level=2000.0):
        rng = np.random.default_rng(seed)
        open_, close = (level * np.exp(rng.normal(0, 0.007, 2 * rows).cumsum())).reshape(-1, 2).T
        columns = {
            "open": open_,
            "high": np.maximum(open_, close) * 1.004,
            "low": np.minimum(open_, close) * 0.996,
            "close": close,
            "volume": rng.integers(1, 900, rows) * 10_000.0,
        }
        index = pd.date_range(start, periods=rows, freq=freq, name="time", unit="ns")
        return pd.DataFrame(columns, pd.DatetimeIndex(index, freq=None)).round(2)

    return make


@pytest.fixture
def bars(make_bars):
    return make_bars()


@pytest.fixture
def write(tmp_path):
    def write(text, name="prices.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write
