"""Labels of a panel or of groups, changed so that their rows count for what they are worth."""

import numpy as np
from scipy.special import fdtrc

from quantsel.selection.target import Target
from quantsel.selection.timeline import Timeline

RELATIVE = 0.5  # a relative label's sums by date have less than this share of the usual variance
PARTS, PRETEST_LEVEL = 8, 0.01


def adjust_labels(timeline: Timeline, target: Target) -> Target:
    """Centre a relative label on each date, and shrink lasting differences between symbols."""
    outputs = within_dates = target.outputs
    if timeline.n_symbols > 1:
        means = means_by(timeline.time, outputs)
        sizes = np.bincount(timeline.time)
        within_dates = outputs - means[:, timeline.time]
        # Ranks have a mean that shifts with the number of symbols, which is the market's doing.
        if ((means * sizes) ** 2).sum() < RELATIVE * (outputs**2).sum():
            outputs = within_dates
    for units in timeline.units:
        lasting = _lasting_differences(units, within_dates)
        outputs, within_dates = outputs - lasting, within_dates - lasting
    return target if outputs is target.outputs else target.with_outputs(outputs)


def _lasting_differences(units: np.ndarray, outputs: np.ndarray) -> np.ndarray | float:
    """What the random-effects transformation (quasi-demeaning) takes off each label.

    It leaves the units' means only as far apart as their own noise would put them, so a feature
    that tells units apart earns one observation a unit, however many rows each has.
    """
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    place = np.empty(len(units), np.int64)
    place[order] = np.arange(len(units)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Long runs of a unit's rows are nearly independent, even if its labels overlap.
    parts = units * PARTS + place * PARTS // sizes[units]
    part_sizes, means = np.bincount(parts), means_by(units, outputs)
    gaps = means_by(parts, outputs) - means[:, np.arange(len(part_sizes)) // PARTS]
    between_df, within_df = len(sizes) - 1, np.count_nonzero(part_sizes) - len(sizes)
    if between_df < 1 or within_df < 1:
        return 0.0
    within = (gaps**2 * part_sizes).sum() / within_df + 1e-12
    between = (means**2 * sizes).sum() / between_df
    if fdtrc(between_df, within_df, between / within) > PRETEST_LEVEL:
        return 0.0
    kept = (1 + (between / within - 1) * sizes / sizes.mean()) ** -0.5
    return ((1 - kept) * means)[:, units]


def means_by(numbers: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each output's mean over the rows that bear each number."""
    return np.array([np.bincount(numbers, y) for y in outputs]) / np.bincount(numbers).clip(1)
