"""From block gains to z scores, and from z scores to p-values that allow for the search."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from quantsel.selection.blocks import FAR, PREVIOUS, TRUE, chance_variance

MAX_ALLOWANCE = 1.3
ALLOWANCE_SLOPE = 3.0
QUICK_ALLOWANCE = 0.3
CROWDING = 0.15
BATCHES, DRAWS, DIMENSIONS = 8, 250, 256


def slowness_allowance(slowness: np.ndarray) -> np.ndarray:
    """What to take off the z score of a feature that wanders like a price level.

    Such a feature remembers past labels, so training rows from after a fold betray what happened
    in it, and a random walk seems to revert. This is Dickey and Fuller's bias. It is bounded,
    whatever the sample's length, and vanishes for a feature that changes quickly.
    """
    return np.minimum(MAX_ALLOWANCE, ALLOWANCE_SLOPE * slowness)


@dataclass(frozen=True)
class GainTest:
    """Each feature's total gain, with three views of its variance."""

    gain: np.ndarray
    perfect: np.ndarray  # the gain if the SHAP values were proportional to the labels
    chance: np.ndarray  # under labels from other times
    observed: np.ndarray  # of the true labels, about the feature's fit, from block to block
    shadow: np.ndarray  # of the feature's shadow, which is fitted to noise alone
    blocks: int
    allowance: np.ndarray

    @classmethod
    def of(
        cls,
        gains: np.ndarray,
        squared: np.ndarray,
        reach: int,
        label_square: float,
        shadow: np.ndarray,
        allowance: np.ndarray,
    ) -> "GainTest":
        chance, within = chance_variance(gains, reach)
        true = gains[:, TRUE].astype(np.float64)
        gain, size = true.sum(axis=0), squared.sum(axis=0).clip(1e-30)
        count = max(2, int(squared.any(axis=1).sum()))  # a splitter may never test a block
        residual = true - gain / size * squared
        observed = (residual**2).sum(axis=0) * count / (count - 1) * chance / within + 1e-30
        perfect = np.sqrt(size * label_square)
        echo = gains[:, PREVIOUS] - gains[:, TRUE]
        echo, clear = echo.sum(axis=0), 2 * np.linalg.norm(echo, axis=0)
        # The bias only helps a bet on reversal. An effect that clearly follows the latest labels,
        # as volatility does, is held back by it instead.
        follows = echo > clear
        # Nor does it touch a feature with no memory of the labels, which only a quick one can show.
        unaware = (echo > -clear) & (allowance < QUICK_ALLOWANCE)
        return cls(gain, perfect, chance, observed, shadow, count, allowance * ~(follows | unaware))

    @property
    def correlation(self) -> np.ndarray:
        return self.gain / self.perfect

    @property
    def error(self) -> np.ndarray:
        """The standard error of the correlation."""
        return np.sqrt(np.maximum(self.chance, self.observed)) / self.perfect

    def score(self, stiff: np.ndarray) -> np.ndarray:
        """The lower of two z scores, since each variance has a blind spot that the other covers.

        Labels from other times miss noise that rises and falls with the feature, as returns do
        with volatility. The true blocks miss rare labels that happened not to occur.
        """
        # Folds train on each other, so whatever noise a forest fits counts twice. A stiff fit
        # pays for that already, by losing gain whenever it learns the wrong sign.
        refit = np.where(stiff, 0, self.shadow)
        z = self.gain / np.sqrt(self.chance + refit)
        by_chance = _unbounded(z, self.correlation) - self.allowance
        # Less two standard errors of its own, or the lower of two noisy scores would cost power.
        observed = self.observed / (1 + 2 * np.sqrt(2 / self.blocks))
        t = self.gain / np.sqrt(observed + refit)
        by_blocks = -ndtri(stdtr(self.blocks - 1, -t).clip(1e-300, 1 - 1e-16))
        return np.minimum(by_chance, by_blocks)


def _unbounded(z: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Correct a z score for the fact that a correlation cannot pass 1.

    Otherwise no fit, however close, could score above the root of the number of independent
    observations, which for volatility may be twenty in as many years.
    """
    squared = (correlation**2).clip(1e-12, 0.999)
    observations = z**2 / squared
    return np.sign(z) * np.sqrt(-(observations - 2).clip(0) * np.log1p(-squared))


class LuckiestScore:
    """The distribution of the best z score among features that predict nothing (max-T).

    Near-copies are lucky together, so they cost far less than Bonferroni's bound would charge.
    """

    def __init__(self, gains: np.ndarray, pool: Executor) -> None:
        self.width = gains.shape[2]
        chance = gains[:, FAR:].reshape(-1, self.width)
        # Adding rows together keeps the features' correlations, and makes the draws cheap.
        folded = np.zeros((DIMENSIONS, self.width), np.float32)
        for start in range(0, len(chance), DIMENSIONS):
            rows = chance[start : start + DIMENSIONS]
            folded[: len(rows)] += rows
        lengths = np.linalg.norm(folded, axis=0)
        unused = lengths == 0  # a forest that passed a feature over has still tried it
        folded[:, unused] = np.random.default_rng(1).normal(size=(DIMENSIONS, unused.sum()))
        folded /= np.linalg.norm(folded, axis=0)
        # The sum of a feature's squared correlations, less what sampling noise adds to it.
        crowd = ((folded @ folded.T @ folded) * folded).sum(axis=0) - self.width / DIMENSIONS
        self.handicap = CROWDING * np.log(crowd.clip(1) / crowd.clip(1).min())

        def best(normal: np.ndarray) -> list[np.ndarray]:
            draws = normal @ folded
            return [(sign * draws - self.handicap).max(axis=1) for sign in (1, -1)]

        self.maxima = np.sort(list(pool.map(best, _normal_draws())), axis=None)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        luckier = len(self.maxima) - np.searchsorted(self.maxima, scores)
        raw = ndtr(-scores)
        # Bonferroni's bound takes over beyond the reach of the draws.
        return ((luckier + 1) / (len(self.maxima) + 1)).clip(raw, self.width * raw)

    def threshold(self, alpha: float) -> float:
        allowed = int(alpha * (len(self.maxima) + 1))
        simulated = self.maxima[-allowed] if allowed else np.inf
        return float(np.clip(simulated, -ndtri(alpha), -ndtri(alpha / self.width)))


@cache
def _normal_draws() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((BATCHES, DRAWS, DIMENSIONS), np.float32)


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values.clip(0, 1))
