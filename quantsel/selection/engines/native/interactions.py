"""A scan for two or three columns that predict together though none does alone.

A greedy tree finds such a group only by luck. With each column cut at its median and stored as
bits, testing a pair takes two population counts for every 64 rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from quantsel.selection.compiled import kernel

PARTNERS = 128  # each column meets twice as many others, so the cost stays linear in the width
EXTENDED_PAIRS = 64
MIN_EVENTS = 10  # fewer expected in a quadrant, and its z score is far from normal
NOBODY = -1


class Halves(NamedTuple):
    """Two-way cuts of the training rows."""

    bits: np.ndarray  # cuts by words of 64 rows
    persistence: np.ndarray  # how much of the labels' overlap each cut shares


class Labels(NamedTuple):
    bits: np.ndarray
    rows: int
    # The variance of a pair's contrast is that of independent rows, times
    # `noise + overlap * (product of the two persistences)`.
    noise: float
    overlap: float


def _popcount_instruction(_context: Any, _word: Any) -> Any:
    def generate(_: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


_popcount: Any = intrinsic(_popcount_instruction)


@kernel
def bits_above(codes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each column of `codes`, a bit for each row: whether its code is above the limit."""
    width, size = codes.shape
    words = -(-size // 512) * 8
    bits, flags = np.empty((width, words * 8), np.uint8), np.zeros(words * 64, np.uint8)
    eights = flags.view(np.uint64)
    for column in range(width):
        code, limit, out = codes[column], limits[column], bits[column]
        for row in range(size):
            flags[row] = code[row] > limit
        for at in range(len(eights)):  # the product gathers eight flags into the top byte
            out[at] = eights[at] * np.uint64(0x0102040810204080) >> np.uint64(56)
    return bits.view(np.uint64)


def find_groups(halves: Halves, labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """Each column's best pair or else triple, if too strong to be the luckiest of those scanned.

    Returns three columns for each group, of which a pair's last is NOBODY.
    """
    width = len(halves.bits)
    order = rng.permutation(width)
    halves = Halves(halves.bits[order], halves.persistence[order])
    groups = np.full((width, 3), NOBODY)
    groups[:, 0] = np.arange(width)
    groups[:, 1] = _best_partners(halves, halves, labels, min(PARTNERS, width // 2), True)
    paired = groups[:, 1] != NOBODY
    if paired.any():
        # Third members are sought for any two of the columns that have shown they interact.
        couples = rng.choice(np.flatnonzero(paired), (2, EXTENDED_PAIRS))
        a, b = np.divmod(np.unique(couples.min(axis=0) * width + couples.max(axis=0)), width)
        persistence = halves.persistence[a] * halves.persistence[b]
        products = Halves(halves.bits[a] ^ halves.bits[b], persistence)
        third = _best_partners(halves, products, labels, len(a), False)
        joined = ~paired & (third != NOBODY)
        groups[joined, 1], groups[joined, 2] = a[third[joined]], b[third[joined]]
    groups = groups[groups[:, 1] != NOBODY]
    return np.where(groups == NOBODY, NOBODY, order[groups])


@kernel
def _count(a: np.ndarray, b: np.ndarray, label: np.ndarray) -> tuple[int, int]:
    rows = events = 0
    for word in range(len(label)):
        both = a[word] & b[word]
        rows += _popcount(both)
        events += _popcount(both & label[word])
    return rows, events


@kernel
def _count_each(bits: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, events = np.empty(len(bits)), np.empty(len(bits))
    for cut in range(len(bits)):
        rows[cut], events[cut] = _count(bits[cut], bits[cut], label)
    return rows, events


@kernel
def _best_partners(
    left: Halves, right: Halves, labels: Labels, partners: int, mutual: bool
) -> np.ndarray:
    """Try each left cut with the next `partners` right cuts round the circle."""
    rows_a, events_a = _count_each(left.bits, labels.bits)
    rows_b, events_b = _count_each(right.bits, labels.bits)
    events = _count(labels.bits, labels.bits, labels.bits)[0]
    variance = events / labels.rows * (1 - events / labels.rows)
    min_rows = MIN_EVENTS * labels.rows / max(1, min(events, labels.rows - events))
    # The best of m chance z scores has a square of about 2 log m.
    bar = 2 * np.log(len(rows_a) * partners) + 2
    best, best_score = np.full(len(rows_a), NOBODY), np.full(len(rows_a), bar)
    for a in range(len(rows_a)):
        b = a % len(rows_b)
        for _ in range(partners):
            b = 0 if b + 1 == len(rows_b) else b + 1
            n11, e11 = _count(left.bits[a], right.bits[b], labels.bits)
            n10, n01, e10, e01 = (
                rows_a[a] - n11,
                rows_b[b] - n11,
                events_a[a] - e11,
                events_b[b] - e11,
            )
            n00, e00 = labels.rows - n11 - n10 - n01, events - e11 - e10 - e01
            if min(n11, n10, n01, n00) < min_rows:
                continue
            w11, w10, w01, w00 = 1 / n11, 1 / n10, 1 / n01, 1 / n00
            contrast = e11 * w11 - e10 * w10 - e01 * w01 + e00 * w00
            inflation = labels.noise + labels.overlap * left.persistence[a] * right.persistence[b]
            noise = inflation * variance * (w11 + w10 + w01 + w00)
            if contrast**2 > best_score[a] * noise:
                best[a], best_score[a] = b, contrast**2 / noise
            if mutual and contrast**2 > best_score[b] * noise:
                best[b], best_score[b] = a, contrast**2 / noise
    return best
