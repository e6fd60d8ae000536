"""Sums over held-out SHAP values, taken a chunk at a time so that memory stays flat."""

from dataclasses import dataclass

import numpy as np

from quantsel.selection.blocks import BlockGains, Blocks
from quantsel.selection.compiled import kernel
from quantsel.selection.engines.base import Explainer
from quantsel.selection.shadows import View
from quantsel.selection.table import spread_sample
from quantsel.selection.target import Target

CHUNK_CELLS = 1 << 21
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 1 << 21
ROWS, LABEL_SQUARE, ABSOLUTE, SQUARE, GAIN, GAIN_SQUARE = range(6)


@dataclass
class Reading:
    """What one forest showed on its held-out rows, for the features and then the shadows."""

    columns: np.ndarray
    sums: np.ndarray  # the six sums above, by column of the view
    sampled: list[tuple[np.ndarray, np.ndarray]]  # places in the sample, and SHAP values there
    by_block: BlockGains | None = None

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

    def __init__(self, target: Target, width: int) -> None:
        self.target = target
        outputs, rows = target.outputs.shape
        size = min(SAMPLE_ROWS, max(50, SAMPLE_CELLS // (width * outputs)))
        self.sample = spread_sample(rows, size, np.random.default_rng(0))
        self._place = np.full(rows, -1, np.int32)
        self._place[self.sample] = np.arange(len(self.sample))
        self.sums = np.zeros((6, width))
        self._sample_shap = np.zeros((len(self.sample), outputs, width), np.float32)
        self._sample_counts = np.zeros((len(self.sample), 1, width), np.float32)

    def read(self, explain: Explainer, test: View, blocks: Blocks | None) -> Reading:
        """Explain the rows of `test`, and sum over them: by block too, if blocks are given."""
        reading = Reading(test.columns, np.zeros((6, len(test.sources))), [])
        if blocks is not None:
            reading.by_block = blocks.empty_gains(test)
        size = max(256, CHUNK_CELLS // (len(test.sources) * len(self.target.outputs)))
        for start in range(0, len(test.rows), size):
            chunk = test.subset(slice(start, start + size))
            rows, shap = chunk.rows, explain(chunk)
            outputs = self.target.outputs.take(rows, axis=1)
            _add_sums(shap, outputs, self.target.weights[rows], reading.sums)
            sampled = np.flatnonzero(self._place[rows] >= 0)
            values = shap[:, : len(test.columns)].transpose(2, 0, 1)[sampled]
            reading.sampled.append((self._place[rows[sampled]], values))
            if reading.by_block is not None:
                reading.by_block.add(rows, shap)
        return reading

    def add(self, reading: Reading) -> None:
        self.sums[:, reading.columns] += reading.sums[:, : len(reading.columns)]
        for places, values in reading.sampled:
            _add_sample(self._sample_shap, self._sample_counts, places, reading.columns, values)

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
def _add_sample(
    total: np.ndarray, counts: np.ndarray, places: np.ndarray, columns: np.ndarray, shap: np.ndarray
) -> None:
    for row in range(len(places)):
        for at in range(len(columns)):
            counts[places[row], 0, columns[at]] += 1
            for output in range(total.shape[1]):
                total[places[row], output, columns[at]] += shap[row, output, at]


@kernel
def _add_sums(shap: np.ndarray, outputs: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for output in range(len(shap)):
        labels = outputs[output]
        rows = label_square = 0.0
        for row in range(len(weights)):
            rows += weights[row] / len(shap)
            label_square += weights[row] * labels[row] ** 2
        for column in range(shap.shape[1]):
            values = shap[output, column]
            absolute = square = gain = gain_square = np.float32(0)
            for row in range(len(weights)):
                weighted = weights[row] * values[row]
                absolute += abs(weighted)
                square += weighted * values[row]
                gain += weighted * labels[row]
                gain_square += (weighted * labels[row]) ** 2
            sums[ROWS, column] += rows
            sums[LABEL_SQUARE, column] += label_square
            sums[ABSOLUTE, column] += absolute
            sums[SQUARE, column] += square
            sums[GAIN, column] += gain
            sums[GAIN_SQUARE, column] += gain_square
