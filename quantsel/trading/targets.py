"""Apply a strategy or a rule to get target weights, list a rule's trades, and audit either."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from quantsel.lookahead import refuse_leaks
from quantsel.panel import Panel, times_of
from quantsel.trading.allocators import STALE_AFTER as STALE_AFTER
from quantsel.trading.allocators import TradeAllocator, allocator_for
from quantsel.trading.broker import round_trips
from quantsel.trading.market import period_of
from quantsel.trading.rules import Rule
from quantsel.trading.strategies import Strategy
from quantsel.trading.terms import DEFAULT_TERMS, Terms

AUDITED_SYMBOLS = 3  # a function of one symbol's bars runs the same code on each


def target_weights(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
    terms: Terms = DEFAULT_TERMS,
) -> pd.Series:
    """The strategy's target weight on every bar in the period of `forecasts`.

    Parameters
    ----------
    strategy, forecasts
        A bar with no forecast has weight 0. A rule reads forecasts only where it enters.
    prices
        They may start earlier, to let a strategy's own indicators warm up.
    parameters
        As a search gives them. Those that are left out take their defaults.
    terms
        They limit leverage, and their stops end a rule's trades. Trade the weights under
        `strategy.terms_for(terms, parameters)`.

    Returns
    -------
    pandas.Series
        On the rows of `prices`.

    Examples
    --------
    >>> import quantsel as qs
    >>> from quantsel.trading import load_strategy
    >>> prices = qs.sample_prices()
    >>> forecasts = pd.Series([0.2, 0.0, -0.2], prices.index[-3:])
    >>> target_weights(load_strategy(), forecasts, prices, {"side": "long_short"}).tolist()
    [1.0, 0.0, -1.0]
    """
    return _weights(strategy, forecasts, forecasts.index, prices, parameters, terms)


def unfiltered_weights(
    rule: Rule,
    rows: pd.Index,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
    terms: Terms = DEFAULT_TERMS,
) -> pd.Series:
    """Like `target_weights` for a rule that takes every trade, over the period of `rows`.

    Returns
    -------
    pandas.Series

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices()
    >>> always = qs.rule(lambda bars: (bars["close"] > 0, None))
    >>> unfiltered_weights(always, prices.index[-2:], prices).tolist()
    [1.0, 1.0]
    """
    return _weights(rule, None, rows, prices, parameters, terms)


def rule_trades(
    rule: Rule,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
    terms: Terms = DEFAULT_TERMS,
) -> pd.DataFrame:
    """Every trade of a rule, on the row of `prices` at whose close its entry was decided.

    Returns
    -------
    pandas.DataFrame
        `side` (1 or -1), `return` after costs and financing, and `end_time`, the bar of the exit.
        The last two are missing for a trade that is still open.

    Examples
    --------
    >>> import quantsel as qs
    >>> fall = qs.rule(lambda bars: (bars["close"].pct_change() < -0.03, None))
    >>> list(rule_trades(fall, qs.sample_prices(), {"backtest.max_hold": 5}))
    ['side', 'return', 'end_time']
    """
    panel = Panel.of(prices, "rules")
    allocator = TradeAllocator(rule, panel, panel, terms)
    trips = round_trips(allocator.statement(_checked(rule, parameters), trades=True))
    rows = panel.wide(np.arange(len(panel.index)))[trips["decided"], trips["column"]]
    table = pd.DataFrame(
        {
            "side": trips["side"].astype(int),
            "return": np.where(trips["open"], np.nan, trips["return"]),
            "end_time": panel.times[trips["closed"]].where(~trips["open"]),
        },
        rows,
    )
    # A schedule can take up an entry on the symbol's holiday, which has no row to label.
    table = table[~np.isnan(rows)].sort_index()
    return table.set_axis(panel.index[table.index.astype(int)])


def audit_strategy(
    strategy: Strategy,
    forecasts: pd.Series | None,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
    terms: Terms = DEFAULT_TERMS,
    *,
    cuts: int = 16,
) -> None:
    """Raise LookAheadError if a weight or a signal depends on later prices, forecasts or listings.

    A rule needs no forecasts. With None, all of `prices` are used.

    Examples
    --------
    >>> import quantsel as qs
    >>> peek = qs.rule(lambda bars: (bars["close"].shift(-1) > bars["close"], None))
    >>> audit_strategy(peek, None, qs.sample_prices())
    Traceback (most recent call last):
    quantsel.errors.LookAheadError: rule '<lambda>' looks ahead: ...
    """
    panel, given = Panel.of(prices, "strategies"), _checked(strategy, parameters)
    period = panel if forecasts is None else period_of(panel, forecasts.index)
    kind = "rule" if isinstance(strategy, Rule) else "strategy"
    if isinstance(strategy, Rule):
        period = panel = panel.between(last=period.times[-1])
        if not strategy.wide:
            longest = np.argsort(-panel.has_bar.sum(axis=0), kind="stable")[:AUDITED_SYMBOLS]
            period = panel = panel.select(panel.symbols[longest])

    def decisions(recent: pd.DataFrame) -> pd.Series:
        past = panel.between(last=times_of(recent.index)[-1])
        past = past.select(past.symbols[past.has_bar.any(axis=0)])
        if isinstance(strategy, Rule):
            return past.long(TradeAllocator(strategy, past, past, terms).signals(given), "")
        known = None if forecasts is None else forecasts.reindex(recent.index)
        return _weights(strategy, known, recent.index, past, given, terms).rename("")

    traded = period.frame.dropna(subset="close")
    refuse_leaks(decisions, traded, f"{kind} {strategy.name!r}", cuts=cuts)


def _weights(
    strategy: Strategy,
    forecasts: pd.Series | None,
    rows: pd.Index,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None,
    terms: Terms,
) -> pd.Series:
    history = Panel.of(prices, "strategies")
    allocator = allocator_for(strategy, history, period_of(history, rows), terms)
    allocator.use(forecasts)
    return allocator.period.long(allocator.weights(_checked(strategy, parameters)), "weight")


def _checked(strategy: Strategy, parameters: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: strategy.check(name, value) for name, value in (parameters or {}).items()}
