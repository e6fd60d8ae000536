"""A config with everything that it names loaded and checked, so that a worker needs no files."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from quantsel.config import Config, load_config
from quantsel.config.root import PLUGIN_KEYS, map_paths
from quantsel.config.sections import Data, Label
from quantsel.data import load_prices
from quantsel.errors import ConfigError, unknown
from quantsel.features import FeatureSet
from quantsel.labels import KINDS, label_kind
from quantsel.optimization import section
from quantsel.optimization.space import Space
from quantsel.output import CONFIG, write_yaml
from quantsel.panel import times_of
from quantsel.plugins import load_plugin, plugin_file, plugin_sources
from quantsel.selection import BorutaShap
from quantsel.trading import Rule, Strategy, Terms, load_strategy

# What a search may vary, beside the strategy, the model and the trading rules.
SEARCHABLE = {
    "features": ("windows", "preset", "names", "ranks"),
    "label": ("horizon", "barrier", "volatility_window"),
}


class Recipe:
    """A System's settings. Files are read when first needed, and then kept."""

    def __init__(self, config: str | Path | Mapping[str, Any] | Config) -> None:
        self.config = load_config(config)

    @cached_property
    def candidates(self) -> FeatureSet:
        """The features to choose from."""
        return FeatureSet.of(**self.config.features.options())

    @cached_property
    def label(self) -> dict[str, Any]:
        """The options of `build_labels`."""
        # Were an unchanged price a fall, the signs of a quiet market would be traded short.
        label: dict[str, Any] = self.config.label.options("uniqueness") | {"skip_ties": True}
        if not callable(label["kind"]) and label["kind"] not in KINDS:
            label["kind"] = load_plugin(label["kind"], "label", builtins=KINDS)
        return label | {"benchmark": _loaded(label["benchmark"])}

    @cached_property
    def strategy(self) -> Strategy:
        """The strategy or rule that the config names. A default one is set by `settle`."""
        return load_strategy(self.config.strategy.name or "", self.config.strategy.params)

    @cached_property
    def terms(self) -> Terms:
        """The costs and trading rules."""
        return self.config.backtest.loaded()

    @cached_property
    def benchmark(self) -> Any:
        """What the verdict compares with, if the config names it."""
        return _loaded(self.config.benchmark)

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

    @property
    def rule(self) -> Rule | None:
        """The strategy, if it is a rule with entries and exits of its own."""
        named = self.config.strategy.name and self.strategy
        return named if isinstance(named, Rule) else None

    def source(self, more_fields: Iterable[str] = ()) -> Data | None:
        """The data section, made to keep the fields that other settings need."""
        data, config = self.config.data, self.config
        if data is None or not data.path or data.fields == "all":
            return data
        if config.features.formulas and data.fields is None:
            return data.replace(fields="all")
        fields = [data.fields] if isinstance(data.fields, str) else data.fields or []
        fields = [*fields, *more_fields, *config.backtest.fields()]
        if config.strategy.name:
            fields += self.strategy.fields()
        return data.replace(fields=list(dict.fromkeys(fields)) or None)

    @property
    def searches(self) -> bool:
        """With nothing to choose, a search still gives in-sample figures and audits a plugin.

        The figures alone are not worth its fits in every window of a walk-forward.
        """
        fixed = not Space(self.config.optimize, self.strategy).axes
        return not (fixed and self.config.walk_forward and self.strategy.builtin)

    def check(self) -> Self:
        """Load what the config names, and refuse whatever is wrong regardless of the prices."""
        if self.config.selection:
            BorutaShap(**self.config.selection.options()).check_settings()
        _ = self.candidates, self.code, self.terms, self.benchmark
        default = label_kind(self.label["kind"]).default_strategy
        if self.config.strategy.name or default(1) == default(2):
            self._settle_strategy(symbols=1 if self.config.universe else 2)
        return self

    def settle(self, symbols: int) -> None:
        """Write into the config the defaults that depend on the number of symbols."""
        self._settle_strategy(symbols)
        features = self.config.features
        chosen = features.preset is not None or features.names or features.windows or features.ranks
        if not chosen and label_kind(self.label["kind"]).is_ranked(symbols):
            self.config = self.config.model_copy(
                update={"features": features.replace(preset="stocks")}
            )
            self.candidates = replace(self.candidates, preset="stocks")

    def with_settings(self, **sections: Any) -> Self:
        """A copy in which these sections of the config are replaced. Nothing is loaded again."""
        changed = copy(self)
        changed.config = self.config.model_copy(update=sections)
        return changed

    def varied(self, parameters: Mapping[str, Any]) -> Self:
        """A copy with a search's "features.NAME" and "label.NAME" parameters applied."""
        changed = copy(self)
        for name, known in SEARCHABLE.items():
            if not (changes := section(parameters, name)):
                continue
            for key in changes.keys() - known:
                raise ConfigError(
                    f"optimize.grid: {unknown(f'{name} setting to search', key, known)}"
                )
            if isinstance(changes.get("windows"), int):
                changes["windows"] = [changes["windows"]]
            getattr(self.config, name).replace(**changes)  # refuses a bad value
            if name == "label":
                changed.label = self.label | changes
            else:
                changed.candidates = replace(self.candidates, **changes)
        return changed

    def terms_for(self, parameters: Mapping[str, Any]) -> Terms:
        """The terms under which the weights of a search's winner are traded."""
        return self.strategy.terms_for(self.terms, parameters)

    def write(self, folder: Path) -> None:
        """Write every setting, with copies of the plugins as they were when they ran."""
        settings, copies = self.config.resolved(), {}
        for number, (file, sources) in enumerate(self.code.items(), 1):
            copies[file] = f"plugins/{number}/{Path(file).name}"
            for name, source in sources.items():
                _new_path(folder, f"plugins/{number}/{name}").write_bytes(source)

        def moved(spec: str) -> str:
            file = str(plugin_file(spec))
            return spec.replace(file, copies[file], 1) if file in copies else spec

        for name, key in PLUGIN_KEYS.values():
            settings[name][key] = map_paths(moved, settings[name][key])
        for key, given in self.config.backtest:
            # YAML cannot hold a table from Python, and an earlier folder's copy may not last.
            copied = isinstance(given, str) and Path(given).match(f"rates/{key}.parquet")
            if isinstance(given, pd.Series) and times_of(given.index).dtype.kind != "M":
                settings["backtest"][key] = given.astype(float).rename(str).to_dict()  # by symbol
            elif copied or isinstance(given, pd.Series | pd.DataFrame):
                settings["backtest"][key] = f"rates/{key}.parquet"
                table = pd.DataFrame(getattr(self.terms, key)).rename(columns=str)
                table.to_parquet(_new_path(folder, settings["backtest"][key]))
        write_yaml(settings, folder / CONFIG)

    def _settle_strategy(self, symbols: int) -> None:
        """Name the label's own strategy if the config names none, and check it and its search."""
        config, kind = self.config, label_kind(self.label["kind"])
        if config.strategy.name is None:
            named = config.strategy.model_copy(update={"name": kind.default_strategy(symbols)})
            config = config.model_copy(update={"strategy": named})
        if not config.model or config.model.factor is not None:
            config = config.model_copy(update={"selection": False})
        self.config = config
        if self.rule and config.label.options("uniqueness") != Label().options("uniqueness"):
            raise ConfigError("a rule labels each trade by its own return; leave the label out")
        if not (config.model or self.rule):
            raise ConfigError("model: false needs a rule, with entries and exits, as its strategy")
        self.strategy.require(kind.forecast, panel=symbols > 1)
        config.optimize.check(self.strategy)
        axes = Space(config.optimize, self.strategy).axes
        for axis in axes:
            if axis.name in (config.strategy.params or {}):
                raise ConfigError(
                    f"{axis.name} is fixed in strategy.params, but searched in optimize.grid"
                )
            if self.rule and axis.name.startswith("label."):
                raise ConfigError(f"a rule's trades are its labels, so {axis.name} does nothing")
            for value in (axis.values[0], axis.values[-1]):
                self.varied({axis.name: value})
        if config.model:  # refuses a misspelt "model.NAME"
            config.model.with_params(section({a.name: a.values[0] for a in axes}, "model"))


def _loaded(benchmark: Any) -> Any:
    """Its prices, unless it is a name. A config's paths are absolute, which tells the two apart."""
    named = isinstance(benchmark, str) and not Path(benchmark).is_absolute()
    return benchmark if named or benchmark is None else load_prices(benchmark)


def _new_path(folder: Path, name: str) -> Path:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name
