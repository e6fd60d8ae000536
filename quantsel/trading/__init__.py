"""From features to a traded portfolio: the model, strategies and the vectorbt harness."""

from quantsel.trading.builtin import load_strategy
from quantsel.trading.calendar import bars_per_year
from quantsel.trading.harness import Performance, backtest, buy_and_hold, evaluate
from quantsel.trading.model import Forecaster, Model, fit_model, walk_forward_forecasts
from quantsel.trading.strategies import Strategy, strategy
from quantsel.trading.targets import audit_strategy, target_weights
from quantsel.trading.terms import Terms

__all__ = [
    "Forecaster",
    "Model",
    "Performance",
    "Strategy",
    "Terms",
    "audit_strategy",
    "backtest",
    "bars_per_year",
    "buy_and_hold",
    "evaluate",
    "fit_model",
    "load_strategy",
    "strategy",
    "target_weights",
    "walk_forward_forecasts",
]
