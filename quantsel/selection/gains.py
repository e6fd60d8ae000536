"""From gains, summed by block of time, to z scores.

A column's *gain* is the sum over held-out rows of its SHAP value times the centred label. It is
above zero if the forest pushes rows that it never saw the right way.
"""

from functools import cached_property

import numpy as np
from scipy.special import chdtri, ndtri, stdtr

from quantsel.selection.blocks import PREVIOUS, TRUE, Blocks, add_blocks, chance_variance
from quantsel.selection.tally import CHANCE_SQUARE, GAIN_SQUARE, LABEL_SQUARE, SUMS, Reading

PRETEST_LEVEL = 0.05


class Gains:
    """The running sums of some columns' readings."""

    def __init__(self, blocks: Blocks, width: int) -> None:
        count, self.reach = len(blocks.starts) - 1, blocks.reach
        self.by_block = np.zeros((count, blocks.labels.shape[2], width), np.float32)
        self.squares = np.zeros((count, width), np.float32)
        self.sums = np.zeros((SUMS, width))

    def add(self, reading: Reading) -> None:
        """Add a reading's first columns."""
        new = reading.block_gains, reading.block_squares
        add_blocks(self.by_block, self.squares, reading.blocks, *new)
        vars(self).pop("variances", None)
        self.sums += reading.sums[:, : self.sums.shape[1]]

    def z_scores(self, refit: np.ndarray | float = 0.0) -> np.ndarray:
        """Each gain over its standard error. `refit` is added to the variance."""
        gain = self.by_block[:, TRUE].sum(axis=0, dtype=np.float64)
        chance, observed, blocks = self.variances
        z = gain / np.sqrt(chance + refit)
        # Fisher's transformation. A correlation cannot pass 1, so without it no fit could score
        # above the root of the number of independent observations.
        correlation = np.abs(gain / self._perfect_gain()).clip(1e-6, 0.9995)
        z = np.sign(z) * np.arctanh(correlation) * np.sqrt(((z / correlation) ** 2 - 3).clip(0))
        # The blocks' own variance assumes least but is noisy, so it rules only if clearly larger.
        t = gain / np.sqrt(observed + refit)
        by_blocks = -np.sign(t) * ndtri(stdtr(blocks - 1, -np.abs(t)).clip(1e-300))
        larger = observed > chance * chdtri(blocks - 1, PRETEST_LEVEL) / (blocks - 1)
        return np.where(larger & (np.abs(by_blocks) < np.abs(z)), by_blocks, z)

    def correlation_errors(self) -> np.ndarray:
        """The standard error of each column's correlation with the label."""
        return np.sqrt(np.maximum(*self.variances[:2])) / self._perfect_gain()

    def follows_labels(self) -> np.ndarray:
        """Whether a column fits the previous bar's label clearly better than its own."""
        excess = self.by_block[:, PREVIOUS] - self.by_block[:, TRUE]
        return excess.sum(axis=0) > 2 * np.linalg.norm(excess, axis=0)

    def _perfect_gain(self) -> np.ndarray:
        return np.sqrt(self.squares.sum(axis=0) * self.sums[LABEL_SQUARE]).clip(1e-30)

    @cached_property
    def variances(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The variance under labels from other times, that between blocks, and the blocks."""
        chance, within = chance_variance(self.by_block, self.reach)
        true, size = self.by_block[:, TRUE].astype(np.float64), self.squares.sum(axis=0)
        blocks = max(2, int(self.squares.any(axis=1).sum()))  # a splitter may never test a block
        residual = true - true.sum(axis=0) / size.clip(1e-30) * self.squares
        observed = (residual**2).sum(axis=0) * blocks / (blocks - 1) * chance / within + 1e-30
        # White's correction, for noise that rises and falls with the feature. Of the ratio, twice
        # the squared correlation is the effect itself and not noise.
        white = self.sums[GAIN_SQUARE] / self.sums[CHANCE_SQUARE].clip(1e-30)
        white -= 2 * (true.sum(axis=0) / self._perfect_gain()) ** 2
        return chance * white.clip(1), observed, blocks
