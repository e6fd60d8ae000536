"""Labels of any kind, turned into the numbers that forests fit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from quantsel.errors import DataError

Task = Literal["auto", "classification", "regression"]
MAX_CLASSES = 100
MAX_INFERRED_CLASSES = 10
# Labels clipped at each end, over the root of their number. Clipping so few moves a z score by
# about the same small amount in a table of any length, so what is tested remains the mean.
CLIPPED = 1 / 8


@dataclass(frozen=True)
class Target:
    """Labels as centred outputs whose variances sum to one: one output, or one for each class."""

    labels: np.ndarray  # class numbers, or the values as given
    classes: np.ndarray | None
    outputs: np.ndarray  # outputs by rows
    weights: np.ndarray  # mean one
    centre: np.ndarray
    scale: float

    def with_outputs(self, outputs: np.ndarray) -> "Target":
        """The target for some part of these outputs, such as a residual."""
        part, _, share = _standardised(outputs, self.weights)
        labels = self.labels if self.classes is not None else self.scale * share * part[0]
        return replace(self, labels=labels, outputs=part, scale=self.scale * share)


def encode_target(labels: np.ndarray, weights: np.ndarray, task: Task, tamed: bool) -> Target:
    """Encode labels that hold no missing value.

    Continuous labels may be `tamed` by winsorising, so that no one crash decides everything.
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
        labels = _winsorised(labels) if tamed else labels
        values = labels[None]
    elif len(distinct) > MAX_CLASSES:
        raise DataError(f"y has {len(distinct)} classes, and the limit is {MAX_CLASSES}")
    else:
        labels, names = pd.factorize(series, sort=True)
        classes = np.asarray(names)
        values = labels == np.arange(len(classes))[int(len(classes) == 2) :, None]

    weights = weights / weights.mean()
    outputs, centre, scale = _standardised(values, weights)
    return Target(labels, classes, outputs, weights.astype(np.float32), centre, scale)


def _standardised(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    centre = (values * weights).mean(axis=1, dtype=np.float64)
    centred = values - centre[:, None]
    scale = float(np.sqrt((centred**2 * weights).mean(axis=1).sum())) or 1e-30
    return (centred / scale).astype(np.float32), centre, scale


def _winsorised(values: np.ndarray) -> np.ndarray:
    count = int(np.ceil(CLIPPED * np.sqrt(len(values))))
    low, high = np.partition(values, [count, -1 - count])[[count, -1 - count]]
    return values.clip(low, high) if low < high else values
