"""A scan for pairs of columns that predict together though neither does alone.

A greedy tree finds such a pair only by luck. With each column cut at its median and stored as
bits, testing a pair takes two population counts for every 64 rows.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from quantsel.selection.compiled import kernel

PARTNERS = 128  # each column meets twice as many others, so the cost stays linear in the width
MAX_PAIRS = 256
MIN_EVENTS = 10  # fewer expected in a quadrant, and its z score is far from normal


@intrinsic
def _popcount(_context: Any, _word: Any) -> Any:
    def generate(_: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


def find_pairs(
    upper: np.ndarray, high_label: np.ndarray, rows_per_observation: float, rng: np.random.Generator
) -> np.ndarray:
    """The pairs whose interaction is too strong to be the luckiest of all those scanned.

    `upper` flags, for each column, the rows above its median.
    """
    width, size = upper.shape
    order = rng.permutation(width)
    partners = min(PARTNERS, width // 2)
    bar = (2 * np.log(width * partners) + 2) * rows_per_observation
    pairs, strength = _scan(_bits(upper)[order], _bits(high_label[None])[0], size, partners, bar)
    return order[pairs[np.argsort(-strength)]]


def _bits(flags: np.ndarray) -> np.ndarray:
    packed = np.packbits(flags, axis=1)
    padded = np.zeros((len(flags), -(-packed.shape[1] // 64) * 64), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64)


@kernel
def _count(a: np.ndarray, b: np.ndarray, label: np.ndarray) -> tuple[int, int]:
    rows = events = 0
    for word in range(len(label)):
        both = a[word] & b[word]
        rows += _popcount(both)
        events += _popcount(both & label[word])
    return rows, events


@kernel
def _scan(
    bits: np.ndarray, label: np.ndarray, size: int, partners: int, bar: float
) -> tuple[np.ndarray, np.ndarray]:
    width = len(bits)
    rows, events = np.empty(width), np.empty(width)
    for column in range(width):
        rows[column], events[column] = _count(bits[column], bits[column], label)
    all_events = _count(label, label, label)[0]
    variance = all_events / size * (1 - all_events / size)
    min_rows = MIN_EVENTS * size / max(1, min(all_events, size - all_events))

    pairs, strength = np.zeros((MAX_PAIRS, 2), np.int64), np.zeros(MAX_PAIRS)
    found = 0
    for a in range(width):
        for b in range(a + 1, a + 1 + partners):
            b = b - width if b >= width else b
            n11, e11 = _count(bits[a], bits[b], label)
            n10, n01 = rows[a] - n11, rows[b] - n11
            n00 = size - n11 - n10 - n01
            if min(n11, n10, n01, n00) < min_rows:
                continue
            e10, e01 = events[a] - e11, events[b] - e11
            w11, w10, w01, w00 = 1 / n11, 1 / n10, 1 / n01, 1 / n00
            contrast = e11 * w11 - e10 * w10 - e01 * w01 + (all_events - e11 - e10 - e01) * w00
            noise = variance * (w11 + w10 + w01 + w00)
            if contrast**2 > bar * noise:
                slot = found if found < MAX_PAIRS else strength.argmin()
                if contrast**2 / noise > strength[slot]:
                    pairs[slot, 0], pairs[slot, 1], strength[slot] = a, b, contrast**2 / noise
                found = min(found + 1, MAX_PAIRS)
    return pairs[:found], strength[:found]
