"""Wire the stages together, from a config to a verdict and on to today's signal."""

from quantsel.pipeline.folder import save_run
from quantsel.pipeline.refitting import refit
from quantsel.pipeline.runner import run
from quantsel.pipeline.signals import Signal, signal

__all__ = ["Signal", "refit", "run", "save_run", "signal"]
