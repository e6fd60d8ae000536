"""A model of the selected features, and its SHAP values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantsel.selection.sampling import even_sample, read_values
from quantsel.selection.table import Table, finite
from quantsel.selection.target import Target

TREES, DEPTH, MIN_LEAF = 32, 6, 5
TRAINING_CELLS, MOST_ROWS, EXPLAINED_ROWS = 1 << 21, 20_000, 1000  # a selector stays small


@dataclass(frozen=True)
class FinalForest:
    """The rows for a random forest, which is grown only if someone asks for it.

    Its leaves are means of labels, so it never predicts outside their range.
    """

    columns: np.ndarray  # the features that it may use
    values: np.ndarray  # rows by those features
    labels: np.ndarray  # rows by outputs, in the label's units
    weights: np.ndarray
    explained: np.ndarray  # rows by all features
    classes: np.ndarray | None
    seed: int

    @classmethod
    def of(cls, table: Table, target: Target, columns: np.ndarray, seed: int) -> "FinalForest":
        total, width = len(table.rows), table.n_features
        sample = even_sample(total, min(MOST_ROWS, TRAINING_CELLS // len(columns)))
        shown = even_sample(total, min(EXPLAINED_ROWS, TRAINING_CELLS // width))
        return cls(
            columns,
            finite(read_values(table.frame, table.rows[sample], columns)).T,
            target.outputs[:, sample].T * target.scale + target.centre,
            target.weights[sample],
            finite(read_values(table.frame, table.rows[shown], slice(width))).T,
            target.classes,
            seed,
        )

    @cached_property
    def booster(self) -> Any:
        import xgboost

        matrix = np.full((len(self.values), self.explained.shape[1]), np.nan, np.float32)
        matrix[:, self.columns] = self.values
        parameters = {
            "num_parallel_tree": TREES,
            "max_depth": DEPTH,
            "min_child_weight": MIN_LEAF,
            "subsample": 0.632,
            "learning_rate": 1.0,
            "reg_lambda": 0.0,
            "seed": self.seed,
        }
        return xgboost.train(
            parameters, xgboost.DMatrix(matrix, self.labels, weight=self.weights), 1
        )

    def explanation(self, names: list[str]) -> Any:
        import shap
        import xgboost

        data = xgboost.DMatrix(self.explained)
        parts = self.booster.predict(data, pred_contribs=True, strict_shape=True).transpose(0, 2, 1)
        several = parts.shape[2] > 1
        parts = parts if several else parts[..., 0]
        return shap.Explanation(
            values=parts[:, :-1],
            base_values=parts[:, -1],
            data=self.explained,
            feature_names=names,
            output_names=np.asarray(self.classes, str).tolist() if several else None,
        )
