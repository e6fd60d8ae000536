"""`prices.vbt.quantsel`: the pipeline's stages as methods of a price table.

The package registers the accessor as soon as vectorbt is imported, so this module stays light.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

import quantsel

if TYPE_CHECKING:
    from vectorbt import Portfolio

    from quantsel.selection import BorutaShap

Table = TypeVar("Table", pd.Series, pd.DataFrame)


def register(vectorbt: ModuleType) -> None:
    """Add the accessor to DataFrames, and to Series of closing prices."""
    vectorbt.root_accessors.register_dataframe_vbt_accessor("quantsel")(QuantselAccessor)
    vectorbt.root_accessors.register_series_vbt_accessor("quantsel")(QuantselAccessor)


class QuantselAccessor:
    """Features, selection and backtests for any table that `load_prices` accepts.

    Tables go in and come out with the caller's own time zone.
    """

    def __init__(self, obj: pd.Series | pd.DataFrame, **_: Any) -> None:
        self._obj = obj  # vectorbt also passes its own settings, which do not apply here

    @cached_property
    def prices(self) -> pd.DataFrame:
        """The table as quantsel reads it."""
        return quantsel.load_prices(self._obj)

    def features(self, **options: Any) -> pd.DataFrame:
        """Compute features. The options are those of `build_features`."""
        return self._outward(quantsel.build_features(self.prices, **options))

    def labels(self, kind: str = "direction", **options: Any) -> pd.Series:
        """Compute labels. The options are those of `make_labels`."""
        return self._outward(quantsel.make_labels(self.prices, kind, **options))

    def select(
        self,
        label: str = "direction",
        *,
        horizon: int = 5,
        features: pd.DataFrame | None = None,
        train_size: float | str = 0.8,
        **options: Any,
    ) -> BorutaShap:
        """Screen features on the purged training period, and leave the rest unseen.

        Parameters
        ----------
        label, horizon
            What to predict, and how many bars ahead.
        features
            The candidates, on rows of the prices. By default, the default set.
        train_size
            The share of bars to screen on, or the first date to leave out.
        **options
            Passed to `BorutaShap`.
        """
        from quantsel.labels import build_labels

        table = quantsel.build_features(self.prices) if features is None else self._inward(features)
        labels = build_labels(self.prices, label, horizon=horizon)
        train, _ = quantsel.time_split(table.index, train_size, horizon, end_time=labels.end_time)
        selector = quantsel.BorutaShap(horizon=horizon, task=labels.task, **options)
        return selector.fit(table.loc[train], labels.values.loc[train])

    def backtest(self, weights: pd.Series | pd.DataFrame, **terms: Any) -> Portfolio:
        """Trade target weights at the next bar's open. The terms are those of `backtest`."""
        return quantsel.backtest(self.prices, self._inward(weights), **terms)

    def run(self, config: str | Path | Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Run the whole pipeline on these prices. The options are those of `run`."""
        return quantsel.run(config or {}, prices=self.prices, **options)

    @cached_property
    def _zones(self) -> tuple[Any, Any]:
        """The caller's time zone, if any, and the one in which `prices` is stamped."""
        own = self._obj.index.get_level_values(0)
        if (zone := getattr(own, "tz", None)) is None:
            return None, None
        # Loading keeps the local date of daily bars, and puts intraday ones on UTC.
        local = self.prices.index.get_level_values(0).isin(own.tz_localize(None)).all()
        return zone, zone if local else "UTC"

    def _inward(self, table: Table) -> Table:
        _, ours = self._zones
        if ours is None or not isinstance(table, pd.Series | pd.DataFrame):
            return table
        if getattr(table.index.get_level_values(0), "tz", None) is None:
            return table
        level = 0 if table.index.nlevels > 1 else None
        return table.tz_convert(ours, level=level).tz_localize(None, level=level)

    def _outward(self, table: Table) -> Table:
        own, ours = self._zones
        if own is None:
            return table
        level = 0 if table.index.nlevels > 1 else None
        return table.tz_localize(ours, level=level).tz_convert(own, level=level)
