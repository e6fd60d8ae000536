"""Which engine runs, on which device."""

from typing import Any, Literal

import numpy as np

from quantsel.errors import ConfigError, ResourceError
from quantsel.selection.engines.base import Engine, ForestSpec
from quantsel.selection.engines.native import NativeEngine
from quantsel.selection.settings import Settings
from quantsel.selection.table import Table
from quantsel.selection.target import Target

EngineName = Literal["native", "xgboost", "estimator"]


def choose_engine(settings: Settings) -> tuple[EngineName, str]:
    """The engine's name and its device. No size is yet measured to favour a GPU for "auto"."""
    cuda = settings.device == "cuda"
    if settings.estimator is not None:
        if cuda or settings.engine != "auto":
            raise ConfigError("an estimator brings its own engine and device; leave both on 'auto'")
        return "estimator", "cpu"
    if cuda:
        if settings.engine == "native":
            raise ConfigError("the native engine runs on the CPU; device='cuda' needs 'xgboost'")
        array_library("cuda")
        return "xgboost", "cuda"
    if settings.engine == "auto":
        # The zones rule rests on a single tree, so only XGBoost's own gives the published answer.
        return "xgboost" if settings.method == "zones" else "native", "cpu"
    return settings.engine, "cpu"


def build_engine(settings: Settings, table: Table, target: Target, spec: ForestSpec) -> Engine:
    name, device = choose_engine(settings)
    if name == "native":
        return NativeEngine(table, target, spec)
    if name == "xgboost":
        from quantsel.selection.engines.boosted import XGBoostEngine

        return XGBoostEngine(table, target, spec, array_library(device), device)
    from quantsel.selection.engines.wrapped import EstimatorEngine

    return EstimatorEngine(table, target, settings)


def array_library(device: str) -> Any:
    """NumPy for the CPU; CuPy for a GPU, once it has shown that it can use one."""
    if device == "cpu":
        return np
    way_out = "or use device='cpu'"
    try:
        import cupy
    except ImportError as error:
        raise ResourceError(
            f"device='cuda' needs an NVIDIA GPU and CuPy: install the 'gpu' extra, {way_out}"
        ) from error
    try:
        cupy.zeros(1).sum()
    except (RuntimeError, OSError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise ResourceError(f"no usable GPU ({cause}); check the driver, {way_out}") from error
    return cupy
