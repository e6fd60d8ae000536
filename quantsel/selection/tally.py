"""Sums over held-out SHAP values, taken a chunk at a time so that memory stays flat."""

from typing import NamedTuple

import numpy as np

from quantsel.selection.blocks import FAR, TRUE, Blocks
from quantsel.selection.compiled import kernel
from quantsel.selection.engines.base import Explainer
from quantsel.selection.sampling import even_sample
from quantsel.selection.shadows import View
from quantsel.selection.target import Target

TILE_ROWS = 128
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 1 << 21
# The sums. The last two are of each row's squared gain, under its label and under far-off ones.
ROWS, LABEL_SQUARE, ABSOLUTE, SQUARE, GAIN, GAIN_SQUARE, CHANCE_SQUARE, SUMS = range(8)


class Reading(NamedTuple):
    """What one forest showed on its held-out rows, for the features and then the shadows."""

    columns: np.ndarray
    sums: np.ndarray  # the sums above, by column of the view
    blocks: np.ndarray  # the numbers of the blocks that it was tested on
    block_gains: np.ndarray  # those blocks, versions of the labels, columns
    block_squares: np.ndarray  # those blocks, columns
    places: np.ndarray  # where its sampled rows stand in the sample
    sample_shap: np.ndarray  # those rows, outputs, features

    @property
    def mean_abs_shap(self) -> np.ndarray:
        return self.sums[ABSOLUTE] / self.sums[ROWS]

    @property
    def gain(self) -> np.ndarray:
        """SHAP value times centred label, summed: above zero if the forest pushes the right way."""
        return self.sums[GAIN]

    @property
    def gain_variance(self) -> np.ndarray:
        """The variance of `gain` if rows were independent."""
        return (self.sums[GAIN_SQUARE] - self.gain**2 / self.sums[ROWS]).clip(1e-30)


class Tally:
    """Takes readings on any thread, and adds them up on one."""

    chunk_cells = 1 << 20

    def __init__(self, target: Target, blocks: Blocks, width: int) -> None:
        self.target, self.blocks = target, blocks
        outputs, rows = target.outputs.shape
        size = min(SAMPLE_ROWS, max(50, SAMPLE_CELLS // (width * outputs)))
        self.sample = even_sample(rows, size)
        self._place = np.full(rows, -1, np.int32)
        self._place[self.sample] = np.arange(len(self.sample))
        self.sums = np.zeros((SUMS, width))
        self._sample_shap = np.zeros((len(self.sample), outputs, width), np.float32)
        self._sample_counts = np.zeros((len(self.sample), 1, width), np.float32)

    def read(self, explain: Explainer, test: View) -> Reading:
        """Explain the rows of `test`, which ascend, and sum over them."""
        blocks, target = self.blocks, self.target
        outputs, width = len(target.outputs), len(test.sources)
        cuts = np.searchsorted(test.rows, blocks.starts)
        touched = np.flatnonzero(cuts[1:] > cuts[:-1])
        places = self._place[test.rows]
        sampled = np.flatnonzero(places >= 0)
        reading = Reading(
            test.columns,
            np.zeros((SUMS, width)),
            touched,
            np.zeros((len(touched), blocks.labels.shape[2], width), np.float32),
            np.zeros((len(touched), width), np.float32),
            places[sampled],
            np.empty((len(sampled), outputs, len(test.columns)), np.float32),
        )
        size = max(2 * TILE_ROWS, self.chunk_cells // (width * outputs))
        for start in range(0, len(test.rows), size):
            chunk = test.subset(slice(start, start + size))
            self.read_chunk(reading, explain, chunk, cuts - start, sampled - start)
        return reading

    def read_chunk(
        self,
        reading: Reading,
        explain: Explainer,
        chunk: View,
        cuts: np.ndarray,
        sampled: np.ndarray,
    ) -> None:
        """`cuts` and `sampled` are the positions of block starts and sampled rows. They count from
        the chunk's first row, and may lie outside it."""
        shap = explain(chunk)
        _add_chunk(reading, shap, chunk.rows, cuts, self.blocks.labels, self.target.weights)
        _keep_sample(reading.sample_shap, shap, sampled)

    def add(self, reading: Reading) -> None:
        _add_reading(reading, self.sums, self._sample_shap, self._sample_counts)

    @property
    def mean_abs_shap(self) -> np.ndarray:
        return self.sums[ABSOLUTE] / self.sums[ROWS].clip(1e-30) * self.target.scale

    @property
    def effects(self) -> np.ndarray:
        """The correlation of held-out SHAP values with the label."""
        return self.sums[GAIN] / np.sqrt(self.sums[SQUARE] * self.sums[LABEL_SQUARE]).clip(1e-30)

    @property
    def rows_held_out(self) -> np.ndarray:
        """About how many distinct rows each feature was explained on."""
        return ((self._sample_counts[:, 0] > 0).mean(axis=0) * len(self._place)).clip(1)

    def sample_shap(self) -> tuple[np.ndarray, np.ndarray]:
        """The sampled rows that were ever held out, and their SHAP (rows, outputs, features)."""
        seen = self._sample_counts.any(axis=(1, 2))
        means = self._sample_shap[seen] / self._sample_counts[seen].clip(1)
        return self.sample[seen], means * self.target.scale


@kernel
def _add_chunk(
    reading: Reading,
    shap: np.ndarray,
    rows: np.ndarray,
    cuts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> None:
    for at, block in enumerate(reading.blocks):
        end = min(cuts[block + 1], len(rows))
        for start in range(max(cuts[block], 0), end, TILE_ROWS):
            tile = rows[start : min(start + TILE_ROWS, end)]
            for output in range(len(shap)):
                _add_tile(reading, at, shap[output], start, tile, labels[output], weights)
            for row in tile:
                reading.sums[ROWS, 0] += weights[row]
    for column in range(shap.shape[1]):
        for total in (ROWS, LABEL_SQUARE):
            reading.sums[total, column] = reading.sums[total, 0]


@kernel
def _add_tile(
    reading: Reading,
    block: int,
    shap: np.ndarray,
    start: int,
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Every sum is a matrix product, on a tile small enough to stay in the cache."""
    width, versions, size = len(shap), labels.shape[1], len(rows)
    linear, quadratic = np.empty((size, versions), np.float32), np.zeros((3, size), np.float32)
    for at, row in enumerate(rows):
        for version in range(versions):
            linear[at, version] = labels[row, version]
        for version in range(FAR, versions):
            quadratic[2, at] += linear[at, version] ** 2 / (versions - FAR)
        quadratic[0, at], quadratic[1, at] = weights[row], labels[row, TRUE] ** 2
        reading.sums[LABEL_SQUARE, 0] += quadratic[1, at] / weights[row]
    tiles = np.empty((3, width, size), np.float32)
    for column in range(width):
        source = shap[column, start : start + size]
        plain, absolute, squared = tiles[0, column], tiles[1, column], tiles[2, column]
        for at in range(size):
            plain[at], absolute[at], squared[at] = source[at], abs(source[at]), source[at] ** 2

    gains, absolutes = np.dot(linear.T, tiles[0].T), np.dot(tiles[1], quadratic[0])
    squares, gain_squares = np.dot(tiles[2], quadratic[0]), np.dot(tiles[2], quadratic[1])
    chance_squares = np.dot(tiles[2], quadratic[2])
    for version in range(versions):
        total, part = reading.block_gains[block, version], gains[version]
        for column in range(width):
            total[column] += part[column]
    for column in range(width):
        reading.block_squares[block, column] += squares[column]
        reading.sums[ABSOLUTE, column] += absolutes[column]
        reading.sums[SQUARE, column] += squares[column]
        reading.sums[GAIN, column] += gains[TRUE, column]
        reading.sums[GAIN_SQUARE, column] += gain_squares[column]
        reading.sums[CHANCE_SQUARE, column] += chance_squares[column]


@kernel
def _keep_sample(sample: np.ndarray, shap: np.ndarray, positions: np.ndarray) -> None:
    for at, position in enumerate(positions):
        if 0 <= position < shap.shape[2]:
            for output in range(sample.shape[1]):
                for column in range(sample.shape[2]):
                    sample[at, output, column] = shap[output, column, position]


@kernel
def _add_reading(reading: Reading, sums: np.ndarray, shap: np.ndarray, counts: np.ndarray) -> None:
    for at, column in enumerate(reading.columns):
        for total in range(len(sums)):
            sums[total, column] += reading.sums[total, at]
    for row, place in enumerate(reading.places):
        for at, column in enumerate(reading.columns):
            counts[place, 0, column] += 1
            for output in range(shap.shape[1]):
                shap[place, output, column] += reading.sample_shap[row, output, at]
