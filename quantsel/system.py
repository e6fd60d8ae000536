"""The System: features, screen, model, strategy and parameters, fitted once on a past."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from quantsel.config import Config, load_config
from quantsel.config.root import PLUGIN_KEYS, PYTHON_OBJECT, map_paths
from quantsel.data import load_prices
from quantsel.dataset import Dataset
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.features import FeatureSet
from quantsel.folder_format import FORMAT_VERSION, MODEL, SYSTEM, read_system, reading
from quantsel.labels import KINDS, build_labels, label_kind
from quantsel.optimization import SearchResult, optimize, section
from quantsel.optimization.scoring import Map
from quantsel.optimization.space import Space
from quantsel.output import CONFIG, new_folder, plain_data, write_json, write_yaml
from quantsel.panel import Panel
from quantsel.plugins import load_plugin, plugin_file, plugin_sources
from quantsel.progress import step
from quantsel.selection import BorutaShap
from quantsel.trading import Forecaster, Model, Strategy, load_strategy, target_weights
from quantsel.training import Shortlist, Training


@dataclass(frozen=True)
class Fit:
    """What was chosen on one past.

    Attributes
    ----------
    train_start, train_end
        The first and last rows that were learnt from.
    start
        The first bar to forecast and trade on.
    shortlist, forecaster
        The model's features with the screen behind them, and the model.
    search
        The candidates tried and the winner, all in-sample. A System that was loaded has only
        the winner's parameters.
    """

    train_start: pd.Timestamp
    train_end: pd.Timestamp
    start: pd.Timestamp
    shortlist: Shortlist
    forecaster: Forecaster
    search: SearchResult


class System:
    """All that turns prices into target weights. `run` fits one in each window.

    Parameters
    ----------
    config
        A YAML file or a dict, as for `run`. What it says of data, splits and jobs is not used.

    Attributes
    ----------
    fitted
        What `fit` chose.

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices("nasdaq")
    >>> system = qs.System({"features": {"preset": "small"}, "label": {"kind": "volatility"}})
    >>> system.fit(prices.loc["2010":"2016"]).save("system")
    >>> weights = qs.System.load("system").weights(prices)
    >>> str(weights.index[0].date()), bool(weights.between(0, 1).all())
    ('2016-12-30', True)
    """

    fitted: Fit

    def __init__(self, config: str | Path | Mapping[str, Any] | Config) -> None:
        self.config = load_config(config)

    # Files are read when first needed and then kept, so that a worker needs none of them.

    @cached_property
    def candidates(self) -> FeatureSet:
        """The features to choose from."""
        return FeatureSet.of(**self.config.features.options())

    @cached_property
    def label(self) -> dict[str, Any]:
        """The options of `build_labels`."""
        label = self.config.label.options("uniqueness")
        if not callable(label["kind"]) and label["kind"] not in KINDS:
            label["kind"] = load_plugin(label["kind"], "label", builtins=KINDS)
        if isinstance(label["benchmark"], str) and Path(label["benchmark"]).is_absolute():
            label["benchmark"] = load_prices(label["benchmark"])
        return label

    @cached_property
    def strategy(self) -> Strategy:
        """The strategy that the config names. A default one is set by `settle`."""
        return load_strategy(self.config.strategy.name or "", self.config.strategy.params)

    @cached_property
    def code(self) -> dict[str, dict[str, bytes]]:
        """For each plugin file, its source and that of the neighbours that it imports."""
        return {
            str(file): {
                source.relative_to(file.parent).as_posix(): source.read_bytes()
                for source in plugin_sources(spec, kind)
            }
            for kind, spec in self.config.plugin_specs()
            if (file := plugin_file(spec))
        }

    def check(self) -> Self:
        """Load what the config names, and refuse whatever is wrong regardless of the prices."""
        if self.config.selection:
            BorutaShap(**self.config.selection.options()).check_settings()
        _ = self.candidates, self.code
        default = label_kind(self.label["kind"]).default_strategy
        if self.config.strategy.name or default(1) == default(2):
            self.settle(symbols=1 if self.config.universe else 2)
        return self

    def settle(self, symbols: int) -> None:
        """Name the label's own strategy if the config names none, and check it and its search."""
        config, kind = self.config, label_kind(self.label["kind"])
        if config.strategy.name is None:
            named = config.strategy.model_copy(update={"name": kind.default_strategy(symbols)})
            self.config = config.model_copy(update={"strategy": named})
        if config.model.factor is not None:
            self.config = self.config.model_copy(update={"selection": False})
        self.strategy.require(kind.forecast, panel=symbols > 1)
        config.optimize.check(self.strategy)
        first = {axis.name: axis.values[0] for axis in Space(config.optimize, self.strategy).axes}
        config.model.with_params(section(first, "model"))  # refuses a misspelt "model.NAME"
        for name in first.keys() & (config.strategy.params or {}):
            raise ConfigError(f"{name} is fixed in strategy.params, but searched in optimize.grid")

    def prepare(self, prices: pd.DataFrame | Panel) -> Dataset:
        """Compute the features and labels."""
        panel = Panel.of(prices)
        self.settle(len(panel.symbols))
        members = panel.member[panel.cells]
        labels = build_labels(panel, **self.label)
        labels = replace(labels, values=labels.values[members], end_time=labels.end_time[members])
        X, descriptions = self.candidates.build(panel, rows=members, dtype=np.float32)
        for name in (self.config.selection and self.config.selection.always_keep) or ():
            if name not in X:
                raise ConfigError(f"selection.always_keep: {unknown('feature', name, X)}")
        return Dataset(panel, X, labels, descriptions)

    def training(self, past: Dataset) -> Training:
        """A past made ready to learn from."""
        config = self.config
        uniqueness, folds = config.label.uniqueness, config.optimize.folds
        return Training(past.prices, past.X, past.labels, uniqueness, config.seed, folds)

    def fit(
        self, past: pd.DataFrame | Panel | Dataset, map: Map = map, training: Training | None = None
    ) -> Self:
        """Screen the features, search the parameters and fit the model, on all of `past`.

        `map` is called as `map(function, model_settings)`; give your own to fit them in parallel.
        `training` saves making the same past ready again.
        """
        past = past if isinstance(past, Dataset) else self.prepare(past)
        config, training = self.config, training or self.training(past)
        selection = config.selection.options() if config.selection else None
        shortlist = training.shortlist(selection, config.model.factor)
        search = SearchResult.skipped(self.strategy.defaults)
        if self.searches:
            forecasts = partial(_forecasts, training, shortlist, config.model)
            options: dict[str, Any] = {"terms": config.backtest, "seed": config.seed, "map": map}
            search = optimize(past.prices, forecasts, self.strategy, config.optimize, **options)
        with step("Fitting the model"):
            forecaster = training.fit(shortlist, config.model.with_params(search.model_params))
        start = past.prices.times[-1]
        self.fitted = Fit(training.first, training.last, start, shortlist, forecaster, search)
        return self

    @property
    def searches(self) -> bool:
        """With nothing to choose, a search still gives in-sample figures and audits a plugin.

        The figures alone are not worth its fits in every window of a walk-forward.
        """
        fixed = not Space(self.config.optimize, self.strategy).axes
        return not (fixed and self.config.walk_forward and self.strategy.builtin)

    def inputs(self, prices: pd.DataFrame | Panel) -> pd.DataFrame:
        """The model's features, on the members' bars from the System's start."""
        panel, names = Panel.of(prices), self.fitted.forecaster.features
        rows = (panel.member & (panel.times >= self.fitted.start)[:, None])[panel.cells]
        return self.candidates.build(panel, rows=rows, only=names, dtype=np.float32)[0]

    def forecast(self, prices: pd.DataFrame | Panel, X: pd.DataFrame | None = None) -> pd.Series:
        """A forecast for each bar from the System's start on. Earlier bars warm features up.

        `X` saves computing the `inputs` again, if they are at hand.
        """
        panel = Panel.of(prices)
        forecasts = self.fitted.forecaster.predict(self.inputs(panel) if X is None else X, panel)
        return forecasts.reindex(panel.between(self.fitted.start).index)

    def weights(
        self, prices: pd.DataFrame | Panel, forecasts: pd.Series | None = None
    ) -> pd.Series:
        """The target weight on each of the same bars, to be filled at the next open."""
        panel = Panel.of(prices)
        forecasts = self.forecast(panel) if forecasts is None else forecasts
        return target_weights(self.strategy, forecasts, panel, self.fitted.search.parameters)

    def with_settings(self, **sections: Any) -> System:
        """A copy in which these sections of the config are replaced. Nothing is loaded again."""
        changed = copy(self)
        changed.config = self.config.model_copy(update=sections)
        return changed

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a folder that `System.load` reads. Nothing in it is a pickle."""
        with new_folder(folder, overwrite) as new:
            self.write(new)

    def write(self, folder: Path) -> None:
        """Write the settings, the plugins as they were when they ran, and any fit."""
        settings, copies = self.config.resolved(), {}
        for number, (file, sources) in enumerate(self.code.items(), 1):
            copies[file] = f"plugins/{number}/{Path(file).name}"
            for name, source in sources.items():
                (target := folder / f"plugins/{number}/{name}").parent.mkdir(
                    parents=True, exist_ok=True
                )
                target.write_bytes(source)

        def moved(spec: str) -> str:
            file = str(plugin_file(spec))
            return spec.replace(file, copies[file], 1) if file in copies else spec

        for part, key in PLUGIN_KEYS.values():
            settings[part][key] = map_paths(moved, settings[part][key])
        write_yaml(settings, folder / CONFIG)
        if fit := getattr(self, "fitted", None):
            (folder / MODEL).mkdir()
            fit.forecaster.save(folder / MODEL)
            chosen = {
                "format_version": FORMAT_VERSION,
                **{key: getattr(fit, key) for key in ("train_start", "train_end", "start")},
                "features": fit.shortlist.features,
                "basis": fit.shortlist.basis,
                "parameters": fit.search.parameters,
            }
            write_json(chosen, folder / SYSTEM)

    @classmethod
    def load(cls, folder: str | Path) -> System:
        """Read what `save` wrote, or a run folder's latest System. This runs its plugins."""
        folder = Path(folder)
        chosen = read_system(folder)
        system = cls(folder / CONFIG)
        if PYTHON_OBJECT in repr((system.config.features, system.config.strategy)):
            raise DataError(
                f"{folder} used a function or table from Python, which a run folder cannot hold; "
                "put the code in a file, name that in the config, and run again"
            )
        defaults, forecaster = system.strategy.defaults, Forecaster.load(folder / MODEL)
        with reading(folder / SYSTEM):
            # JSON turns a tuple into a list, so a default that went unchanged is taken as it was.
            as_saved = plain_data(defaults).items()
            changed = dict(item for item in chosen["parameters"].items() if item not in as_saved)
            times = (pd.Timestamp(chosen[key]) for key in ("train_start", "train_end", "start"))
            shortlist = Shortlist(chosen["features"], chosen["basis"])
            search = SearchResult.skipped(defaults | changed)
            system.fitted = Fit(*times, shortlist, forecaster, search)  # type: ignore[call-arg]
        return system


def _forecasts(
    training: Training, shortlist: Shortlist, model: Model, params: dict[str, Any]
) -> pd.Series:
    return training.forecasts(shortlist, model.with_params(section(params, "model")))
