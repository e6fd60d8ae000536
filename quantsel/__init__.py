"""Feature screening and backtesting that does not fool its user."""

from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

register_post_import_hook("quantsel.caches:give_numba_a_cache", "numba")
register_post_import_hook("quantsel.accessor:register", "vectorbt")

# Loaded on first use, so that the selector needs no trading library and the CLI starts at once.
_HOMES = {
    "Panel": "panel",
    "BorutaShap": "selection",
    "boruta_shap_algorithm": "selection",
    "load_prices": "data",
    "download_prices": "data",
    "sample_prices": "data",
    "build_features": "features",
    "feature": "features",
    "audit_features": "features",
    "analyze": "analysis.factors",
    "make_labels": "labels",
    "time_split": "splits",
    "backtest": "trading",
    "strategy": "trading",
    "rule": "trading",
    "optimize": "optimization",
    "System": "system",
    "run": "pipeline",
    "save_run": "pipeline",
    "signal": "pipeline",
    "refit": "pipeline",
    "QuantselError": "errors",
    "show_progress": "progress",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quantsel' has no attribute {name!r}")
    return getattr(import_module(f"quantsel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
