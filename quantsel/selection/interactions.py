"""A scan for the first cuts of trees that a greedy search would never make.

Two columns can predict together though neither does alone, and a narrow band of one column can
predict though no single threshold does. Each such *term* is a product of simple shapes of one to
three columns. A term opens a tree only in folds whose training rows show it beyond Bonferroni's
bound for every term scanned, so the scan of the whole table merely saves the folds some work.
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from quantsel.selection.blocks import TRUE, Blocks
from quantsel.selection.compiled import kernel
from quantsel.selection.engines.base import NOBODY, Openings
from quantsel.selection.gains import Gains
from quantsel.selection.sampling import column_groups, even_sample
from quantsel.selection.shadows import View
from quantsel.selection.table import BINS, MISSING, Table
from quantsel.selection.tally import Tally
from quantsel.selection.target import Target

# Three steps up a column's range, and five shapes made of them: above the bottom sixth, the upper
# half, the top sixth, both tails, and a slope.
STEPS = np.array([1, 3, 5]) / 6
SHAPES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, 0, 1], [1, 1, 1]], np.float32)
# These four bound the time that a scan takes.
PAIR_CELLS, FEWEST_ROWS, MOST_TERMS, MOST_EXTENDED = 1 << 32, 1 << 14, 64, 16
CHUNK_ROWS = 4096


class Term(NamedTuple):
    z: float
    output: int
    columns: tuple[int, ...]
    shapes: np.ndarray  # each column's value in each bin

    def values(self, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        pairs = zip(self.columns, self.shapes, strict=True)
        return np.prod([shape.take(codes[column][rows]) for column, shape in pairs], axis=0)


@dataclass(frozen=True)
class Interactions:
    """The terms that may open a tree, strongest first."""

    terms: list[Term]
    evidence: np.ndarray  # terms by rows: what each row adds to a z score of the whole table
    bar: float

    @property
    def significant(self) -> list[Term]:
        return [term for term in self.terms if term.z > self.bar]

    def openings(self, train: np.ndarray) -> Openings:
        """The terms that these rows bear out, and that each bring in another column."""
        inside = np.zeros(self.evidence.shape[1], np.float32)
        inside[train] = 1
        scores = np.abs(self.evidence @ inside) / np.sqrt(inside.mean())
        columns, masks = np.full((2, len(self.terms), 3), NOBODY)
        count = 0
        for at in np.argsort(-scores, kind="stable")[: (scores > self.bar).sum()]:
            term = self.terms[at]
            if not set(term.columns) <= set(columns.flat):
                columns[count, : len(term.columns)] = term.columns
                masks[count, : len(term.columns)] = (term.shapes > 0) @ (1 << np.arange(BINS))
                count += 1
        return Openings(columns[:count], masks[:count])


def find_interactions(
    table: Table, columns: np.ndarray, target: Target, blocks: Blocks, alpha: float, pool: Executor
) -> Interactions:
    """Scan `columns` for bands and pairs, and then for a third column to join each pair."""
    groups = column_groups(columns, table.given)
    # Each column has a degree of freedom for each bin, and each pair one for every two steps.
    tried = len(target.outputs) * len(columns) * (BINS + len(STEPS) ** 2 * len(groups[0]) / 2)
    bar = float(-ndtri(alpha / 2 / tried))
    size = max(FEWEST_ROWS, PAIR_CELLS // (len(columns) * len(groups[0]) * len(target.outputs)))
    scan = _Scan(table, even_sample(len(table.rows), size), pool)
    labels = blocks.labels[:, scan.rows, TRUE]
    labels = labels / np.linalg.norm(labels, axis=1, keepdims=True).clip(1e-30)
    # A z score can pass on a fold's rows and be somewhat lower on all of them.
    near = bar - 1
    near_on_sample = near * np.sqrt(len(scan.rows) / len(table.rows))

    def promising(terms: list[Term]) -> list[Term]:
        best = sorted((term for term in terms if term.z > near_on_sample), key=lambda t: -t.z)
        terms = _studentised(best[:MOST_TERMS], table, target, blocks)
        return sorted((term for term in terms if term.z > near), key=lambda t: -t.z)

    found = []
    for output, label in enumerate(labels):
        for group in groups:
            found += scan.bands_and_pairs(group, label, output, near_on_sample)
    terms = promising(list({(t.output, frozenset(t.columns)): t for t in found}.values()))
    pairs = [term for term in terms if len(term.columns) == 2 and term.z > bar][:MOST_EXTENDED]
    others = np.setdiff1d(columns, [column for term in pairs for column in term.columns])
    terms += promising(scan.triples(pairs, others, labels))

    evidence = np.empty((len(terms), len(table.rows)), np.float32)
    for row, term in zip(evidence, terms, strict=True):
        row[:] = term.values(table.codes) * blocks.labels[term.output, :, TRUE]
        row *= term.z / row.sum()
    return Interactions(terms, evidence, bar)


def _studentised(terms: list[Term], table: Table, target: Target, blocks: Blocks) -> list[Term]:
    """Replace z scores that take rows to be independent with ones that do not."""
    if not terms:
        return []

    def explain(view: View) -> np.ndarray:
        values = np.zeros((len(target.outputs), len(terms), len(view.rows)), np.float32)
        for at, term in enumerate(terms):
            values[term.output, at] = term.values(table.codes, view.rows)
        return values

    rows, numbers = np.arange(len(table.rows)), np.arange(len(terms))
    view = View(rows, numbers, rows, numbers[:0], numbers[:0])
    gains = Gains(blocks, len(terms))
    gains.add(Tally(target, blocks, len(terms)).read(explain, view))
    scores = np.abs(gains.z_scores())
    return [term._replace(z=float(z)) for term, z in zip(terms, scores, strict=True)]


class _Scan:
    """Finds each column's best term on some rows, against labels of unit length."""

    def __init__(self, table: Table, rows: np.ndarray, pool: Executor) -> None:
        self.table, self.rows, self.pool = table, rows, pool
        self.shares = table.counts / len(table.rows)
        present = table.counts[:, :MISSING]
        below = present.cumsum(axis=1) / present.sum(axis=1, keepdims=True).clip(1)
        distance = np.abs(below[:, None] - STEPS[:, None]) + ((below == 0) | (below == 1))[:, None]
        cuts = distance.argmin(axis=2)
        steps = (np.arange(BINS) > cuts[..., None]) - 1.0
        steps += np.take_along_axis(below, cuts, axis=1)[..., None]
        steps[..., MISSING] = 0
        spread = np.sqrt((SHAPES @ steps) ** 2 @ self.shares[..., None])
        self.steps = steps.astype(np.float32)
        self.mixes = (SHAPES / np.where(spread > 1e-6, spread, np.inf)).astype(np.float32)
        self.shapes = self.mixes @ self.steps  # columns, shapes, bins; of unit variance

    def bands_and_pairs(
        self, columns: np.ndarray, label: np.ndarray, output: int, least: float
    ) -> list[Term]:
        """Terms that say more about a column than its own slope and bend do."""
        sums, shares = self._sums(columns, label), self.shares[columns]
        own = np.einsum("csb,cb->cs", self.shapes[columns], sums)
        bar = np.hypot(own[:, -1], own[:, -2]).clip(least)
        terms = []

        below = [np.pad(part.cumsum(axis=1), [(0, 0), (1, 0)]) for part in (sums, shares)]
        total, share = (part[:, None, 1:] - part[:, :-1, None] for part in below)
        bands = np.abs(total) / np.sqrt(np.where(share > 0, share * (1 - share), 1).clip(1e-3))
        bands[share <= 0] = 0
        for at in np.flatnonzero(bands.max(axis=(1, 2)) > bar):
            first, last = divmod(bands[at].argmax(), BINS)
            inside = (first <= np.arange(BINS)) & (np.arange(BINS) <= last)
            shape = (inside - share[at, first, last]).astype(np.float32)
            terms.append(Term(bands[at].max(), output, (columns[at],), shape[None]))

        z, best = _best_partners(self._products(columns, label), self.mixes[columns])
        for at in np.flatnonzero(z > bar):
            pair = columns[at], columns[best[at, 0]]
            terms.append(Term(z[at], output, pair, self.shapes[pair, best[at, 1:]]))
        return terms

    def triples(self, pairs: list[Term], columns: np.ndarray, labels: np.ndarray) -> list[Term]:
        if not pairs or not len(columns):
            return []
        products = (
            pair.values(self.table.codes, self.rows) * labels[pair.output] for pair in pairs
        )
        sums = [self._sums(columns, product / np.linalg.norm(product)) for product in products]
        z = np.abs(np.einsum("csb,pcb->cps", self.shapes[columns], sums)).reshape(len(columns), -1)
        terms = []
        for at in np.argsort(-z.max(axis=1))[:MOST_TERMS]:
            number, shape = divmod(z[at].argmax(), len(SHAPES))
            pair, column = pairs[number], columns[at]
            shapes = np.vstack([pair.shapes, self.shapes[column, shape]])
            terms.append(Term(z[at].max(), pair.output, (*pair.columns, column), shapes))
        return terms

    def _sums(self, columns: np.ndarray, label: np.ndarray) -> np.ndarray:
        return _bin_sums(self.table.codes, columns, self.rows, label - label.mean())

    def _products(self, columns: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The sum over rows of the label times every two steps."""

        def part(job: tuple[int, np.ndarray]) -> np.ndarray:
            sign, at = job
            roots = np.sqrt(np.abs(label[at]))
            steps = _scaled_steps(self.table.codes, columns, self.rows[at], self.steps, roots)
            return sign * (steps @ steps.T)  # a matrix times itself takes half the work

        sides = [(sign, np.flatnonzero(sign * label > 0)) for sign in (1, -1)]
        jobs = [
            (sign, at[start : start + CHUNK_ROWS])
            for sign, at in sides
            for start in range(0, len(at), CHUNK_ROWS)
        ]
        return sum(self.pool.map(part, jobs), np.zeros((3 * len(columns),) * 2, np.float32))


@kernel
def _bin_sums(
    codes: np.ndarray, columns: np.ndarray, rows: np.ndarray, label: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(columns), BINS))
    for at, column in enumerate(columns):
        code, total = codes[column], sums[at]
        for place in range(len(rows)):
            total[code[np.uint64(rows[place])]] += label[place]
    return sums


@kernel
def _scaled_steps(
    codes: np.ndarray, columns: np.ndarray, rows: np.ndarray, steps: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    out = np.empty((3 * len(columns), len(rows)), np.float32)
    for at, column in enumerate(columns):
        code, step = codes[column], steps[column]
        for place in range(len(rows)):
            bin_ = code[np.uint64(rows[place])]
            for cut in range(3):
                out[3 * at + cut, place] = step[cut, bin_] * scales[place]
    return out


@kernel
def _best_partners(products: np.ndarray, mixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's highest z score, with the partner, own shape and partner's shape behind it."""
    width, shapes, _ = mixes.shape
    scores, best = np.zeros(width), np.zeros((width, 3), np.int64)
    for a in range(width):
        for own in range(shapes):
            mix = mixes[a, own]
            row = mix[0] * products[3 * a] + mix[1] * products[3 * a + 1]
            row += mix[2] * products[3 * a + 2]
            for b in range(a):
                low, middle, high = row[3 * b], row[3 * b + 1], row[3 * b + 2]
                for theirs in range(shapes):
                    z = mixes[b, theirs, 0] * low + mixes[b, theirs, 1] * middle
                    z = abs(z + mixes[b, theirs, 2] * high)
                    if z > scores[a]:
                        scores[a], best[a, 0], best[a, 1], best[a, 2] = z, b, own, theirs
                    if z > scores[b]:
                        scores[b], best[b, 0], best[b, 1], best[b, 2] = z, a, theirs, own
    return scores, best
