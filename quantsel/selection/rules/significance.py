"""From z scores to p-values that allow for all the tests made."""

from concurrent.futures import Executor
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

CROWD_PENALTY = 0.15  # for each factor of e in the number of tests that share a test's luck
BATCHES, DRAWS, DIMENSIONS = 8, 250, 256


class MaxT:
    """The distribution of the best score among tests of nothing (Westfall and Young's max-T).

    Near-copies are lucky together, so they cost far less than Bonferroni's bound would charge.
    A test's score is its z score less its entry in `penalties`, which weights the tests.
    """

    def __init__(self, chance: np.ndarray, penalties: np.ndarray, pool: Executor) -> None:
        """`chance` comes from `sketch`. A column of zeros stands for an independent test."""
        chance, unused = chance.copy(), ~chance.any(axis=0)
        chance[:, unused] = np.random.default_rng(1).normal(size=(DIMENSIONS, unused.sum()))
        chance /= np.linalg.norm(chance, axis=0)
        # The sum of a test's squared correlations, less what sampling noise adds to it. Weighting
        # by it keeps fifty windows of one indicator from hiding a lone feature.
        crowd = ((chance @ chance.T @ chance) * chance).sum(axis=0) - len(penalties) / DIMENSIONS
        self.penalties = penalties + CROWD_PENALTY * np.log(crowd.clip(1))
        self.penalties = (self.penalties - self.penalties.min()).astype(np.float32)

        def best(normal: np.ndarray) -> list[np.ndarray]:
            draws = normal @ chance
            return [(sign * draws - self.penalties).max(axis=1) for sign in (1, -1)]

        self.maxima = np.sort(list(pool.map(best, _normal_draws())), axis=None)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        luckier = len(self.maxima) - np.searchsorted(self.maxima, scores)
        raw = ndtr(-scores)
        # Bonferroni's bound takes over beyond the reach of the draws.
        return ((luckier + 1) / (len(self.maxima) + 1)).clip(raw, len(self.penalties) * raw)

    def threshold(self, alpha: float) -> float:
        allowed = int(alpha * (len(self.maxima) + 1))
        simulated = self.maxima[-allowed] if allowed else np.inf
        return float(np.clip(simulated, -ndtri(alpha), -ndtri(alpha / len(self.penalties))))


def sketch(chance_gains: np.ndarray) -> np.ndarray:
    """Add rows of gains under chance together, which keeps the columns' correlations."""
    folded = np.zeros((DIMENSIONS, chance_gains.shape[1]), np.float32)
    for start in range(0, len(chance_gains), DIMENSIONS):
        rows = chance_gains[start : start + DIMENSIONS]
        folded[: len(rows)] += rows
    return folded


@cache
def _normal_draws() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((BATCHES, DRAWS, DIMENSIONS), np.float32)


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values.clip(0, 1))
