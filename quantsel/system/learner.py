"""Learn from one past, under each setting of the features, label or rule that a search tries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantsel.dataset import Dataset
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.labels import Labels, build_labels, label_kind
from quantsel.optimization import section
from quantsel.panel import Panel, row_name
from quantsel.system.recipe import Recipe
from quantsel.trading import Forecaster, rule_trades
from quantsel.trading.allocators import TradeAllocator
from quantsel.training import MIN_ROWS, Shortlist, Training

SIDE = "trade_side"  # a feature of its own, since a filter may favour longs and shorts differently


class TooFewTradesError(DataError):
    """A rule that leaves too little to learn a filter from."""


def dataset(recipe: Recipe, prices: Panel) -> Dataset:
    """The features and labels on the members' bars. A rule's labels are left to `varied`."""
    X, descriptions = _features(recipe, prices, audit=True)
    for key in ("always_keep", "given") if recipe.config.selection else ():
        for name in set(getattr(recipe.config.selection, key) or ()) - set(X):
            raise ConfigError(f"selection.{key}: {unknown('feature', name, X)}")
    if recipe.rule:
        unknown_yet = pd.Series(np.nan, X.index), pd.Series(pd.NaT, X.index, prices.times.dtype)
        return Dataset(prices, X, Labels(*unknown_yet, label_kind("return"), 1), descriptions)
    return Dataset(prices, X, _on_rows(build_labels(prices, **recipe.label), X.index), descriptions)


def varied(recipe: Recipe, data: Dataset, parameters: Mapping[str, Any]) -> Dataset:
    """The same rows under a candidate's parameters, from `data.prices` and nothing later."""
    recipe, rows = recipe.varied(parameters), data.X.index
    if section(parameters, "features"):
        X, descriptions = _features(recipe, data.prices, audit=False)
        data = replace(data, X=X.iloc[-len(rows) :], descriptions=descriptions)
    if section(parameters, "label"):
        data = replace(data, labels=_on_rows(build_labels(data.prices, **recipe.label), rows))
    if recipe.rule is None:
        return data
    trades = rule_trades(recipe.rule, data.prices, parameters, recipe.terms)
    closed, times = trades.dropna(subset="end_time"), data.prices.times
    bars = times.get_indexer(closed["end_time"]) - times.get_indexer(
        closed.index.get_level_values(0)
    )
    one_sided, trades = trades["side"].nunique() < 2, trades.reindex(rows)
    usual = int(np.median(bars)) if len(bars) else 1
    labels = Labels(trades["return"], trades["end_time"], label_kind("return"), max(usual, 1))
    if one_sided:
        return replace(data, labels=labels)
    X = data.X.assign(**{SIDE: entry_sides(recipe, data.prices, parameters)})
    words = {SIDE: "The side of the rule's latest entry: 1 for long, -1 for short"}
    return Dataset(data.prices, X, labels, data.descriptions | words)


def entry_sides(recipe: Recipe, prices: Panel, parameters: Mapping[str, Any]) -> pd.Series:
    """The side of the rule's latest entry signal, which is known before any trade is filled."""
    assert recipe.rule
    signals = TradeAllocator(recipe.rule, prices, prices, recipe.terms).signals(parameters)
    return prices.long(prices.table(signals).replace(0.0, np.nan).ffill().to_numpy(np.float32))


class Learner:
    """Screens and fits on one past. The latest training set and screen are kept for reuse."""

    def __init__(self, recipe: Recipe, past: Dataset) -> None:
        self.recipe, self.past = recipe, past
        self._training: tuple[Any, Training] | None = None
        self._shortlist: tuple[Any, Shortlist] | None = None

    def training(self, parameters: Mapping[str, Any]) -> Training:
        """The past, made ready to learn from under a candidate's parameters."""
        config, key = self.recipe.config, self._data_part(parameters)
        if self._training is None or self._training[0] != key:
            past = varied(self.recipe, self.past, key)
            if self.recipe.rule and (trades := past.labels.values.count()) < MIN_ROWS:
                raise TooFewTradesError(
                    f"rule {self.recipe.rule.name!r} closed {trades} trades up to "
                    f"{row_name(past.prices.times[-1])}, and a filter needs {MIN_ROWS}; "
                    "give it more prices or symbols, or judge it alone with model: false"
                )
            settings = config.label.uniqueness, config.seed, config.optimize.folds
            self._training = key, Training(past.prices, past.X, past.labels, *settings)
        return self._training[1]

    def forecasts(
        self, selection: dict[str, Any] | None, parameters: Mapping[str, Any]
    ) -> pd.Series:
        """Out-of-fold forecasts, on which a search scores its candidates."""
        try:
            training, shortlist, model = self._ready(selection, parameters)
        except TooFewTradesError:  # With no forecast it takes no trade, so it cannot win.
            return pd.Series(np.nan, self.past.X.index)
        return training.forecasts(shortlist, model)

    def fit(
        self, selection: dict[str, Any] | None, parameters: Mapping[str, Any]
    ) -> tuple[Training, Shortlist, Forecaster]:
        """The model on the whole past."""
        training, shortlist, model = self._ready(selection, parameters)
        return training, shortlist, training.fit(shortlist, model)

    def _ready(
        self, selection: Any, parameters: Mapping[str, Any]
    ) -> tuple[Training, Shortlist, Any]:
        training, model = self.training(parameters), self.recipe.config.model
        assert model
        key = self._data_part(parameters), selection
        if self._shortlist is None or self._shortlist[0] != key:
            self._shortlist = key, training.shortlist(selection, model.factor)
        return training, self._shortlist[1], model.with_params(section(parameters, "model"))

    def _data_part(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters that change the features or the labels."""
        strategy = self.recipe.strategy
        return {
            name: value
            for name, value in (strategy.defaults | dict(parameters)).items()
            if strategy.is_upstream(name) and not name.startswith("model.")
        }


def _features(recipe: Recipe, prices: Panel, audit: bool) -> tuple[pd.DataFrame, dict[str, str]]:
    if not recipe.config.model:
        return pd.DataFrame(index=prices.index[prices.member_rows]), {}
    return recipe.candidates.build(prices, prices.member_rows, dtype=np.float32, audit=audit)


def _on_rows(labels: Labels, rows: pd.Index) -> Labels:
    return replace(
        labels, values=labels.values.reindex(rows), end_time=labels.end_time.reindex(rows)
    )
