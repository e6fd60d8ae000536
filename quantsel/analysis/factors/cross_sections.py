"""The members on each date with the returns that followed, and each feature's figures on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantsel.analysis.factors import kernels
from quantsel.features.formulas.across import rank_groups
from quantsel.features.formulas.threads import in_quiet_threads
from quantsel.labels import make_labels
from quantsel.panel import Panel

# The figures of one date, in the order in which they are stored. The quantiles' returns follow.
MEASURES = ("ic", "rank_ic", "spread", "turnover", "autocorrelation")


@dataclass(frozen=True)
class CrossSections:
    """Rows in order of time.

    Attributes
    ----------
    positions
        Where each row is in a feature's column.
    bars, symbols
        Its place among the prices' times, and among their symbols.
    returns
        For each horizon, the return that followed it.
    """

    positions: np.ndarray
    bars: np.ndarray
    symbols: np.ndarray
    returns: dict[int, np.ndarray]

    @classmethod
    def of(
        cls, panel: Panel, rows: np.ndarray, positions: np.ndarray, horizons: Sequence[int]
    ) -> CrossSections:
        """These rows of the prices, whose features are at these `positions`."""
        bars, symbols = (part[rows] for part in panel.cells)
        later = panel.between(panel.times[bars[0]])  # a label looks only ahead
        kept = rows - (len(panel.index) - len(later.index))
        returns = {h: make_labels(later, "return", h).to_numpy()[kept] for h in horizons}
        return cls(positions, bars, symbols, returns)

    def subset(self, rows: np.ndarray) -> CrossSections:
        """Some of the rows, to be ranked among themselves."""
        returns = {horizon: values[rows] for horizon, values in self.returns.items()}
        return CrossSections(self.positions[rows], self.bars[rows], self.symbols[rows], returns)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each date, and then the end."""
        return np.r_[0, np.flatnonzero(np.diff(self.bars)) + 1, len(self.bars)]

    @property
    def dates(self) -> np.ndarray:
        """Each date's place among the prices' times."""
        return self.bars[self.bounds[:-1]]

    def measure(self, columns: Sequence[np.ndarray], quantiles: int) -> np.ndarray:
        """The figures by feature, horizon, measure and date. Features run side by side."""
        bounds, dates = self.bounds, self.dates
        shape = len(columns), len(self.returns), len(MEASURES) + quantiles, len(dates)
        figures = np.full(shape, np.nan, np.float32)
        outcomes = [(h, y, rank_groups(y, bounds, 0.5)) for h, y in self.returns.items()]

        def one_feature(feature: int) -> None:
            values = columns[feature][self.positions].astype(float, copy=False)
            ranks = rank_groups(values, bounds, 0.5)
            buckets, sides = kernels.sort_into_quantiles(ranks, bounds, quantiles)
            ranked = np.flatnonzero(np.maximum.reduceat(sides, bounds[:-1]))
            for out, (horizon, y, y_ranks) in zip(figures[feature], outcomes, strict=True):
                ic, rank_ic, spread, *changes = out[: len(MEASURES)]
                results = ic, rank_ic, spread, out[len(MEASURES) :]
                kernels.against_returns(values, ranks, buckets, y, y_ranks, bounds, *results)
                # A monthly feature has no value exactly a horizon earlier, so take the last before.
                earlier = dates[ranked].searchsorted(dates[ranked] - horizon, "right") - 1
                pairs = ranked[earlier >= 0], ranked[earlier[earlier >= 0]]
                kernels.against_earlier(ranks, sides, self.symbols, bounds, *pairs, *changes)

        in_quiet_threads(one_feature, range(len(columns)))
        return figures
