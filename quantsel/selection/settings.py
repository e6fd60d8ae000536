"""The selector's options, checked, in the form that rules and engines read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from quantsel.errors import ConfigError, unknown
from quantsel.selection.target import Task

Method = Literal["holdout", "zones", "classic"]
ErrorRate = Literal["familywise", "fdr"]
EngineChoice = Literal["auto", "native", "xgboost"]
Device = Literal["auto", "cpu", "cuda"]

LIMITS = {
    "n_trials": 10_000,
    "max_iter": 10_000,
    "n_estimators": 100_000,
    "max_depth": 32,
    "n_jobs": 1024,
    "cv": 1000,
}
_CHOICES = {
    "method": Method,
    "error_rate": ErrorRate,
    "engine": EngineChoice,
    "device": Device,
    "task": Task,
}
_COUNTS = ("n_trials", "horizon", "n_estimators", "max_depth", "max_iter", "n_iter_no_change")


@dataclass(frozen=True)
class Settings:
    """See `BorutaShap` for the meaning and the default of each."""

    method: Method
    alpha: float
    error_rate: ErrorRate
    n_trials: int | None
    horizon: int | None
    cv: Any
    ordered: bool | None
    task: Task
    given: Sequence[str | int]
    core_only: bool
    always_keep: Sequence[str | int]
    keep_tentative: bool
    one_per_cluster: bool
    cluster_correlation: float
    engine: EngineChoice
    estimator: Any
    device: Device
    n_estimators: int | Literal["auto"] | None
    max_depth: int | None
    max_iter: int
    perc: float
    two_step: bool
    rough_fix: bool
    early_stopping: bool
    n_iter_no_change: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        if hasattr(self.method, "fit"):
            raise ConfigError("the first argument is the method; pass a model as estimator=...")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in get_args(choices):
                raise ConfigError(unknown(name, getattr(self, name), get_args(choices)))
        for name in _COUNTS:
            value = getattr(self, name)
            if value is None or (name, value) == ("n_estimators", "auto"):
                continue
            if not isinstance(value, Integral) or value < 1:
                raise ConfigError(f"{name} must be a whole number of 1 or more, not {value!r}")
        if not isinstance(self.alpha, Real) or not 0 < self.alpha < 1:
            raise ConfigError(f"alpha must lie between 0 and 1, not {self.alpha!r}")
        if not isinstance(self.perc, Real) or not 0 < self.perc <= 100:
            raise ConfigError(f"perc must be above 0 and at most 100, not {self.perc!r}")
        if not isinstance(self.cluster_correlation, Real) or not 0 < self.cluster_correlation <= 1:
            raise ConfigError("cluster_correlation must be above 0 and at most 1")
        if self.n_jobs == 0 or not isinstance(self.n_jobs, Integral | None):
            raise ConfigError(f"n_jobs cannot be {self.n_jobs!r}; leave it out to use all cores")
        for name, limit in LIMITS.items():
            if isinstance(value := getattr(self, name), Integral) and int(value) > limit:
                raise ConfigError(f"{name} is {value}, and the limit is {limit:,}")
        if isinstance(self.cv, Integral) and self.cv < 2:
            raise ConfigError(f"cv must be 2 or more folds, or a splitter, not {self.cv!r}")
        if self.method != "holdout" and self.error_rate != "familywise":
            raise ConfigError("error_rate='fdr' needs method='holdout'")
