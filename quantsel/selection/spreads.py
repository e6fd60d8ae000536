"""What sets a column apart from those most like it.

The gap between two near-copies can predict when neither does, and so can a column once the noise
that another measures is taken out of it. A tree cuts one column at a time and sees neither, so a
column's *spread*, its residual from a regression on its closest partners, joins the table.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.selection.sampling import column_groups, even_sample, read_values

MOST_PARTNERS = 3
MIN_CORRELATION = 0.3  # partial; below it a partner removes less than a tenth of the variance
MIN_Z = 2.0  # a spread that scores less, even as if rows were independent, could never pass
EXACT = 1e-5  # a share of variance so small that it is rounding error
MOST_SPREADS, SAMPLE_CELLS = 32, 1 << 22  # these bound time and memory


class Spread(NamedTuple):
    columns: np.ndarray  # the column that it belongs to, then the partners
    weights: np.ndarray

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            parts = [frame.iloc[:, at].to_numpy(np.float64) for at in self.columns]
            return self.weights @ np.array(parts)


class Spreads(NamedTuple):
    kept: tuple[Spread, ...] = ()
    passed_over: int = 0


def find_spreads(
    frame: pd.DataFrame, rows: np.ndarray, columns: np.ndarray, given: np.ndarray, y: np.ndarray
) -> Spreads:
    """The spreads among `columns` that correlate most with `y` (outputs by `rows`)."""
    found: list[tuple[float, Spread]] = []
    for group in column_groups(columns, given):
        sample = even_sample(len(rows), SAMPLE_CELLS // max(1, len(group)))
        values = read_values(frame, rows[sample], group)
        known = np.isfinite(values)
        counts = known.sum(axis=1, keepdims=True).clip(1)
        with np.errstate(over="ignore", invalid="ignore"):
            values[~known] = 0
            values -= values.sum(axis=1, keepdims=True) / counts
            values[~known] = 0
            scales = np.linalg.norm(values, axis=1)
            scales[~(scales > 0)] = np.inf
            values = np.nan_to_num(values / scales[:, None], copy=False).astype(np.float32)
        correlation = values @ values.T
        labels = y[:, sample]
        for at, partners in _partners(correlation):
            if group[at] in given:
                continue
            slopes = np.linalg.solve(correlation[partners][:, partners], correlation[partners, at])
            members, weights = np.append(at, partners), np.append(np.float32(1), -slopes)
            gap = (weights @ values[members]) * known[members].all(axis=0)
            if (size := gap @ gap) > EXACT:
                z = np.linalg.norm(labels @ gap) / np.sqrt(size)
                found.append((z, Spread(group[members], weights * scales[at] / scales[members])))
    found.sort(key=lambda pair: -pair[0])
    kept = tuple(spread for z, spread in found[:MOST_SPREADS] if z > MIN_Z)
    return Spreads(kept, len(found) - len(kept))


def _partners(correlation: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Forward selection of partners by partial correlation, for all the columns at once."""
    others = correlation - np.diag(np.diag(correlation))
    owners = np.flatnonzero((np.abs(others) >= MIN_CORRELATION).any(axis=1))
    each = np.arange(len(owners))
    # Row i holds, net of the partners of owner i so far, each column's covariance with that
    # owner, and each column's variance.
    covariance, variance = correlation[owners], np.tile(np.diag(correlation), (len(owners), 1))
    chosen = np.full((len(owners), MOST_PARTNERS), -1)
    directions: list[np.ndarray] = []
    active = np.ones(len(owners), np.bool_)
    for step in range(MOST_PARTNERS if len(owners) else 0):
        left = variance[each, owners, None]
        partial = covariance**2 / (variance * left).clip(EXACT**2)
        # An exact copy would leave nothing, and hide the column's gap to anything else.
        partial[(variance < EXACT) | (left * (1 - partial) < EXACT)] = 0
        partial[each, owners] = 0
        best = partial.argmax(axis=1)
        active &= partial[each, best] >= MIN_CORRELATION**2
        chosen[active, step] = best[active]
        direction = correlation[best] - sum(old[each, best, None] * old for old in directions)
        direction *= active[:, None] / np.sqrt(variance[each, best, None].clip(EXACT))
        covariance = covariance - direction[each, owners, None] * direction
        variance = variance - direction**2
        directions.append(direction)
    pairs = zip(owners.tolist(), chosen, strict=True)
    return [(owner, partners[partners >= 0]) for owner, partners in pairs if partners[0] >= 0]
