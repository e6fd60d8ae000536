"""Boruta-Shap feature screening for any table. Nothing here knows about prices."""

from quantsel.selection.article import boruta_shap_algorithm
from quantsel.selection.selector import BorutaShap

__all__ = ["BorutaShap", "boruta_shap_algorithm"]
