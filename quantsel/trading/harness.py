"""Backtests: target weights or entry and exit signals in, a portfolio and its figures out."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError
from quantsel.options import checked
from quantsel.panel import Panel
from quantsel.trading.broker import Broker
from quantsel.trading.market import STUCK_DAYS, Market, lay_out, over_holidays
from quantsel.trading.performance import Performance
from quantsel.trading.rules import SIGNALS, equal_share, resolve_signals
from quantsel.trading.strategies import Positive
from quantsel.trading.terms import DEFAULT_TERMS, TRADING_RULES, Terms, TermsByTime

if TYPE_CHECKING:
    from vectorbt import Portfolio


def backtest(
    prices: pd.DataFrame | Panel,
    weights: pd.Series | pd.DataFrame | None = None,
    *,
    entries: pd.Series | pd.DataFrame | None = None,
    exits: pd.Series | pd.DataFrame | None = None,
    short_entries: pd.Series | pd.DataFrame | None = None,
    short_exits: pd.Series | pd.DataFrame | None = None,
    size: float | None = None,
    **options: Any,
) -> "Portfolio":
    """Trade target weights, or signals. Each is decided at a close and filled at the next open.

    Parameters
    ----------
    prices
        One symbol's bars or a panel, as `load_prices` returns them.
    weights
        Shares of equity: a Series on rows of `prices`, or a time x symbol table. NaN, or no row,
        keeps the previous target.
    entries, exits, short_entries, short_exits
        In place of weights, True or False as for vectorbt's `from_signals`, but not shifted.
    size
        The share of equity that an entry takes. By default, an equal share for each member.
    **options
        Costs and trading rules: any field of `Terms`.

    Returns
    -------
    vectorbt.Portfolio
        Annualised for the data's calendar.

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices()
    >>> trend = prices["close"] > prices["close"].rolling(200).mean()
    >>> by_weight = qs.backtest(prices, trend.astype(float))
    >>> by_signal = qs.backtest(prices, entries=trend, exits=~trend)
    >>> bool(abs(by_weight.total_return() - by_signal.total_return()) < 1e-9)
    True
    """
    terms, market = Terms(**options), Market.of(prices)

    def table(given: Any, what: str) -> np.ndarray:
        if isinstance(given, np.ndarray | list) and np.shape(given) == prices.index.shape:
            given = pd.Series(given, prices.index)
        return lay_out(market.panel, given, what)

    given = dict(zip(SIGNALS, (entries, exits, short_entries, short_exits), strict=True))
    signals = {name: table(one, name) for name, one in given.items() if one is not None}
    if weights is not None and not signals and size is None:
        return Performance(Broker(market, terms), table(weights, "weights")).portfolio
    if weights is not None or (entries is None and short_entries is None):
        raise ConfigError("give either weights, or entries or short_entries with their exits")
    share = equal_share(market.panel) if size is None else checked(size, Positive, "size")
    sized = resolve_signals(signals, market.panel) * share
    return Performance(Broker(market, terms, signals=True), sized).portfolio


def evaluate(
    prices: pd.DataFrame | Panel,
    weights: pd.Series | pd.DataFrame,
    terms: TermsByTime = DEFAULT_TERMS,
) -> Performance:
    """Backtest over the period that `weights` cover.

    `terms` may be a dict from a time to the Terms whose trading rules apply from then on.

    Returns
    -------
    Performance
        With `metrics`, `returns`, `holdings`, `trades`, `next_position` and `portfolio`.

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices()
    >>> evaluate(prices, pd.Series(1.0, prices.index[-250:])).metrics["trades"]
    1
    """
    market = Market.of(prices, weights.index)
    return Performance(Broker(market, terms), lay_out(market.panel, weights, "weights"))


def buy_and_hold(
    prices: pd.DataFrame | Panel, rows: pd.Index, terms: Terms = DEFAULT_TERMS
) -> Performance:
    """Hold the market over the period of `rows`, with the same fills and costs but no rules.

    A panel's members are bought in equal parts, and evened out again only when one comes or goes.

    Returns
    -------
    Performance

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices("indices")
    >>> buy_and_hold(prices, prices.index).metrics["trades"]
    2
    """
    market = Market.of(prices, rows)
    held = over_holidays(market.panel, market.panel.member, STUCK_DAYS) == 1
    weights = held / np.maximum(held.sum(axis=1, keepdims=True), 1)
    unruled = {name: getattr(DEFAULT_TERMS, name) for name in (*TRADING_RULES, "max_leverage")}
    return Performance(Broker(market, terms.model_copy(update=unruled)), weights)
