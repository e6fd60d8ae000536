"""A run's settings. Each section is the typed parameters of one stage."""

from quantsel.config.loading import load_config
from quantsel.config.sections import Config

__all__ = ["Config", "load_config"]
