"""Fit a model, and turn its predictions into forecasts that mean the same for every label.

A volatility label gives annualised volatility. Every other label gives a score: the expected label
less its training mean, in standard deviations of the label. Zero is therefore the base rate, and a
market that usually rises does not make every forecast bullish.
"""

from quantsel.trading.model.forecaster import Forecaster
from quantsel.trading.model.settings import Model
from quantsel.trading.model.tables import fit_model, walk_forward_forecasts
from quantsel.trading.model.threads import in_threads

__all__ = ["Forecaster", "Model", "fit_model", "in_threads", "walk_forward_forecasts"]
