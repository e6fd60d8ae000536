"""Gains summed over blocks of time, against the labels and against labels from other times.

A label from another time is as slow, as skewed and as shared across symbols as the true one, but
no feature can predict it. Its gains therefore show how large a gain chance alone produces.
"""

from dataclasses import dataclass

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.dependence import autocorrelation, fading_lag
from quantsel.selection.shadows import View
from quantsel.selection.timeline import Timeline

MIN_BLOCKS, MAX_BLOCKS = 40, 128
# What a block sums: SHAP values squared, then times each version of the labels: the true ones,
# those of one bar earlier, and those from far-off times.
SQUARED, TRUE, PREVIOUS, FAR, VERSIONS = 0, 1, 2, 3, 24


@dataclass(frozen=True)
class Blocks:
    starts: np.ndarray  # each block's first row, then the end
    labels: np.ndarray  # outputs, rows, versions; the weights stand first
    reach: int  # how many neighbours on each side a block's labels are correlated with

    def __len__(self) -> int:
        return len(self.starts) - 1

    def empty_gains(self, test: View) -> "BlockGains":
        touched = np.flatnonzero(np.diff(np.searchsorted(test.rows, self.starts)))
        shape = (len(touched), VERSIONS, len(test.sources))
        return BlockGains(self, touched, np.zeros(shape, np.float32))


@dataclass
class BlockGains:
    blocks: Blocks
    numbers: np.ndarray
    gains: np.ndarray  # blocks, versions of the labels, columns

    def add(self, rows: np.ndarray, shap: np.ndarray) -> None:
        """Add the SHAP values of some ascending rows."""
        cuts = np.searchsorted(rows, self.blocks.starts[[self.numbers, self.numbers + 1]])
        pieces = [(at, a, b) for at, (a, b) in enumerate(cuts.T.tolist()) if a < b]
        for labels, values in zip(self.blocks.labels.take(rows, axis=1), shap, strict=True):
            for at, start, stop in pieces:
                piece = values[:, start:stop]
                sums = labels[start:stop].T @ piece.T
                sums[SQUARED] = np.vecdot(piece, piece * labels[start:stop, SQUARED])
                self.gains[at] += sums


def make_blocks(
    timeline: Timeline, outputs: np.ndarray, weights: np.ndarray, horizon: int, at_least: int
) -> Blocks:
    """Cut time into blocks that are, where the data allows, at least two horizons long."""
    times = timeline.n_times
    count = min(times, max(MIN_BLOCKS, at_least, min(MAX_BLOCKS, times // (2 * horizon))))
    starts = np.searchsorted(timeline.time, np.arange(count + 1) * times // count)
    weighted = (outputs * weights).astype(np.float32)
    labels = np.empty((VERSIONS, *weighted.shape), np.float32)
    labels[SQUARED], labels[TRUE] = weights, weighted
    # Steps of the golden ratio spread evenly, yet never fall in step with a daily or yearly cycle.
    shares = 0.1 + 0.8 * (np.arange(FAR, VERSIONS) * (5**0.5 - 1) / 2 % 1)
    for version, offset in enumerate([-1, *(times * shares).astype(int)], start=PREVIOUS):
        labels[version] = weighted.take(timeline.shifted(offset), axis=1)
    between = autocorrelation(np.add.reduceat(weighted, starts[:-1], axis=1), count // 5 + 1)
    reach = max(fading_lag(between, 1 / np.sqrt(count)), -(-horizon * count // times))
    return Blocks(starts, np.ascontiguousarray(labels.transpose(1, 2, 0)), reach)


@kernel
def chance_variance(gains: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance of total gain under labels from other times.

    Also returns the part of it that lies within blocks, without the covariance of neighbours.
    """
    count, versions, width = gains.shape
    within, across = np.zeros(width), np.zeros(width)
    for block in range(count):
        for other in range(block, min(block + reach + 1, count)):
            total = within if other == block else across
            for version in range(FAR, versions):
                first, second = gains[block, version], gains[other, version]
                for column in range(width):
                    total[column] += np.float64(first[column]) * second[column]
    for column in range(width):
        within[column] = within[column] / (versions - FAR) + 1e-30
        # The floor guards against an estimate that noise has driven towards zero.
        across[column] = within[column] + max(
            2 * across[column] / (versions - FAR), -within[column] / 5
        )
    return across, within
