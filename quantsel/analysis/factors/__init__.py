"""Factor diagnostics: how each feature ranks the returns that follow it, across symbols."""

from quantsel.analysis.factors.diagnostics import Diagnostics, analyze

__all__ = ["Diagnostics", "analyze"]
