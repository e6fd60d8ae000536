"""From features to a traded portfolio: the model, strategies and the vectorbt harness."""

from quantsel.trading.builtin import load_strategy
from quantsel.trading.calendar import bars_per_year
from quantsel.trading.harness import backtest, buy_and_hold, evaluate
from quantsel.trading.model import Forecaster, Model, fit_model, walk_forward_forecasts
from quantsel.trading.performance import Performance
from quantsel.trading.rules import Rule, rule
from quantsel.trading.strategies import Strategy, strategy
from quantsel.trading.targets import audit_strategy, rule_trades, target_weights, unfiltered_weights
from quantsel.trading.terms import Terms

__all__ = [
    "Forecaster",
    "Model",
    "Performance",
    "Rule",
    "Strategy",
    "Terms",
    "audit_strategy",
    "backtest",
    "bars_per_year",
    "buy_and_hold",
    "evaluate",
    "fit_model",
    "load_strategy",
    "rule",
    "rule_trades",
    "strategy",
    "target_weights",
    "unfiltered_weights",
    "walk_forward_forecasts",
]
