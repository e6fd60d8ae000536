"""Prices with their features and labels, computed once for any number of windows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd

from quantsel.labels import Labels
from quantsel.panel import Panel


@dataclass(frozen=True)
class Dataset:
    """`X` and `labels` have a row for each bar of a member. `prices` may start earlier."""

    prices: Panel
    X: pd.DataFrame
    labels: Labels
    descriptions: dict[str, str]

    def past(self, first: pd.Timestamp, cut: pd.Timestamp | None = None) -> Dataset:
        """What was known before `cut`, or by now, with rows to learn from starting at `first`.

        A label that ends at or after the cut is purged.
        """
        times = self.prices.times
        last = times[-1 if cut is None else times.searchsorted(cut) - 1]
        values, ends = self.labels.values.loc[first:last], self.labels.end_time.loc[first:last]
        known = ends <= last if cut is None else ends < cut
        labels = replace(self.labels, values=values.where(known), end_time=ends.where(known))
        prices = self.prices.between(None, last)
        return Dataset(prices, self.X.loc[first:last], labels, self.descriptions)
