"""Screen and backtest each symbol on its own, then ask what holds across all of them."""

from quantsel.universe.result import UniverseResult
from quantsel.universe.signals import universe_signal
from quantsel.universe.statistics import across_symbols
from quantsel.universe.study import run_universe

__all__ = ["UniverseResult", "across_symbols", "run_universe", "universe_signal"]
