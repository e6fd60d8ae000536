"""The names for working with a universe: one run for each symbol."""

from quantsel.analysis.across_symbols import across_symbols
from quantsel.pipeline import signal as universe_signal

__all__ = ["across_symbols", "universe_signal"]
