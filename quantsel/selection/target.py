"""Labels of any kind, turned into the numbers that forests fit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from quantsel.errors import DataError

Task = Literal["auto", "classification", "regression"]
MAX_CLASSES = 100
MAX_INFERRED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    """Labels as centred outputs whose variances sum to one: one output, or one for each class."""

    labels: np.ndarray  # class numbers, or the values as given
    classes: np.ndarray | None
    outputs: np.ndarray  # outputs by rows
    weights: np.ndarray  # mean one
    centre: np.ndarray
    scale: float


def encode_target(labels: np.ndarray, weights: np.ndarray, task: Task, ranked: bool) -> Target:
    """Encode labels that hold no missing value.

    Continuous labels may be `ranked`, or else one crash holds nearly all the evidence.
    """
    series = pd.Series(labels).infer_objects()
    numeric = pd.api.types.is_numeric_dtype(series)
    if numeric and np.isinf(series).any():
        raise DataError(f"y holds {np.isinf(series).sum()} infinite values; set them to NaN")
    distinct = series.unique()
    if len(distinct) < 2:
        raise DataError(f"y has one class only: every label is {distinct[0]}")
    if task == "regression" and not numeric:
        raise DataError(f"task is 'regression', but y holds text such as {distinct[0]!r}")
    if task == "auto":
        few = len(distinct) <= MAX_INFERRED_CLASSES
        discrete = not numeric or len(distinct) == 2 or (few and (distinct % 1 == 0).all())
        task = "classification" if discrete else "regression"

    classes = None
    if task == "regression":
        labels = series.to_numpy(np.float64)
        values = (_ranks_in_own_units(labels) if ranked else labels)[None]
    elif len(distinct) > MAX_CLASSES:
        raise DataError(f"y has {len(distinct)} classes, and the limit is {MAX_CLASSES}")
    else:
        labels, names = pd.factorize(series, sort=True)
        classes = np.asarray(names)
        values = labels == np.arange(len(classes))[int(len(classes) == 2) :, None]

    weights = weights / weights.mean()
    centre = (values * weights).mean(axis=1)
    centred = values - centre[:, None]
    scale = float(np.sqrt((centred**2 * weights).mean(axis=1).sum()))
    outputs = (centred / scale).astype(np.float32)
    return Target(labels, classes, outputs, weights.astype(np.float32), centre, scale)


def _ranks_in_own_units(values: np.ndarray) -> np.ndarray:
    """Ranks with the labels' median and quartile spread, so that SHAP values keep their units."""
    ranks = pd.Series(values).rank(pct=True).to_numpy() - 0.5
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    return median + ranks * 2 * ((high - low) or values.std())
