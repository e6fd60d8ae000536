"""A whole config: its sections, the checks that span them, and the paths that it names."""

import datetime
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from quantsel.config.sections import (
    Data,
    Features,
    Jobs,
    Label,
    Selection,
    SingleCut,
    StrategySettings,
    WalkForward,
)
from quantsel.features import Outside
from quantsel.labels import KINDS, label_kind
from quantsel.optimization import Search
from quantsel.options import Options
from quantsel.plugins import PluginKind, resolve_spec
from quantsel.trading import Model, Terms
from quantsel.trading.builtin import BUILTIN

PLUGIN_KEYS: dict[PluginKind, tuple[str, str]] = {
    "feature": ("features", "plugins"),
    "label": ("label", "kind"),
    "strategy": ("strategy", "name"),
}
PYTHON_OBJECT = "<Python object>"  # stands in for what YAML cannot hold


class Config(Options):
    """A quantsel run. Only `data` is required."""

    data: Data | None = None
    features: Features = Field(default_factory=Features)
    label: Label = Field(default_factory=Label)
    split: SingleCut = Field(default_factory=SingleCut)
    walk_forward: WalkForward | Literal[False] = False
    selection: Selection | Literal[False] = Field(default_factory=Selection)
    model: Model | Literal[False] = Field(default_factory=Model)
    strategy: StrategySettings = Field(default_factory=StrategySettings)
    backtest: Terms = Field(default_factory=Terms)
    optimize: Search = Field(default_factory=Search)
    jobs: Jobs = Field(default_factory=Jobs)
    benchmark: str | Path | pd.Series | pd.DataFrame | None = None
    """What the verdict compares with: cash, buy_and_hold, a symbol of the prices or a price file.
    By default the unfiltered rule for a rule, cash for a neutral book, and else buy-and-hold."""
    sealed: bool = False
    """Leave the holdout unseen, and report from folds, or `walk_forward` windows, inside the
    training period."""
    saved_prices: str | Path | None = None
    """Set in a run folder's config: the bars that the run used. They stand in for `data` while the
    file exists and `data` is unchanged, so that the run repeats exactly."""
    compare_all_features: bool = True
    """Repeat the fit and the search on all features, to show what screening bought."""
    universe: bool = False
    """Screen and backtest each symbol by itself, and sum up which features hold across them."""
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0
    """Seeds the selector, the model and the search."""

    @model_validator(mode="wrap")
    @classmethod
    def _shorthand(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """A section that is left empty, or switched on with `true`, takes its defaults."""
        if not isinstance(given, Mapping):
            return validate(given)
        for key in given.keys() - cls.model_fields.keys():
            for name, section in sections().items():
                if key in section.model_fields:
                    raise ValueError(f"unknown key {key!r}; did you mean '{name}.{key}'?")
        given = {
            key: {} if key in ("walk_forward", "selection", "model") and value is True else value
            for key, value in given.items()
            if not (value is None and key in sections())
        }
        return validate(given)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.walk_forward and not self.sealed and self.split.options() != SingleCut().options():
            raise ValueError("give split or walk_forward, not both")
        across_symbols = {
            "strategy top_k": self.strategy.name == "top_k",
            "features.ranks": bool(self.features.ranks),
            "excess_return without a benchmark": label_kind(self.label.kind).relative
            and self.label.benchmark is None,
        }
        for what, used in across_symbols.items():
            if used and self.universe:
                raise ValueError(f"{what} compares symbols, but a universe runs each by itself")
        return self

    def plugin_specs(self) -> Iterator[tuple[PluginKind, str]]:
        """Each name in the config that may stand for a user's code."""
        for kind, (section, key) in PLUGIN_KEYS.items():
            value = getattr(getattr(self, section), key)
            for spec in value if isinstance(value, list | tuple) else [value]:
                if isinstance(spec, str | Path):
                    yield kind, str(spec)

    @property
    def runs_user_code(self) -> bool:
        """Whether any feature, label, strategy or model is the user's own."""
        models = (self.model, self.selection)
        packages = {one.estimator.partition(".")[0] for one in models if one and one.estimator}
        return bool(
            self.features.plugins
            or self.label.kind not in KINDS
            or self.strategy.name not in (None, *BUILTIN)
            or packages - {"xgboost", "sklearn", "lightgbm"}
        )

    def anchored(self, base: Callable[[str, str], Path]) -> Self:
        """Make every path absolute, from the folder that `base(section, key)` gives."""
        anchors: dict[tuple[str, str], Callable[..., str]] = {
            **dict.fromkeys(PLUGIN_KEYS.values(), resolve_spec),
            ("data", "path"): _absolute,
            ("data", "members"): _absolute,
            ("data", "cache_dir"): _absolute,
            ("features", "outside"): _absolute,
            **{("backtest", key): _absolute for key in self.backtest.files()},
            ("label", "benchmark"): _absolute_if_file,  # or else it names a symbol
        }
        top = {"benchmark": _absolute_if_file, "saved_prices": _absolute}
        config = self.model_copy(
            update={
                key: map_paths(partial(anchor, folder=base(key, "")), getattr(self, key))
                for key, anchor in top.items()
            }
        )
        for (name, key), anchor in anchors.items():
            if section := getattr(config, name):
                value = map_paths(partial(anchor, folder=base(name, key)), getattr(section, key))
                config = config.model_copy(update={name: section.model_copy(update={key: value})})
        return config

    def resolved(self) -> dict[str, Any]:
        """Every setting that applies, as plain data from which the run can be repeated."""
        unused = ["split"] * (not self.sealed) if self.walk_forward else ["walk_forward"]
        settings = self.options(*unused)
        if data := self.data:
            settings["data"] = {data.source: getattr(data, data.source), **data.source_options()}
        return _plain(settings)


def sections() -> dict[str, type[Options]]:
    """Each section's class, by its key."""
    return {
        name: member
        for name, field in Config.model_fields.items()
        for member in (field.annotation, *get_args(field.annotation))
        if isinstance(member, type) and issubclass(member, Options)
    }


def map_paths(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to each path in a setting, and keep whatever else it holds."""
    if isinstance(value, str | Path):
        return change(str(value))
    if isinstance(value, Outside):
        return value.replace(path=map_paths(change, value.path))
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
    if isinstance(value, Options):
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
