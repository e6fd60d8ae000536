"""Fit a model to a sample. Its purged folds decide how many features to take, and what to believe.

1. The label's baseline is fitted: a constant, or HAR for volatility.
2. A ridge regression learns what the baseline leaves.
3. On a wide panel, a second one learns how its slopes vary with the state of the market.
4. Boosted trees learn what is left after that.

Each of 2 to 4 is multiplied by the slope that its forecasts earned on the folds. An estimator or
parameters that the user names take the place of all three.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, unknown
from quantsel.trading.model.forecaster import Forecaster
from quantsel.trading.model.learners import XGBOOST, Boosted, Estimated
from quantsel.trading.model.sample import Sample
from quantsel.trading.model.settings import Model
from quantsel.trading.model.threads import in_threads

# The usual ridge penalty is 1 at this many independent rows, and shrinks like a standard error.
_ROWS_AT_UNIT_PENALTY = 300
_LIGHTER_PENALTIES = np.array([1, 0.03, 0.001])
SIZES = (4, 8, 12, 16, 24, 32, 40)
# With nothing known to matter, folds cannot tell a few features' luck from their worth.
FEWEST_UNCONFIRMED = 16
_STATE_PENALTY = 0.3  # heavy, since these slopes rest on dates, however many the rows
_ADDED_TREES = {"n_estimators": 30, "learning_rate": 0.14}
# The added trees learn from no more than this, which is a fraction of a second's work.
_MOST_CELLS, _MOST_ROWS = 2_000_000, 100_000


class Fitted(NamedTuple):
    """A model of the whole sample, and the forecasts of its folds, on which a search is scored."""

    forecaster: Forecaster
    out_of_fold: pd.Series


Subsets = list[list[int]]  # the features' positions for each fold, and last for the whole sample


def every_fold(sample: Sample, features: Sequence[int]) -> Subsets:
    return [list(features)] * (len(sample.folds) + 1)


def choose_features(sample: Sample, core: Sequence[int], kept: Sequence[int] = ()) -> Subsets:
    """Take the screen's core, those `kept` by request, and as many as the folds favour.

    Each fold orders the features by its own past. The core has no part in that, because it was
    found with the folds' own labels, and would make a short list look better than it is.
    """
    most = min(sample.X.shape[1], SIZES[-1])
    penalty = _penalty(sample, every_fold(sample, range(sample.X.shape[1])))
    orders = [ridge.order(most, penalty) for ridge in sample.ridges]
    sizes = sorted({min(size, most) for size in SIZES if core or size >= FEWEST_UNCONFIRMED})
    solutions = [
        np.column_stack([ridge.solve(order[:size], penalty)[:, 0] for size in sizes])
        for ridge, order in zip(sample.ridges, orders, strict=True)
    ]
    # A wide panel has the rows to afford many weak features, so there the best size simply wins.
    slack = 0 if sample.blank.ranked else 1
    size = sizes[sample.judge.simplest(sample.out_of_fold(solutions), _unexplained(sample), slack)]
    most = max(most, len({*core, *kept}))
    return [list(dict.fromkeys([*core, *kept, *order[:size]]))[:most] for order in orders]


def fit(sample: Sample, model: Model | None, subsets: Subsets, seed: int, core: int = 0) -> Fitted:
    """Fit `model` to these features. With no model, the ridge regression is all.

    If the first `core` of them are known to matter, the added trees see those alone, since trees
    find a weak joint effect far sooner without other columns to split on.
    """
    names = sample.X.columns[subsets[-1]].tolist()
    terms, judge = sample.design.terms.shape[1], sample.judge
    linear = [np.zeros(terms + sample.X.shape[1])] * len(subsets)
    added = np.zeros(len(sample.tested_baseline))
    own = model if model and (model.params or model.estimator != XGBOOST) else None
    if names and not own:
        penalty = _penalty(sample, subsets)
        linear = [
            r.solve(some, penalty)[:, 0] for r, some in zip(sample.ridges, subsets, strict=True)
        ]
        added = sample.out_of_fold(linear)
        trust = judge.shrinkage(added, _unexplained(sample))
        linear, added = [trust * each for each in linear], trust * added

    changes = np.empty((0, 0))
    if names and model and not own and sample.state.size:
        solutions = [
            r.solve(some, _STATE_PENALTY)[:, 1:]
            for r, some in zip(sample.ridges, subsets, strict=True)
        ]
        varied = (sample.out_of_fold(solutions) * sample.state[sample.tested]).sum(axis=1)
        trust = judge.shrinkage(varied, _unexplained(sample) - added)
        changes, added = trust * solutions[-1][terms:][subsets[-1]], added + trust * varied

    learner, learner_weight = None, 0.0
    inputs = core if core and not own else len(names)
    if names and model and not sample.constant:
        learning = _Learning(sample, own, [some[:inputs] for some in subsets], linear, seed)
        left = _unexplained(sample) - added
        if own or learning.is_promising(left):
            learner, predicted = learning.fit_all()
            learner_weight = judge.shrinkage(predicted, left)
            added = added + learner_weight * predicted

    # Ranks were learnt, but a score is in standard deviations of the label itself.
    scale = judge.shrinkage(added, sample.outcome[sample.tested]) if sample.blank.ranked else 1.0
    coefficients, added = scale * linear[-1], scale * added
    forecaster = replace(
        sample.blank,
        learner=learner,
        estimator=learner and (own.estimator if own else XGBOOST),
        learner_inputs=inputs,
        learner_weight=scale * learner_weight,
        features=names,
        state_slopes=(scale * changes).tolist(),
    )
    if not own:
        knots = [] if forecaster.ranked else [sample.knots[at] for at in subsets[-1]]
        slopes = coefficients[terms:][subsets[-1]].tolist()
        forecaster = replace(forecaster, slopes=slopes, knots=knots)
    return _with_baseline(sample, forecaster, coefficients, added)


def use_factor(sample: Sample, name: str) -> Fitted:
    """One feature as the forecast."""
    if name not in sample.X:
        raise ConfigError(f"model.factor: {unknown('feature', name, sample.X.columns)}")
    forecaster = replace(sample.blank, features=[name], factor=True)
    return Fitted(forecaster, forecaster.predict(sample.X.iloc[sample.tested], sample.prices))


def _with_baseline(
    sample: Sample, forecaster: Forecaster, linear: np.ndarray, added: np.ndarray
) -> Fitted:
    """Put back the baseline and the units. A score is measured from its baseline, so has none."""
    linear = linear.copy()
    terms = linear[: sample.design.terms.shape[1]]
    if forecaster.volatility:
        terms += sample.ridges[-1].baseline
        added = added + sample.tested_baseline
        errors = sample.outcome - sample.design.times(linear, slice(0, len(sample.X)))
        # A mean of logarithms understates variance by a factor that the errors reveal.
        center, spread = forecaster.volatility
        factor = np.average(
            np.exp(2 * spread * errors * (sample.weight > 0)), weights=sample.weight
        )
        forecaster = replace(forecaster, volatility=(center + np.log(factor) / 2, spread))
    constant = terms[0] - terms[1:] @ sample.term_means
    forecaster = replace(forecaster, baseline=[float(constant), *terms[1:].tolist()])
    index = sample.X.index[sample.tested]
    forecasts = forecaster.in_units(added.astype(float), index, sample.prices)
    known = np.where(sample.unknown[sample.tested], np.nan, forecasts)
    return Fitted(forecaster, pd.Series(known, index, name="forecast"))


def _unexplained(sample: Sample) -> np.ndarray:
    return sample.target[sample.tested] - sample.tested_baseline


def _penalty(sample: Sample, subsets: Subsets) -> float:
    """The usual penalty, unless the folds clearly favour a lighter one."""
    penalties = np.sqrt(_ROWS_AT_UNIT_PENALTY / sample.independent_rows) * _LIGHTER_PENALTIES
    solutions = [
        np.column_stack([ridge.solve(own, penalty)[:, 0] for penalty in penalties])
        for ridge, own in zip(sample.ridges, subsets, strict=True)
    ]
    return penalties[sample.judge.simplest(sample.out_of_fold(solutions), _unexplained(sample))]


class _Learning:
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
                return self._learner(number)
            return self._predict(number, folds[number].test)

        # The largest first, so that the cores finish together.
        learner, *parts = in_threads(work, range(len(folds), -1, -1), "Fitting the model")
        return learner, np.concatenate([np.empty(0), *parts[::-1]])

    def _predict(self, fold: int, rows: slice) -> np.ndarray:
        return self._learner(fold).predict(self.sample.inputs(rows, self.subsets[fold]))

    def _learner(self, fold: int) -> Boosted | Estimated:
        if fold in self._learners:
            return self._learners[fold]
        sample, model, rows = self.sample, self.model, self.rows
        if fold < len(sample.folds):
            train = sample.folds[fold].train
            rows = rows[rows < len(train)]
            rows = rows[train[rows]]
        target = sample.target[rows] - sample.baseline(fold, rows)
        if self.linear[fold].any():
            target -= sample.design.times(self.linear[fold], rows)
        X, weight = (
            sample.inputs(rows, self.subsets[fold]),
            sample.weight[rows] if sample.weighted else None,
        )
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
