"""Turn a config into loaded, checked objects before any price is read."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.config import Config
from quantsel.config.sections import Data
from quantsel.data import download_prices, load_prices, sample_prices
from quantsel.errors import ConfigError, DataError
from quantsel.features import FeatureSet
from quantsel.jobs import executor
from quantsel.labels import KINDS, label_kind
from quantsel.optimization import Search
from quantsel.optimization.space import Space, model_params
from quantsel.plugins import load_plugin, plugin_file, plugin_sources
from quantsel.selection import BorutaShap
from quantsel.splits import Split, time_split, walk_forward
from quantsel.trading import Model, Strategy, Terms, buy_and_hold, load_strategy


@dataclass(frozen=True)
class Recipe:
    """All that one window needs beside its data.

    `selector` is None for no selection, and `search` for no search.
    """

    selector: dict[str, Any] | None
    model: Model
    strategy: Strategy
    terms: Terms
    search: Search | None
    uniqueness: bool
    compare_all_features: bool
    seed: int


@dataclass(frozen=True)
class Plan:
    """A config with its plugins and outside tables loaded, so that a worker needs no files.

    Attributes
    ----------
    features, label
        The options of `build_features` and `build_labels`.
    rule
        The strategy that the config names, if it names one.
    code
        For each plugin file, its source and that of the neighbours it imports.
    """

    config: Config
    features: FeatureSet
    label: dict[str, Any]
    rule: Strategy | None
    code: dict[str, dict[str, bytes]]

    def recipe(self, panel: bool) -> Recipe:
        """The checked settings for one symbol's prices, or for a panel's."""
        config, kind = self.config, label_kind(self.label["kind"])
        strategy = load_strategy(
            self.rule or kind.default_strategy(1 + panel), config.strategy.params
        )
        strategy.require(kind.forecast, panel)
        search, model = config.optimize, config.model
        search.check(strategy)
        first = {axis.name: axis.values[0] for axis in Space(search, strategy).axes}
        model.with_params(model_params(first))  # refuses a misspelt "model.NAME"
        for name in first.keys() & (config.strategy.params or {}):
            raise ConfigError(f"{name} is fixed in strategy.params, but searched in optimize.grid")
        # With nothing to choose, a search still gives in-sample figures and audits a plugin. The
        # figures alone are not worth its fits in every window.
        idle = config.walk_forward and strategy.builtin and not first
        return Recipe(
            selector=config.selection.options() if config.selection else None,
            model=model,
            strategy=strategy,
            terms=config.backtest,
            search=None if idle else search,
            uniqueness=config.label.uniqueness,
            compare_all_features=config.compare_all_features,
            seed=config.seed,
        )


def prepare(config: Config) -> Plan:
    """Load what the config names, and refuse whatever is wrong regardless of the prices."""
    _try_settings(config)
    label = config.label.options("uniqueness")
    if not callable(label["kind"]) and label["kind"] not in KINDS:
        label["kind"] = load_plugin(label["kind"], "label", builtins=KINDS)
    if isinstance(label["benchmark"], str) and Path(label["benchmark"]).is_absolute():
        label["benchmark"] = load_prices(label["benchmark"])
    name = config.strategy.name
    plan = Plan(
        config=config,
        features=FeatureSet.of(**config.features.options()),
        label=label,
        rule=None if name is None else load_strategy(name),
        code={
            str(file): {
                source.relative_to(file.parent).as_posix(): source.read_bytes()
                for source in plugin_sources(spec, kind)
            }
            for kind, spec in config.plugin_specs()
            if (file := plugin_file(spec))
        },
    )
    # The default strategy for excess returns is not known until the symbols have been counted.
    if name is not None or label["kind"] != "excess_return":
        plan.recipe(panel=not config.universe)
    return plan


def _try_settings(config: Config) -> None:
    """Let the stages that check their options only when called do so now."""
    if config.selection:
        BorutaShap(**config.selection.options()).check_settings()
    with executor(**config.jobs.options()), suppress(DataError):  # of course two bars are too few
        split_rows(config, pd.date_range("2000-01-03", periods=2))


def compile_for_workers(config: Config) -> None:
    """Let a first run compile here, once and announced, and not in each worker in silence."""
    if (config.jobs.workers or 1) == 1:  # by default the first jobs run here anyway
        return
    noise = np.random.default_rng(0).random((200, 2))
    if screen := config.selection:
        kind: dict[str, Any] = {"method": screen.method, "engine": screen.engine, "device": "cpu"}
        BorutaShap(**kind, n_trials=2, max_iter=2, random_state=0).fit(noise, noise[:, 0])
    if not (screen and config.universe):  # where importing vectorbt would delay every run
        bars = pd.DataFrame({"close": 1 + noise[:, 0]}, pd.date_range("2000", periods=len(noise)))
        buy_and_hold(bars, bars.index)


def split_rows(config: Config, index: pd.Index, end_time: pd.Series | None = None) -> list[Split]:
    """The single cut, or the walk-forward windows."""
    if config.walk_forward:
        return walk_forward(index, **config.walk_forward.options(), end_time=end_time)
    return [time_split(index, **config.split.options(), end_time=end_time)]


def read_prices(data: Data | None, **changes: Any) -> pd.DataFrame:
    """The prices that a config's data section stands for."""
    if data is None:
        raise ConfigError("the config has no data section; add one such as 'data: {path: spy.csv}'")
    options = data.source_options() | changes
    if data.source == "symbols":
        return download_prices(**options)
    return load_prices(sample_prices(data.sample) if data.sample else data.path, **options)
