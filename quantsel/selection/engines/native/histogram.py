"""Per-bin sums of the labels, the raw material of every native tree."""

from typing import NamedTuple

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.table import BINS

FULL_SCALE = 2.0**30
LOW_HALF = (1 << 32) - 1


class Packed(NamedTuple):
    """Each row's weight (low half) and weighted label (high half) in one integer.

    One integer add then updates both sums of a bin, and exactly, in any order.
    """

    words: np.ndarray  # outputs by rows
    weight_unit: float
    label_unit: float


def pack(outputs: np.ndarray, weights: np.ndarray) -> Packed:
    """Centre the outputs on these rows and scale them so that no sum can overflow its half."""
    words = np.empty(outputs.shape, np.int64)
    return Packed(words, *_pack(outputs, weights, words))


@kernel
def _pack(outputs: np.ndarray, weights: np.ndarray, words: np.ndarray) -> tuple[float, float]:
    total = reach = 0.0
    for weight in weights:
        total += weight
    means = np.zeros(len(outputs))
    for output in range(len(outputs)):
        mean = spread = 0.0
        for row in range(len(weights)):
            mean += weights[row] * outputs[output, row] / total
        for row in range(len(weights)):
            spread += weights[row] * abs(outputs[output, row] - mean)
        means[output], reach = mean, max(reach, spread)
    weight_unit, label_unit = total / FULL_SCALE, max(reach, 1e-9) / FULL_SCALE
    for output in range(len(outputs)):
        for row in range(len(weights)):
            label = np.rint(weights[row] * (outputs[output, row] - means[output]) / label_unit)
            words[output, row] = (np.int64(label) << 32) + np.int64(weights[row] / weight_unit) + 1
    return weight_unit, label_unit


@kernel
def weight_of(word: int, packed: Packed) -> float:
    return (word & LOW_HALF) * packed.weight_unit


@kernel
def label_of(word: int, packed: Packed) -> float:
    return (word >> 32) * packed.label_unit


@kernel
def fill_histograms(
    codes: np.ndarray, columns: np.ndarray, rows: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None:
    """Sum `words` over `rows` by bin for each of `columns`. `out` needs three spare rows."""
    last = len(columns) - 1
    # Four columns a pass share the loads of the row number and of its word.
    for at in range(0, len(columns), 4):
        a, b = codes[columns[at]], codes[columns[min(at + 1, last)]]
        c, d = codes[columns[min(at + 2, last)]], codes[columns[min(at + 3, last)]]
        sums_a, sums_b, sums_c, sums_d = out[at], out[at + 1], out[at + 2], out[at + 3]
        for bin_ in range(BINS):
            sums_a[bin_] = sums_b[bin_] = sums_c[bin_] = sums_d[bin_] = 0
        for row in rows:
            word = words[row]
            sums_a[a[row]] += word
            sums_b[b[row]] += word
            sums_c[c[row]] += word
            sums_d[d[row]] += word
