"""The default rule: a feature must predict rows that its forest never saw, beyond chance."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from quantsel.errors import DataError
from quantsel.selection.blocks import FAR, MIN_BLOCKS, make_blocks
from quantsel.selection.dependence import (
    label_memory,
    measure_slowness,
    rows_per_observation,
    without_regimes,
)
from quantsel.selection.engines.base import ForestSpec, Guidance
from quantsel.selection.gains import Gains
from quantsel.selection.interactions import find_interactions
from quantsel.selection.rules.base import (
    CONFIRMED,
    REJECTED,
    TENTATIVE,
    DecisionRule,
    Job,
    Outcome,
    Problem,
)
from quantsel.selection.rules.significance import DIMENSIONS, MaxT, benjamini_hochberg, sketch
from quantsel.selection.shadows import View, shifted_view
from quantsel.selection.tally import Reading

TRIALS, TREES, DEPTH, MIN_LEAF = 5, 32, 5, 10
LARGE, FEWER_TRIALS = 50_000_000, 3  # cells from which time matters more than smoother scores
# Taken off the z score of a spread, or of a second round. It gives those tests a twentieth of
# the weight of a feature's own, so they hardly raise the bar for the others.
SECONDARY_PENALTY = 0.9
# A feature that wanders like a price level remembers past labels, so training rows from after a
# fold betray what happened in it, and a random walk seems to revert (Dickey and Fuller's bias).
# The bias is bounded whatever the sample's length, and vanishes for a quick feature.
SLOWNESS, UNIT_ROOT_BIAS = (0.05, 0.45), (0.0, 1.3)  # in a line between these, and flat outside
# A shadow can predict too, as when a weekday is shifted by whole weeks. It cannot veto a feature
# whose p-value is this share of alpha.
BEYOND_VETO = 0.1


class HoldoutRule(DecisionRule):
    """Scores held-out SHAP gain over purged folds, and tests it against the luckiest of all."""

    score_name = "held-out evidence (z score)"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        settings, timeline, table = self.settings, problem.timeline, problem.table
        self.trials = settings.n_trials or (TRIALS if table.codes.size < LARGE else FEWER_TRIALS)
        self.folds = len(problem.splits) if problem.splits else int(settings.cv)
        self.most_jobs = self.trials * self.folds
        span, memory = settings.horizon or 1, len(label_memory(timeline, self.target.outputs))
        self.horizon = settings.horizon or memory
        self.gap = max(span, memory) if memory > 1 or settings.horizon else 0
        if timeline.by == "era" and not settings.horizon:
            # With no symbols to follow, overlap cannot be seen, so allow as much as a block holds.
            span = self.gap = max(self.gap, timeline.n_times // MIN_BLOCKS + 1)
        if timeline.by == "group" and problem.splits and not settings.horizon:
            self.gap = 0  # a splitter deals groups out in no order
        if timeline.n_times < max(2 * self.folds, 4 * self.horizon):
            raise DataError(
                f"too few rows for the folds: {timeline.n_times} points in time cannot hold "
                f"{self.folds} folds of labels that span {self.horizon}"
            )
        self.target = without_regimes(timeline, self.target, span, memory)
        correlation = label_memory(timeline, self.target.outputs)
        # Given columns join the forest, so that it can find what works only together with them.
        self.columns = np.union1d(problem.columns, table.given)
        memory, width = max(span, len(correlation)), len(self.columns)
        self.blocks = make_blocks(timeline, self.target, memory, self.folds, problem.pool)

        features = self.columns[self.columns < table.n_features]
        interactions = find_interactions(
            table, features, self.target, self.blocks, settings.alpha, problem.pool
        )
        self.terms = interactions.significant
        noise = rows_per_observation(timeline, self.target, correlation)
        self.spec = ForestSpec(
            n_trees=settings.n_estimators or TREES,
            max_depth=settings.max_depth or DEPTH,
            min_leaf=MIN_LEAF,
            guidance=Guidance(noise, interactions.openings),
        )
        shares = np.random.default_rng(problem.seed).uniform(0.2, 0.8, self.trials)
        self.offsets = (shares * timeline.n_times).astype(int)
        slowness = measure_slowness(timeline, table, problem.pool)[self.columns]
        self.bias = np.interp(slowness, SLOWNESS, UNIT_ROOT_BIAS)
        self.penalties = SECONDARY_PENALTY * (self.columns >= table.n_features)
        self.tested = np.isin(self.columns, problem.columns)

        self.gains, self.trial_gains = Gains(self.blocks, width), Gains(self.blocks, 2 * width)
        self.shadow_variance = np.zeros(width)
        self.z_scores: list[np.ndarray] = []

    def batches(self) -> Iterator[list[Job]]:
        yield [Job(*divmod(at, self.folds), self.columns) for at in range(self.most_jobs)]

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
        shifted = timeline.shifted(self.offsets[job.trial])
        return (
            shifted_view(train, job.columns, shifted[train]),
            shifted_view(test, job.columns, shifted[test]),
        )

    def _fold(self, job: Job) -> np.ndarray:
        """A run of whole blocks. The cuts move on with each trial, wrapping round the end."""
        count, starts = len(self.blocks.starts) - 1, self.blocks.starts
        turn = job.trial * count // self.most_jobs
        first, stop = (turn + (job.fold + side) * count // self.folds for side in (0, 1))
        wrapped = np.arange(starts[max(first - count, 0)], starts[max(stop - count, 0)])
        return np.append(wrapped, np.arange(starts[min(first, count)], starts[min(stop, count)]))

    def record(self, job: Job, reading: Reading) -> None:
        self.gains.add(reading)
        self.trial_gains.add(reading)
        if job.fold < self.folds - 1:
            return
        # Folds train on each other, so noise that a forest fits raises the gain twice over. A
        # shadow is fitted to noise alone, and so measures the extra variance. One degree of
        # freedom is free: a lone slope loses as much whenever it learns the wrong sign.
        width = len(self.columns)
        self.shadow_variance += self.trial_gains.variances[0][width:]
        # The gains are a sum of so many trials, and their variance grows with the square.
        refit = self.shadow_variance * (job.trial + 1) * (1 - 1 / self.freedom[self.columns])
        # The bias only helps a bet on reversal. An effect that follows the latest labels, as
        # volatility does, is held back by it instead.
        bias = self.bias * ~self.gains.follows_labels()
        self.z_scores.append(self.gains.z_scores(refit) - bias)

        scores = self.trial_gains.z_scores() - np.append(bias, self.bias)
        scores -= np.tile(self.penalties, 2)
        self.score_trial(self.columns[self.tested], scores[np.tile(self.tested, 2)])
        self.trial_gains = Gains(self.blocks, 2 * width)

    def outcome(self, earlier: Sequence[DecisionRule] = ()) -> Outcome:
        """Judge each feature by its best test in this round or an earlier one."""
        rounds = [rule for rule in (*earlier, self) if isinstance(rule, HoldoutRule)]
        table, alpha = self.problem.table, self.settings.alpha
        parts = zip(*(rule._tests(number) for number, rule in enumerate(rounds)), strict=True)
        places, penalties, errors, z, beats_shadows, chance = map(np.hstack, parts)
        owners = table.owners[places % self.width]
        # Spreads that looked too weak to test have had their chance at luck all the same.
        untested = table.spreads.passed_over
        penalties = np.append(penalties, np.full(untested, SECONDARY_PENALTY))
        if self.settings.error_rate == "familywise":
            chance = np.hstack([chance, np.zeros((DIMENSIONS, untested), np.float32)])
            max_t = MaxT(chance, penalties, self.problem.pool)
            penalties = max_t.penalties
        scores = z - penalties[: len(places)]

        order = np.lexsort((-scores[-1], owners))
        features, firsts = np.unique(owners[order], return_index=True)
        best = order[firsts]
        scores, beats_shadows = scores[:, best], beats_shadows[:, best]
        # Bonferroni's bound over a feature's own tests.
        chances = ndtr(-(scores[:, np.searchsorted(features, owners)] + penalties[: len(places)]))
        raw = np.add.reduceat(chances[:, order], firsts, axis=1).clip(max=1)
        if self.settings.error_rate == "familywise":
            adjusted, threshold = max_t.p_values(scores).clip(raw), max_t.threshold(alpha)
            confirmed = adjusted <= alpha * np.where(beats_shadows, 1, BEYOND_VETO)
        else:
            adjusted = np.array([benjamini_hochberg(row) for row in raw])
            confirmed = adjusted <= alpha
            threshold = float(-ndtri(alpha * max(1, confirmed[-1].sum()) / len(features)))
        tentative = beats_shadows | (adjusted <= alpha)
        decisions = np.select([confirmed, tentative], [CONFIRMED, TENTATIVE], REJECTED)
        sources = np.arange(self.width)
        sources[features] = places[best]
        return Outcome(
            decisions=self.scatter(decisions, REJECTED, features),
            score=self.scatter(scores[-1], np.nan, features),
            threshold=threshold,
            p_value=self.scatter(adjusted[-1], 1.0, features),
            raw_p_value=self.scatter(raw[-1], 1.0, features),
            effect_error=self.scatter(errors[best], np.nan, features),
            sources=sources,
        )

    def _tests(self, round_number: int) -> tuple[np.ndarray, ...]:
        """What `outcome` needs to know of each tested column, along the last axis."""
        hits = np.array(self.trial_scores)[:, self.columns] > np.array(self.best_shadow)[:, None]
        parts = (
            self.columns + round_number * self.width,
            self.penalties + round_number * SECONDARY_PENALTY,
            self.gains.correlation_errors(),
            np.array(self.z_scores),
            2 * hits.cumsum(axis=0) > np.arange(1, self.trials + 1)[:, None],
            sketch(self.gains.by_block[:, FAR:].reshape(-1, len(self.columns))),
        )
        return tuple(part[..., self.tested] for part in parts)
