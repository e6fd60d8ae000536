"""The sections of a config, and the checks that span more than one key."""

import datetime
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, field_validator, model_validator

from quantsel.config.derive import Section, defaults, derived_from, refuse_unknown
from quantsel.data import download_prices, load_prices
from quantsel.data.sample import Sample
from quantsel.features import Outside, build_features
from quantsel.jobs import executor
from quantsel.labels import build_labels
from quantsel.optimization import Search
from quantsel.plugins import Kind, resolve_spec
from quantsel.selection import BorutaShap
from quantsel.splits import time_split, walk_forward
from quantsel.trading import Model, Terms, load_strategy

PLUGIN_KEYS: dict[Kind, tuple[str, str]] = {
    "feature": ("features", "plugins"),
    "label": ("label", "kind"),
    "strategy": ("strategy", "name"),
}
PYTHON_OBJECT = "<Python object>"  # stands in for what YAML cannot hold


@derived_from(load_prices, download_prices)
class Data(Section):
    """Where the prices come from: `path`, `sample`, or `symbols` alone to download from Yahoo."""

    path: str | Path | list[str | Path] | dict[str, str | Path] | None = None
    """A price file, or for several symbols a folder, a glob, a list, or a file for each name."""
    sample: Sample | None = None
    """Daily index bars for 1999-2018 that need no network."""

    @field_validator("start", "end", mode="before", check_fields=False)
    @classmethod
    def _a_number_is_a_year(cls, given: Any) -> Any:
        return str(given) if isinstance(given, int | float | datetime.datetime) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not (self.path or self.sample or self.symbols):
            raise ValueError("give one of path, sample and symbols")
        usable = {self.source, *self.source_options()}
        for key, value in self:
            if key not in usable and value != type(self).model_fields[key].default:
                raise ValueError(f"{key} cannot be used with {self.source}")
        return self

    @property
    def source(self) -> Literal["path", "sample", "symbols"]:
        return "path" if self.path else "sample" if self.sample else "symbols"

    def source_options(self) -> dict[str, Any]:
        """The settings that this kind of source takes."""
        keys = {
            "path": defaults(load_prices),
            "sample": ("symbols", "start", "end"),
            "symbols": ("symbols", *defaults(download_prices)),
        }
        return {key: getattr(self, key) for key in keys[self.source]}


@derived_from(build_features)
class Features(Section):
    """The candidate features."""

    @model_validator(mode="before")
    @classmethod
    def _known_outside_keys(cls, given: Any) -> Any:
        outside = given.get("outside") if isinstance(given, Mapping) else None
        for source in outside if isinstance(outside, list) else ():
            if isinstance(source, Mapping):
                refuse_unknown(source, [field.name for field in fields(Outside)], "outside key")
        return given


@derived_from(build_labels)
class Label(Section):
    """What the model forecasts."""

    uniqueness: bool = False
    """Give less weight to training rows whose labels overlap many others."""


@derived_from(time_split, skip=("horizon", "end_time"))
class Split(Section):
    """The single cut between the training period and the sealed holdout."""


@derived_from(walk_forward, skip=("horizon", "end_time"))
class WalkForward(Section):
    """Windows in place of the single cut. Each selects, fits and searches on its own past."""


_SET_BY_THE_RUN = ("estimator", "cv", "verbose", "random_state", "horizon", "task", "ordered")


@derived_from(BorutaShap, skip=_SET_BY_THE_RUN)
class Selection(Section):
    """The Boruta-Shap screen. `selection: false` gives the model every feature."""


@derived_from(Model)
class ModelSettings(Section):
    """The model that is fitted on the selected features."""


@derived_from(load_strategy, skip=("kind", "panel"))
class StrategySettings(Section):
    """The rule that turns forecasts into target weights."""


@derived_from(Terms)
class Backtest(Section):
    """Costs and trading rules."""


@derived_from(Search)
class Optimize(Section):
    """The parameter search, scored on walk-forward forecasts inside the training period."""


@derived_from(executor)
class Jobs(Section):
    """Where windows, model settings and a universe's symbols run."""


class Config(Section):
    """A quantsel run. Only `data` is required."""

    data: Data | None = None
    features: Features = Field(default_factory=Features)
    label: Label = Field(default_factory=Label)
    split: Split = Field(default_factory=Split)
    walk_forward: WalkForward | Literal[False] = False
    selection: Selection | Literal[False] = Field(default_factory=Selection)
    model: ModelSettings = Field(default_factory=ModelSettings)
    strategy: StrategySettings = Field(default_factory=StrategySettings)
    backtest: Backtest = Field(default_factory=Backtest)
    optimize: Optimize = Field(default_factory=Optimize)
    jobs: Jobs = Field(default_factory=Jobs)
    compare_all_features: bool = True
    """Repeat the fit and the search on all features, to show what screening bought."""
    universe: bool = False
    """Screen and backtest each symbol by itself, and sum up which features hold across them."""
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0
    """Seeds the selector, the model and the search."""

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        """A section that is left empty, or switched on with `true`, takes its defaults."""
        if not isinstance(given, Mapping):
            return given
        for key in given.keys() - cls.model_fields.keys():
            for name, section in sections().items():
                if key in section.model_fields:
                    raise ValueError(f"unknown key {key!r}; did you mean '{name}.{key}'?")
        return {
            key: {} if key in ("walk_forward", "selection") and value is True else value
            for key, value in given.items()
            if not (value is None and key in sections())
        }

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.walk_forward and self.split.options() != Split().options():
            raise ValueError("give split or walk_forward, not both")
        across_symbols = {
            "strategy top_k": self.strategy.name == "top_k",
            "features.ranks": bool(self.features.ranks),
            "excess_return without a benchmark": self.label.kind == "excess_return"
            and self.label.benchmark is None,
        }
        for what, used in across_symbols.items():
            if used and self.universe:
                raise ValueError(f"{what} compares symbols, but a universe runs each by itself")
        return self

    def plugin_specs(self) -> Iterator[tuple[Kind, str]]:
        """Each name in the config that may stand for a user's code."""
        for kind, (section, key) in PLUGIN_KEYS.items():
            value = getattr(getattr(self, section), key)
            for spec in value if isinstance(value, list | tuple) else [value]:
                if isinstance(spec, str | Path):
                    yield kind, str(spec)

    def anchored(self, base: Callable[[str, str], Path]) -> Self:
        """Make every path absolute, from the folder that `base(section, key)` gives."""
        anchors: dict[tuple[str, str], Callable[..., str]] = {
            **dict.fromkeys(PLUGIN_KEYS.values(), resolve_spec),
            ("data", "path"): _absolute,
            ("data", "cache_dir"): _absolute,
            ("features", "outside"): _absolute,
            ("label", "benchmark"): _absolute_if_file,  # or else it names a symbol
        }
        config = self
        for (name, key), anchor in anchors.items():
            if section := getattr(config, name):
                value = map_paths(partial(anchor, folder=base(name, key)), getattr(section, key))
                config = config.model_copy(update={name: section.model_copy(update={key: value})})
        return config

    def resolved(self) -> dict[str, Any]:
        """Every setting that applies, as plain data from which the run can be repeated."""
        settings = self.options("split" if self.walk_forward else "walk_forward")
        if data := self.data:
            settings["data"] = {data.source: getattr(data, data.source), **data.source_options()}
        return _plain(settings)


def sections() -> dict[str, type[Section]]:
    """Each section's class, by its key."""
    return {
        name: member
        for name, field in Config.model_fields.items()
        for member in (field.annotation, *get_args(field.annotation))
        if isinstance(member, type) and issubclass(member, Section)
    }


def map_paths(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to each path in a setting, and keep whatever else it holds."""
    if isinstance(value, str | Path):
        return change(str(value))
    if isinstance(value, Outside):
        return replace(value, path=map_paths(change, value.path))
    if isinstance(value, dict):
        return {key: map_paths(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_paths(change, item) for item in value]
    return value


def _absolute(path: str, folder: Path) -> str:
    # A link keeps its own name, which gives the symbol and the file's format.
    return os.path.abspath(folder.resolve() / os.path.expanduser(path))


def _absolute_if_file(name: str, folder: Path) -> str:
    return path if os.path.isfile(path := _absolute(name, folder)) else name


def _plain(value: Any) -> Any:
    if isinstance(value, Section | Outside):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path | datetime.date):
        return str(value)
    return value if isinstance(value, str | int | float | None) else PYTHON_OBJECT
