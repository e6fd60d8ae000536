"""The default rule: a feature must predict rows that its forest never saw, beyond chance."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from quantsel.errors import DataError
from quantsel.selection.blocks import TRUE, VERSIONS, add_blocks, make_blocks
from quantsel.selection.dependence import (
    label_memory,
    measure_dependence,
    measure_slowness,
    without_regimes,
)
from quantsel.selection.engines.base import ForestSpec
from quantsel.selection.rules.base import (
    CONFIRMED,
    REJECTED,
    TENTATIVE,
    Job,
    Outcome,
    Problem,
    Rule,
)
from quantsel.selection.rules.significance import (
    GainTest,
    LuckiestScore,
    benjamini_hochberg,
    slowness_allowance,
)
from quantsel.selection.shadows import View, shifted_view
from quantsel.selection.tally import LABEL_SQUARE, Reading

TRIALS, TREES, DEPTH, MIN_LEAF = 10, 32, 5, 10
BEYOND_DOUBT = 0.1


class HoldoutRule(Rule):
    """Scores held-out SHAP gain over purged folds, and tests it against the luckiest of all."""

    score_name = "held-out evidence (z score)"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        settings, timeline = self.settings, problem.timeline
        self.trials = settings.n_trials or TRIALS
        self.folds = len(problem.splits) if problem.splits else int(settings.cv)
        self.most_jobs = self.trials * self.folds
        dependence = measure_dependence(timeline, problem.target.outputs, problem.table)
        self.horizon = settings.horizon or dependence.horizon
        memory = max(self.horizon, dependence.horizon)
        self.gap = memory if memory > 1 or settings.horizon else 0
        if timeline.n_times < max(2 * self.folds, 4 * self.horizon):
            raise DataError(
                f"too few rows for the folds: {timeline.n_times} points in time cannot hold "
                f"{self.folds} folds of labels that span {self.horizon}"
            )
        span = settings.horizon or 1
        tested = without_regimes(timeline, problem.target.outputs, span, dependence.horizon)
        if tested is not problem.target.outputs:
            memory = max(span, len(label_memory(timeline, tested)))
        self.blocks = make_blocks(
            timeline, problem.target, tested, memory, self.folds, len(problem.columns), problem.pool
        )
        self.least_error = np.sqrt(dependence.inflation[problem.columns] / len(timeline.rows))
        self.spec = ForestSpec(
            n_trees=settings.n_estimators or TREES,
            max_depth=settings.max_depth or DEPTH,
            min_leaf=MIN_LEAF,
            caution=dependence,
        )
        shares = np.random.default_rng(problem.seed).uniform(0.2, 0.8, self.trials)
        self.offsets = (shares * timeline.n_times).astype(int)
        slowness = measure_slowness(timeline, problem.table, problem.pool)
        self.allowance = slowness_allowance(slowness[problem.columns])

        count, width = len(self.blocks.starts) - 1, len(problem.columns)
        self.gains = np.zeros((count, VERSIONS, width), np.float32)
        self.squares = np.zeros((count, width), np.float32)
        self.trial_gain, self.trial_variance = np.zeros((2, 2 * width))
        self.shadow_variance = np.zeros(width)
        self.label_square = 0.0
        self.tests: list[GainTest] = []

    def batches(self) -> Iterator[list[Job]]:
        yield [Job(*divmod(at, self.folds), self.problem.columns) for at in range(self.most_jobs)]

    def views(self, job: Job, rng: np.random.Generator) -> tuple[View, View]:
        timeline = self.problem.timeline
        if self.problem.splits:
            train, test = self.problem.splits[job.fold]
            train = np.intersect1d(train, timeline.apart_from(test, self.gap), assume_unique=True)
        else:
            test = self._fold(job)
            train = timeline.apart_from(test, self.gap)
        if len(train) < 2:
            raise DataError(
                f"too few rows for the folds: fold {job.fold + 1} has no training rows more than "
                f"{self.gap} bars from its test rows; use contiguous folds or a shorter horizon"
            )
        offset = self.offsets[job.trial]
        return (
            shifted_view(train, job.columns, timeline.shifted(offset, train)),
            shifted_view(test, job.columns, timeline.shifted(offset, test)),
        )

    def _fold(self, job: Job) -> np.ndarray:
        """A run of whole blocks. The cuts move on with each trial, wrapping round the end."""
        count, starts = len(self.gains), self.blocks.starts
        turn = job.trial * count // self.most_jobs
        first, stop = (turn + (job.fold + side) * count // self.folds for side in (0, 1))
        wrapped = np.arange(starts[max(first - count, 0)], starts[max(stop - count, 0)])
        return np.append(wrapped, np.arange(starts[min(first, count)], starts[min(stop, count)]))

    def record(self, job: Job, reading: Reading) -> None:
        width, gains = len(job.columns), reading.block_gains
        add_blocks(self.gains, self.squares, reading.blocks, gains, reading.block_squares)
        self.label_square += reading.sums[LABEL_SQUARE, 0]
        self.trial_gain += gains[:, TRUE].sum(axis=0)
        self.trial_variance += reading.chance
        if job.fold < self.folds - 1:
            return
        self.shadow_variance += self.trial_variance[width:]
        # The gains are a sum of so many trials, and their variance grows with the square.
        noise = self.shadow_variance * (job.trial + 1)
        self.tests.append(
            GainTest.of(
                self.gains,
                self.squares,
                self.blocks.reach,
                self.label_square,
                noise,
                self.allowance,
            )
        )
        allowance = np.append(self.tests[-1].allowance, self.allowance)
        self.score_trial(job.columns, self.trial_gain / np.sqrt(self.trial_variance) - allowance)
        self.trial_gain[:] = self.trial_variance[:] = 0

    def outcome(self, stiff: np.ndarray) -> Outcome:
        alpha, columns = self.settings.alpha, self.problem.columns
        scores = np.array([test.score(stiff[columns]) for test in self.tests])
        raw = ndtr(-scores)
        hits = np.array(self.trial_scores)[:, columns] > np.array(self.best_shadow)[:, None]
        beats_shadows = 2 * hits.cumsum(axis=0) > np.arange(1, self.trials + 1)[:, None]
        if self.settings.error_rate == "fdr":
            adjusted = np.array([benjamini_hochberg(row) for row in raw])
            confirmed = adjusted <= alpha
            threshold = float(-ndtri(alpha * max(1, confirmed[-1].sum()) / len(columns)))
        else:
            luckiest = LuckiestScore(self.gains, self.problem.pool)
            scores = scores - luckiest.handicap
            adjusted = luckiest.p_values(scores)
            # A shadow can predict too, as when a weekday is shifted by whole weeks.
            confirmed = (adjusted <= alpha) & (beats_shadows | (adjusted <= alpha * BEYOND_DOUBT))
            threshold = luckiest.threshold(alpha)
        tentative = beats_shadows | (adjusted <= alpha)
        decisions = np.select([confirmed, tentative], [CONFIRMED, TENTATIVE], REJECTED)
        return Outcome(
            decisions=self.spread(decisions, REJECTED),
            score=self.spread(scores[-1], np.nan),
            threshold=threshold,
            p_value=self.spread(adjusted[-1], 1.0),
            raw_p_value=self.spread(raw[-1], 1.0),
            effect_error=self.spread(np.maximum(self.tests[-1].error, self.least_error), np.nan),
        )
