"""The System: features, screen, model, strategy and parameters, fitted once on a past."""

from quantsel.system.fit import Fit
from quantsel.system.system import System

__all__ = ["Fit", "System"]
