"""The sections of a config whose stage is a function. Each field is one of its keywords.

A test checks that the defaults here are the function's. The other sections are the stages' own
options: `Model`, `Terms` and `Search`.
"""

import datetime
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, field_validator, model_validator

from quantsel.data.sample import SampleName
from quantsel.data.sheet import DateOrder
from quantsel.data.yahoo import Interval
from quantsel.errors import ConfigError
from quantsel.features import Outside
from quantsel.features.registry import Preset, Windows
from quantsel.options import Options
from quantsel.trading.model.learners import build_estimator, check_learner

_YAHOO_ONLY = ("interval", "cache_dir", "refresh", "mixed_currencies")


class _Source(Options):
    path: str | Path | list[str | Path] | dict[str, str | Path] | None = None
    """A price file, or for several symbols a folder, a glob, a list, or a file for each name."""
    sample: SampleName | None = None
    """Daily index bars for 1999-2018 that need no network."""
    symbols: str | list[str] | None = None
    """Keep only these symbols."""
    start: datetime.date | str | None = None
    """First date to keep."""
    end: datetime.date | str | None = None
    """Last date to keep, inclusive."""
    adjust: bool = True
    """Adjust for splits and dividends by any column that carries them, and repair clear splits."""


class ReadingOptions(Options):
    """How a file's cells are read, whether it holds prices or another table."""

    date_order: DateOrder | None = None
    """Order of day, month and year, for dates like 01/02/2024."""
    date_format: str | None = None
    """A strftime pattern, for dates that are not read without one."""
    decimal: Literal[".", ","] | None = None
    """Decimal mark, for numbers like 1,234."""
    separator: str | None = None
    """Character between the fields of a text file."""
    encoding: str = "utf-8-sig"
    """Encoding of a text file."""
    sheet: str | int | None = None
    """Name, or position from 0, of the worksheet, or of one of a text file's tables."""
    timezone: str | None = None
    """Zone in which to express epochs and stamps with an offset, in place of UTC."""


class Data(ReadingOptions, _Source):
    """Where the prices come from: `path`, `sample`, or `symbols` alone to download from Yahoo."""

    fields: str | list[str] | None = None
    """Other columns to keep, or "all": numbers as floats and text as categories."""
    members: str | Path | pd.DataFrame | None = None
    """A file of symbol, start and end: the dates, inclusive, of each spell in an index."""
    resample: str | None = None
    """Make bars of this length, such as 5min, 4h, 1D, 1W or 1M, from trades or finer bars."""
    columns: dict[str, str | int | None] | None = None
    """Column name, or position from 0, for any of time, clock, year, month, day, symbol, open,
    high, low, close, adj_close, volume, adj_volume, member, adj_factor, split_factor,
    previous_close, total_return and delisting_return. None leaves one out."""
    duplicates: Literal["error", "first", "last"] = "error"
    """Which row to keep when a stamp repeats with other values."""
    bad_bars: Literal["error", "drop"] = "error"
    """Whether an impossible bar is an error or is dropped."""
    interval: Interval = "1d"
    """Length of a bar."""
    cache_dir: Path | str | None = None
    """Folder for the Parquet cache. By default `yahoo` in quantsel's cache folder."""
    refresh: bool = False
    """Download again, even if the cache has this request."""
    mixed_currencies: bool = False
    """Allow Yahoo symbols that are quoted in different currencies. Each return stays in its own."""

    @field_validator("start", "end", mode="before")
    @classmethod
    def _a_number_is_a_year(cls, given: Any) -> Any:
        return str(given) if isinstance(given, int | float | datetime.datetime) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not (self.path or self.sample or self.symbols):
            raise ValueError("give one of path, sample and symbols")
        usable = {self.source, *self.source_options()}
        for key, value in self:
            if key not in usable and repr(value) != repr(type(self).model_fields[key].default):
                raise ValueError(f"{key} cannot be used with {self.source}")
        return self

    @property
    def source(self) -> Literal["path", "sample", "symbols"]:
        return "path" if self.path else "sample" if self.sample else "symbols"

    def source_options(self) -> dict[str, Any]:
        """The settings that this kind of source takes."""
        keys = {
            "path": self.options("path", "sample", *_YAHOO_ONLY),
            "sample": ("symbols", "start", "end", "members", "resample"),
            "symbols": ("symbols", "start", "end", "adjust", "members", "resample", *_YAHOO_ONLY),
        }
        return {key: getattr(self, key) for key in keys[self.source]}


class Features(Options):
    """The candidate features."""

    preset: Preset | Sequence[Preset] | None = None
    """Ready-made sets: default, small, ta, candles, calendar, alpha158, factors, stocks, all or
    none. Left out, it is none if `names` are given, stocks for excess returns on ten symbols or
    more with no `windows` or `ranks`, and otherwise default. A set drops what the prices cannot
    support."""
    names: Sequence[str] = ()
    """Features from the catalogue, such as rsi, or rsi_21 for one window."""
    formulas: Mapping[str, str | Mapping[str, Any]] | Sequence[str] = ()
    """A formula for each name, such as `-rank(delta(close, 5) / close)`, or a template: its
    `formula`, and a list for each `{slot}` in it."""
    windows: Windows = None
    """Windows in bars in place of the usual ones: one list for every built-in feature, or a list
    for each name."""
    plugins: Sequence[Any] = ()
    """Your own features, as "file.py", "file.py:name" or an entry point; from Python also functions
    or finished columns. One that looks ahead is refused."""
    ranks: bool | Sequence[str] = False
    """In a panel, add each feature's rank among the symbols, or only those of the listed
    columns."""
    outside: Sequence[Outside] = ()
    """Series from elsewhere, joined as of the time at which they were known."""
    timeframes: Mapping[str, Sequence[str] | Mapping[str, Any]] | None = None
    """Features of slower bars: for each length, such as 1W, a list of names, or a preset, names,
    formulas and windows. Each bar sees the last slower bar that is complete."""
    scale_free: bool = True
    """Give indicators that are in units of price or volume as ratios. False keeps their units."""


class Label(Options):
    """What the model forecasts."""

    kind: str | Callable[..., Any] = "direction"
    """What to predict: direction, return, volatility, triple_barrier, excess_return, or your own
    function, as "file.py:name" or an entry point."""
    horizon: Annotated[int, Field(ge=1)] = 5
    """How many bars the position is held."""
    entry: Literal["next_open", "close"] = "next_open"
    """Where the label starts: at the next bar's open (its close if it has no open), as a trade
    would, or at the row's own close, which no trade can get."""
    barrier: Annotated[float, Field(gt=0)] = 1.0
    """For triple_barrier, each barrier's distance in standard deviations of the horizon's
    return."""
    volatility_window: Annotated[int, Field(ge=2, le=10**9)] = 20
    """For triple_barrier, how many past bars measure that standard deviation."""
    benchmark: str | Path | pd.DataFrame | None = None
    """For excess_return, a symbol of the panel or a price file. Without it, the panel's mean."""
    uniqueness: bool = False
    """Give less weight to training rows whose labels overlap many others."""


class SingleCut(Options):
    """The single cut between the training period and the sealed holdout."""

    train_size: float | datetime.date | str = 0.8
    """The share of the distinct times that comes before the cut, or the holdout's first date."""


class WalkForward(Options):
    """Windows in place of the single cut. Each selects, fits and searches on its own past."""

    train: int | str = "3Y"
    """Length of each training period: a number of bars, or a time such as 3Y, 6M, 2W, 90D or
    12h."""
    test: int | str = "1Y"
    """Length of each test period, in the same way. The last may be shorter."""
    expanding: bool = False
    """Train from the first bar every time, with `train` as the first window's length."""


class Selection(Options):
    """The Boruta-Shap screen. `selection: false` gives the model every feature."""

    method: Literal["holdout", "zones", "classic"] = "holdout"
    """The decision rule. "holdout" holds its error rate on time series; "zones" (QuantInsti's
    recipe) and "classic" (Kursa and Rudnicki's Boruta) are the published ones, and do not."""
    alpha: float = 0.05
    """The error rate. By default, the chance of confirming any feature that predicts nothing."""
    error_rate: Literal["familywise", "fdr"] = "familywise"
    """"familywise", or "fdr" to bound the expected share of false ones among those confirmed."""
    n_trials: int | None = None
    """Trials, each with new shadows: by default 5, or 20 for "zones"."""
    given: Sequence[str | int] = ()
    """Features that you already have. They stay, and the rest are screened for what they add."""
    core_only: bool = False
    """Keep only the core: the few confirmed features that each add to those before."""
    always_keep: Sequence[str | int] = ()
    """Features to keep whatever the evidence. They are still tested."""
    keep_tentative: bool = False
    """Keep the tentative features as well as the confirmed ones."""
    one_per_cluster: bool = False
    """Keep only the best of each cluster of near-copies."""
    cluster_correlation: float = 0.9
    """The absolute rank correlation from which features count as near-copies."""
    engine: Literal["auto", "native", "xgboost"] = "auto"
    """What grows the forests. "auto" is the native engine, or XGBoost for "zones"."""
    estimator: str | None = None
    """Your own tree model in place of an engine, explained by shap: the dotted name of its class,
    such as sklearn.ensemble.RandomForestRegressor or lightgbm.LGBMRegressor."""
    estimator_params: dict[str, Any] | None = None
    """That model's parameters."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """"cuda" is an error without a usable GPU. "auto" takes one, if there is one, from a million
    rows and 200 million cells."""
    n_estimators: int | Literal["auto"] | None = None
    """Trees in a forest, or "auto" to grow them with the width. The default suits the method."""
    max_depth: int | None = None
    """The depth of a tree: by default 5, or 6 for "zones"."""
    max_iter: int = 100
    """"classic" only: the most rounds."""
    perc: float = 100
    """"classic" only: the percentile of the shadows that a hit must beat."""
    two_step: bool = True
    """"classic" only: BorutaPy's correction. False is R's, Bonferroni over all features."""
    rough_fix: bool = False
    """"classic" only: confirm the tentative features whose median beats the best shadow's."""
    early_stopping: bool = False
    """"classic" only: stop once no decision has changed for `n_iter_no_change` rounds."""
    n_iter_no_change: int = 20
    """"classic" only: the patience of `early_stopping`."""
    n_jobs: int | None = None
    """Threads; by default all the cores that this process may use. The result is the same."""

    def options(self, *without: str) -> dict[str, Any]:
        """The keyword arguments of `BorutaShap`, which takes the estimator as an object."""
        options, params = super().options("estimator_params", *without), self.estimator_params or {}
        if self.estimator == "xgboost":
            raise ConfigError("to screen with XGBoost, set selection.engine to xgboost")
        if self.estimator is not None:
            check_learner(self.estimator, params)
            options["estimator"] = build_estimator(self.estimator, params)
        elif params:
            raise ConfigError("selection.estimator_params needs selection.estimator")
        return options


class StrategySettings(Options):
    """The rule that turns forecasts into target weights."""

    name: str | Callable[..., Any] | None = None
    """threshold, confidence, volatility_target, top_k, a plugin ("file.py", "file.py:name",
    "module:name") or an entry point. By default volatility_target for a volatility label, top_k for
    excess returns on a panel, and otherwise threshold."""
    params: dict[str, Any] | None = None
    """Parameters to fix. The strategy's own grid then leaves them alone."""


class Jobs(Options):
    """Where windows, model settings and a universe's symbols run."""

    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Local processes. By default one a core from 32 symbols, or 100 windows or model settings;
    fewer jobs run in this process."""
    address: str | None = None
    """A Dask scheduler to run the jobs on, such as tcp://127.0.0.1:8786."""
    resume: bool | Literal["always"] = True
    """Let a killed run carry on where it stopped, unless it runs your own code, which may read
    files that have changed. "always" resumes that too."""
