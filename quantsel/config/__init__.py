"""A run's settings. Each section is the options of one stage."""

from quantsel.config.loading import load_config
from quantsel.config.root import Config

__all__ = ["Config", "load_config"]
