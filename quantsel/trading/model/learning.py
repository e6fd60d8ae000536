"""Fit trees, or the user's estimator, to each fold of a sample."""

from typing import Any

import numpy as np

from quantsel.trading.model.learners import XGBOOST, Boosted, Estimated
from quantsel.trading.model.sample import Sample, Subsets
from quantsel.trading.model.settings import Model
from quantsel.trading.model.threads import in_threads

_ADDED_TREES = {"n_estimators": 30, "learning_rate": 0.14}
# The added trees learn from no more than this, which is a fraction of a second's work.
_MOST_CELLS, _MOST_ROWS = 2_000_000, 100_000


class Learning:
    """Fits of the user's model, or with None of the added trees, to what the linear fits leave."""

    def __init__(
        self,
        sample: Sample,
        model: Model | None,
        subsets: Subsets,
        linear: list[np.ndarray],
        seed: int,
    ) -> None:
        self.sample, self.subsets, self.linear, self.seed = sample, subsets, linear, seed
        self.model = model or Model(params=_ADDED_TREES)
        self.rows = np.flatnonzero(sample.weight)
        most = np.clip(_MOST_CELLS // len(subsets[-1]), _MOST_ROWS // 10, _MOST_ROWS)
        if model is None and len(self.rows) > most:  # overlapping rows repeat each other
            self.rows = np.sort(np.random.default_rng(seed).choice(self.rows, most, replace=False))
        self._learners: dict[int, Any] = {}

    def is_promising(self, left: np.ndarray) -> bool:
        """Whether trees from one early fold find anything after it. If not, the rest are spared."""
        sample = self.sample
        if not sample.folds:
            return False
        early = (len(sample.folds) - 1) // 2
        later = slice(sample.folds[early].test.start, None)
        predicted = np.zeros(len(left))
        predicted[later.start - sample.tested.start :] = self._predict(early, later)
        slope, error = sample.judge.slope(predicted, left)
        return bool(slope > error)

    def fit_all(self) -> tuple[Any, np.ndarray]:
        """The learner of the whole sample, and each fold's predictions."""
        folds = self.sample.folds

        def work(number: int) -> Any:
            if number == len(folds):
                return self.learner(number)
            return self._predict(number, folds[number].test)

        # The largest first, so that the cores finish together.
        learner, *parts = in_threads(work, range(len(folds), -1, -1), "Fitting the model")
        return learner, np.concatenate([np.empty(0), *parts[::-1]])

    def _predict(self, fold: int, rows: slice) -> np.ndarray:
        return self.learner(fold).predict(self.sample.inputs(rows, self.subsets[fold]))

    def learner(self, fold: int) -> Boosted | Estimated:
        """The fit to a fold's past, or past the last fold, to the whole sample."""
        if fold in self._learners:
            return self._learners[fold]
        sample, model, rows = self.sample, self.model, self.rows
        if fold < len(sample.folds):
            train = sample.folds[fold].train
            rows = rows[rows < len(train)]
            rows = rows[train[rows]]
        target = sample.target[rows] - sample.baseline(fold, rows)
        if self.linear:
            target -= sample.design.times(self.linear[fold], rows)
        X = sample.inputs(rows, self.subsets[fold])
        weight = sample.weight[rows] if sample.weighted else None
        learner: Boosted | Estimated
        # A classifier cannot fit one class, whereas trees simply forecast the base rate.
        if model.estimator == XGBOOST or np.ptp(target) == 0:
            names = sample.X.columns[self.subsets[fold]].tolist()
            params = model.params if model.estimator == XGBOOST else {}
            learner = Boosted.fit(X, target, weight, params, self.seed, names)
        else:
            learner = Estimated.fit(model.estimator, X, target, weight, model.params, self.seed)
        self._learners[fold] = learner
        return learner
