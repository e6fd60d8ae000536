"""What a decision rule may ask of an engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from quantsel.selection.sampling import even_sample
from quantsel.selection.shadows import View

MAX_TRAINING_ROWS = 1 << 16
IN_BAG = 0.632  # the share of rows that a bootstrap sample holds

# A fitted forest, seen from outside: a view in, its SHAP values (outputs, columns, rows) out.
Explainer = Callable[[View], np.ndarray]


NOBODY = -1


class Openings(NamedTuple):
    """The first cuts of some trees: trees by depth, with NOBODY once a tree is on its own."""

    columns: np.ndarray
    masks: np.ndarray  # a bit for each bin that goes left


class Guidance(NamedTuple):
    """What lets the native engine spend its evidence carefully."""

    noise: float  # rows for each independent observation
    openings: Callable[[np.ndarray], Openings]  # for a forest on these training rows


@dataclass(frozen=True)
class ForestSpec:
    """The forest that a rule wants. Engines follow as much of it as they can."""

    n_trees: int | Literal["auto"]
    max_depth: int
    min_leaf: float
    randomised: bool = True  # sample rows for each tree, and columns for each split
    guidance: Guidance | None = None
    binning_rows: int | None = None  # take bin edges from this many leading rows

    @property
    def row_share(self) -> float:
        return IN_BAG if self.randomised else 1.0

    def trees_for(self, width: int) -> int:
        return enough_trees(width, self.max_depth) if self.n_trees == "auto" else self.n_trees

    def candidates_for(self, width: int) -> int:
        return int(np.ceil(np.sqrt(width))) if self.randomised else width


class Engine(Protocol):
    """Fits forests on views of one table. `fit` may run on several threads at once."""

    freedom: np.ndarray  # the degrees of freedom in each column's fit to noise; inf if unknown

    def fit(self, train: View, rng: np.random.Generator) -> Explainer: ...


def enough_trees(width: int, depth: int) -> int:
    """BorutaPy's "auto": enough for each column to be offered to about 100 splits."""
    return max(1, int(100 * np.sqrt(width) / depth))


def thinned(train: View, rng: np.random.Generator) -> View:
    """Bound a forest's time and memory. Each draws its own rows, so all count over the trials."""
    if len(train.rows) <= MAX_TRAINING_ROWS:
        return train
    return train.subset(even_sample(len(train.rows), MAX_TRAINING_ROWS, rng))


def gather(values: Any, view: View, xp: Any = np) -> Any:
    """Build a view as a rows-by-columns matrix, on the device of the array library `xp`."""
    rows, shadow_rows = xp.asarray(view.rows), xp.asarray(view.shadow_rows)
    width = len(view.columns)
    matrix = xp.empty((len(rows), len(view.sources)), values.dtype)
    matrix[:, :width] = values.take(rows, axis=0).take(xp.asarray(view.columns), axis=1)
    shadows = values.take(shadow_rows, axis=0).take(xp.asarray(view.shadow_columns), axis=1)
    if view.turns.any():
        turned = (xp.arange(len(rows))[:, None] + xp.asarray(view.turns)) % len(rows)
        shadows = xp.take_along_axis(shadows, turned, axis=0)
    matrix[:, width:] = shadows
    return matrix
