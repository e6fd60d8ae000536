"""Small seeded tables whose true predictors are known."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from quantsel import BorutaShap
from quantsel.selection.inputs import numeric_columns
from quantsel.selection.spreads import Spreads
from quantsel.selection.table import bin_table

POOL = ThreadPoolExecutor(1)


def slow_series(rng, rows, columns, memory=0.9):
    steps = rng.normal(size=(rows + 300, len(columns)))
    values = lfilter([(1 - memory**2) ** 0.5], [1, -memory], steps, axis=0)[300:]
    return pd.DataFrame(values, pd.date_range("2001-01-01", periods=rows), columns)


def planted(seed=0, rows=1500, decoys=6, strength=0.5):
    """`a` acts in a line and `b` in a U. The label is continuous."""
    rng = np.random.default_rng(seed)
    X = slow_series(rng, rows, ["a", "b", *(f"decoy_{i}" for i in range(decoys))], memory=0.5)
    return X, strength * (X["a"] + 1.5 * X["b"].abs()) + rng.normal(size=rows)


def random_walk(seed, rows=1200, horizon=10, drift=0.0):
    """Levels and momentum of a random walk, and its move over the next `horizon` bars."""
    rng = np.random.default_rng([5, seed])
    price = pd.Series(rng.normal(drift, 1, rows).cumsum(), pd.date_range("2001", periods=rows))
    X = pd.DataFrame({"level": price})
    for window in (5, 20, 60):
        X[f"mean_{window}"] = price.rolling(window).mean()
        X[f"change_{window}"] = price.diff(window)
        X[f"spread_{window}"] = price.rolling(window).std()
    return X[60:-horizon], price.diff(horizon).shift(-horizon)[60:-horizon]


def fit(X, y, sample_weight=None, groups=None, **options):
    return BorutaShap(**{"random_state": 0, "n_jobs": 1} | options).fit(X, y, sample_weight, groups)


def binned(frame):
    return bin_table(*numeric_columns(frame), np.arange(len(frame)), POOL, Spreads(), np.arange(0))
