"""Which engine runs, on which device."""

from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from quantsel.errors import ConfigError, ResourceError
from quantsel.selection.engines.base import Engine, ForestSpec
from quantsel.selection.engines.native import NativeEngine
from quantsel.selection.settings import Settings
from quantsel.selection.table import Table
from quantsel.selection.target import Target

# From here on a GPU is measured to win, even counting the second that it takes to start.
GPU_ROWS, GPU_CELLS = 1_000_000, 200_000_000


class Choice(NamedTuple):
    engine: Literal["native", "xgboost", "estimator"]
    device: Literal["cpu", "cuda"]


def choose_engine(settings: Settings, rows: int = 0, width: int = 0) -> Choice:
    """Settle "auto" for a table of this size, and refuse a GPU that is not there."""
    if settings.estimator is not None:
        if settings.device == "cuda" or settings.engine != "auto":
            raise ConfigError("an estimator brings its own engine and device; leave both on 'auto'")
        return Choice("estimator", "cpu")
    engine = settings.engine
    if engine == "auto":
        # The zones rule rests on a single tree, so only XGBoost's own gives the published answer.
        engine = "xgboost" if settings.method == "zones" else "native"
    if settings.device == "cuda":
        array_library("cuda")
        return Choice(engine, "cuda")
    measured = (settings.device, engine, settings.method) == ("auto", "native", "holdout")
    if measured and rows >= GPU_ROWS and rows * width >= GPU_CELLS:
        with suppress(ResourceError):
            array_library("cuda")
            return Choice(engine, "cuda")
    return Choice(engine, "cpu")


def build_engine(
    choice: Choice,
    table: Table,
    target: Target,
    spec: ForestSpec,
    settings: Settings,
    pool: Executor,
) -> Engine:
    xp = array_library(choice.device)
    if choice == ("native", "cpu"):
        return NativeEngine(table, target, spec, pool)
    if choice.engine == "native":
        from quantsel.selection.engines.native.cuda import CudaEngine

        return CudaEngine(NativeEngine(table, target, spec, pool), xp)
    if choice.engine == "xgboost":
        from quantsel.selection.engines.boosted import XGBoostEngine

        return XGBoostEngine(table, target, spec, xp, choice.device)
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
            "device='cuda' needs an NVIDIA GPU and CuPy: "
            f"install the 'cuda12' or 'cuda13' extra, {way_out}"
        ) from error
    try:
        cupy.zeros(1).sum()
    except (RuntimeError, OSError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise ResourceError(f"no usable GPU ({cause}); check the driver, {way_out}") from error
    return cupy
