"""A scan for two or three columns that predict together though none does alone.

A greedy tree finds such a group only by luck. With each column cut at its median and stored as
bits, testing a pair takes two population counts for every 64 rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from quantsel.selection.compiled import kernel
from quantsel.selection.engines.native.histogram import LOW_HALF

PARTNERS = 128  # each column meets twice as many others, so the cost stays linear in the width
EXTENDED_PAIRS = 64
MIN_EVENTS = 10  # fewer expected in a quadrant, and its z score is far from normal
NOBODY = -1
WORDS_A_PASS = 4


class Halves(NamedTuple):
    """Two-way cuts of the training rows."""

    bits: np.ndarray  # words of 64 rows by cuts, so that one cut meets many in a vector
    persistence: np.ndarray  # how much of the labels' overlap each cut shares

    def take(self, cuts: np.ndarray) -> "Halves":
        return Halves(self.bits.take(cuts, axis=1), self.persistence[cuts])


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
    """A bit for each cell of `codes`, set if it is above its column's limit: words by columns."""
    width, size = codes.shape
    words = -(-size // (64 * WORDS_A_PASS)) * WORDS_A_PASS
    bits, flags = np.empty((words, width), np.uint64), np.zeros(words * 64, np.uint8)
    packed = np.empty(words, np.uint64)
    eights, octets = flags.view(np.uint64), packed.view(np.uint8)
    for column in range(width):
        code, limit = codes[column], limits[column]
        for row in range(size):
            flags[row] = code[row] > limit
        for at in range(len(eights)):  # the product gathers eight flags into the top byte
            octets[at] = eights[at] * np.uint64(0x0102040810204080) >> np.uint64(56)
        for word in range(words):
            bits[word, column] = packed[word]
    return bits


def find_groups(halves: Halves, labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """Each column's best pair or else triple, if too strong to be the luckiest of those scanned.

    Returns three columns for each group, of which a pair's last is NOBODY.
    """
    width = len(halves.persistence)
    order, partners = rng.permutation(width), min(PARTNERS, width // 2)
    ring = halves.take(np.concatenate([order, order[:partners]]))
    groups = np.full((width, 3), NOBODY)
    groups[:, 0] = np.arange(width)
    groups[:, 1] = _best_partners(ring, ring, labels, width, partners, True)
    paired = groups[:, 1] != NOBODY
    if paired.any():
        # Third members are sought for any two of the columns that have shown they interact.
        couples = rng.choice(np.flatnonzero(paired), (2, EXTENDED_PAIRS))
        a, b = np.divmod(np.unique(couples.min(axis=0) * width + couples.max(axis=0)), width)
        one, other = ring.take(a), ring.take(b)
        products = Halves(one.bits ^ other.bits, one.persistence * other.persistence)
        third = _best_partners(products, ring, labels, len(a), width, False)
        joined = ~paired & (third != NOBODY)
        groups[joined, 1], groups[joined, 2] = a[third[joined]], b[third[joined]]
    groups = groups[groups[:, 1] != NOBODY]
    return np.where(groups == NOBODY, NOBODY, order[groups])


@kernel
def _count(bits: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cut's rows, and those of them with a high label."""
    rows, events = np.zeros(bits.shape[1]), np.zeros(bits.shape[1])
    for word in range(len(label)):
        for cut in range(len(rows)):
            rows[cut] += _popcount(bits[word, cut])
            events[cut] += _popcount(bits[word, cut] & label[word])
    return rows, events


@kernel
def _count_shared(
    cut: np.ndarray, bits: np.ndarray, first: int, label: np.ndarray, out: np.ndarray
) -> None:
    """The same for the rows that `cut` shares with each cut from `first` on, in two halves."""
    for at in range(len(out)):
        out[at] = 0
    for word in range(0, len(label), WORDS_A_PASS):
        a0, a1, a2, a3 = cut[word], cut[word + 1], cut[word + 2], cut[word + 3]
        e0, e1 = a0 & label[word], a1 & label[word + 1]
        e2, e3 = a2 & label[word + 2], a3 & label[word + 3]
        for at in range(len(out)):
            other = np.uint64(first + at)
            b0, b1 = bits[word, other], bits[word + 1, other]
            b2, b3 = bits[word + 2, other], bits[word + 3, other]
            rows = _popcount(a0 & b0) + _popcount(a1 & b1) + _popcount(a2 & b2) + _popcount(a3 & b3)
            high = _popcount(e0 & b0) + _popcount(e1 & b1) + _popcount(e2 & b2) + _popcount(e3 & b3)
            out[at] += rows + (high << 32)


@kernel
def _best_partners(
    left: Halves, right: Halves, labels: Labels, tried: int, partners: int, mutual: bool
) -> np.ndarray:
    """Try each of the first `tried` left cuts with `partners` right cuts, and name the best left
    cut for each right one. If `mutual`, the sides are one ring and a cut meets those after it."""
    rows_a, events_a = _count(left.bits, labels.bits)
    rows_b, events_b = _count(right.bits, labels.bits)
    events = _count(labels.bits.reshape(-1, 1), labels.bits)[0][0]
    variance = events / labels.rows * (1 - events / labels.rows)
    min_rows = MIN_EVENTS * labels.rows / max(1, min(events, labels.rows - events))
    # The best of m chance z scores has a square of about 2 log m.
    bar, width = 2 * np.log(tried * partners) + 2, tried if mutual else partners
    best, best_score = np.full(width, NOBODY), np.full(width, bar)
    shared, scores = np.empty(partners, np.int64), np.empty(partners)
    for a in range(tried):
        first = a + 1 if mutual else 0
        _count_shared(left.bits[:, a], right.bits, first, labels.bits, shared)
        n1, e1, overlap = rows_a[a], events_a[a], labels.overlap * left.persistence[a]
        n_b, e_b, persistence = rows_b[first:], events_b[first:], right.persistence[first:]
        for at in range(partners):
            n11, e11 = float(shared[at] & LOW_HALF), float(shared[at] >> 32)
            n10, n01, e10, e01 = n1 - n11, n_b[at] - n11, e1 - e11, e_b[at] - e11
            n00, e00 = labels.rows - n1 - n01, events - e1 - e01
            w11, w10, w01, w00 = 1 / n11, 1 / n10, 1 / n01, 1 / n00
            contrast = e11 * w11 - e10 * w10 - e01 * w01 + e00 * w00
            noise = (labels.noise + overlap * persistence[at]) * variance * (w11 + w10 + w01 + w00)
            scores[at] = contrast**2 / noise if min(n11, n10, n01, n00) >= min_rows else 0.0
        for at in range(partners):
            if scores[at] > bar:
                b = (first + at) % width
                if scores[at] > best_score[b]:
                    best[b], best_score[b] = a, scores[at]
                if mutual and scores[at] > best_score[a]:
                    best[a], best_score[a] = b, scores[at]
    return best
