"""A caller's own tree estimator, explained by shap."""

import numpy as np
import shap
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from quantsel.errors import ConfigError
from quantsel.selection.engines.base import Explainer, enough_trees, gather
from quantsel.selection.sampling import column_chunks
from quantsel.selection.settings import Settings
from quantsel.selection.shadows import View
from quantsel.selection.table import Table
from quantsel.selection.target import Target


class EstimatorEngine:
    """Fits a fresh, seeded, single-threaded clone of the estimator for each forest."""

    def __init__(self, table: Table, target: Target, settings: Settings) -> None:
        estimator = settings.estimator
        self.target, self.settings = target, settings
        self.freedom = np.full(len(table.codes), np.inf)
        self.values = np.empty(table.codes.shape[::-1], np.float32)
        for columns in column_chunks(*table.codes.shape):
            self.values[:, columns] = table.finite_values(columns).T
        self.weighted = bool(np.ptp(target.weights))
        if self.weighted and not has_fit_parameter(estimator, "sample_weight"):
            raise ConfigError(f"{type(estimator).__name__} does not take sample weights")

    def fit(self, train: View, rng: np.random.Generator) -> Explainer:
        target, model = self.target, clone(self.settings.estimator)
        wanted = {"random_state": int(rng.integers(2**31)), "n_jobs": 1}
        if self.settings.max_depth is not None:
            wanted["max_depth"] = self.settings.max_depth
        if self.settings.n_estimators == "auto":
            depth = wanted.get("max_depth") or model.get_params().get("max_depth") or 0
            wanted["n_estimators"] = enough_trees(len(train.sources), depth if depth > 0 else 10)
        elif self.settings.n_estimators is not None:
            wanted["n_estimators"] = self.settings.n_estimators
        model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})
        labels, seen = target.labels[train.rows], np.zeros(1, int)
        if is_classifier(model):
            seen, labels = np.unique(labels, return_inverse=True)  # a fold may lack a rare class
            if len(seen) < 2:
                return self._nothing
            if isinstance(by_class := model.get_params().get("class_weight"), dict):
                names = np.asarray(target.classes)[seen]
                model.set_params(class_weight=dict(enumerate(by_class.get(n, 1) for n in names)))
        weights = {"sample_weight": target.weights[train.rows]} if self.weighted else {}
        model.fit(gather(self.values, train), labels, **weights)
        try:
            explainer = shap.TreeExplainer(model)
        except ValueError as error:
            raise ConfigError(f"shap cannot explain {type(model).__name__} as trees") from error

        def explain(view: View) -> np.ndarray:
            matrix = gather(self.values, view)
            values = explainer(matrix, check_additivity=False).values
            values = values.reshape(*matrix.shape, -1).T / target.scale
            if len(target.outputs) == 1:
                return values[-1:].astype(np.float32, order="C")
            out = self._nothing(view)
            out[seen] = values if len(values) > 1 else [-values[0], values[0]]
            return out

        return explain

    def _nothing(self, view: View) -> np.ndarray:
        return np.zeros((len(self.target.outputs), len(view.sources), len(view.rows)), np.float32)
