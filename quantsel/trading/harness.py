"""Backtests: target weights in, a vectorbt portfolio and its figures out."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantsel.panel import Panel
from quantsel.trading.market import Market, carried, lay_out, refuse_leverage
from quantsel.trading.metrics import measure, ratio
from quantsel.trading.terms import Terms

if TYPE_CHECKING:
    from vectorbt import Portfolio

DEFAULT_TERMS = Terms()


def backtest(
    prices: pd.DataFrame | Panel, weights: pd.Series | pd.DataFrame, **options: Any
) -> "Portfolio":
    """Trade target weights and return a vectorbt portfolio, annualised for the data's calendar.

    Parameters
    ----------
    prices
        One symbol's bars or a panel, as `load_prices` returns them.
    weights
        Shares of equity, decided at a bar's close and filled at the next bar's open: a Series on
        rows of `prices`, or a time x symbol table. NaN, or no row, keeps the previous target.
    **options
        Costs and trading rules: any field of `Terms`.
    """
    terms = Terms(**options)
    market = Market.of(prices)
    if isinstance(weights, np.ndarray | list) and np.shape(weights) == prices.index.shape:
        weights = pd.Series(weights, prices.index)
    return Performance(market, lay_out(market.panel, weights, "weights"), terms).portfolio


def evaluate(
    prices: pd.DataFrame | Panel, weights: pd.Series | pd.DataFrame, terms: Terms = DEFAULT_TERMS
) -> "Performance":
    """Backtest over the period that `weights` cover."""
    market = Market.of(prices, weights.index)
    return Performance(market, lay_out(market.panel, weights, "weights"), terms)


def buy_and_hold(
    prices: pd.DataFrame | Panel, rows: pd.Index, terms: Terms = DEFAULT_TERMS
) -> "Performance":
    """Hold the market over the period of `rows`, with the same fills and costs but no rules.

    A panel is bought in equal parts, and evened out again only when a symbol lists or delists.
    """
    market = Market.of(prices, rows)
    listed = np.logical_or.accumulate(market.panel.has_bar)
    listed &= np.arange(len(listed))[:, None] <= market.quotes.last
    weights = listed / np.maximum(listed.sum(axis=1, keepdims=True), 1)
    costs = Terms(fees=terms.fees, slippage=terms.slippage, cash=terms.cash)
    return Performance(market, weights, costs)


class Broker:
    """Trades any number of weight tables on one market under one set of terms."""

    def __init__(self, market: Market, terms: Terms) -> None:
        self.market, self._schedule = market, terms.schedule(market.panel.times)
        # As plain numbers, with an absent stop infinitely far away.
        rules = {
            k: np.inf if v is None else float(v) for k, v in terms.options("rebalance").items()
        }
        rules["scheduled"] = float(terms.rebalance is not None)
        self._rules = np.array([tuple(rules.values())], [(name, float) for name in rules])[0]

    def trade(self, weights: np.ndarray, orders: int = 0) -> tuple[np.ndarray, int, int, Any]:
        """Return each bar's return, the numbers of orders and trades, and `orders` records."""
        from vectorbt.portfolio.enums import order_dt

        from quantsel.trading.engine import simulate

        returns, records = np.zeros(len(weights)), np.empty(orders, order_dt)
        weights = np.require(weights, float, ["C", "W"])  # one layout, so one compiled version
        counts = simulate(
            self.market.quotes, weights, self._schedule, self._rules, returns, records
        )
        return returns, *counts, records


class Performance:
    """One backtest. The vectorbt portfolio and the trades are built when first asked for.

    Attributes
    ----------
    returns
        Each bar's return after costs.
    metrics
        The period, returns, risk and number of trades. Every figure is finite.
    """

    def __init__(self, market: Market, weights: np.ndarray, terms: Terms) -> None:
        # A symbol that has no bar cannot follow its target, so others may be given its share.
        targets = np.where(market.panel.has_bar, carried(weights), 0.0)
        refuse_leverage(targets, market.panel.times)
        self.market, self.weights, self.terms = market, weights, terms
        returns, self._orders, trades, _ = Broker(market, terms).trade(weights)
        self.returns = pd.Series(returns, market.panel.times, name="return")
        figures = measure(returns[None], market.bars_per_year)
        self.metrics: dict[str, Any] = {
            "start": market.panel.times[0],
            "end": market.panel.times[-1],
            "bars": len(returns),
            **{name: float(values[0]) for name, values in figures.items()},
            "trades": trades,
            "bars_per_year": market.bars_per_year,
        }

    @property
    def equity(self) -> pd.Series:
        """The growth of one unit of cash."""
        return (1 + self.returns).cumprod().rename("equity")

    @property
    def holdings(self) -> pd.DataFrame:
        """Each symbol's share of equity at each close, after drift, rules and stops."""
        orders, market = self._records(), self.market
        bought = np.zeros_like(market.quotes.close)
        np.add.at(bought, (orders["idx"], orders["col"]), orders["size"] * (1 - 2 * orders["side"]))
        worth = bought.cumsum(axis=0) * carried(market.quotes.close)
        shares = ratio(worth / self.terms.cash, self.equity.to_numpy()[:, None])
        return market.panel.table(shares)

    @property
    def portfolio(self) -> "Portfolio":
        """The vectorbt portfolio: one group of all the symbols, or one column."""
        import vectorbt as vbt
        from vectorbt.portfolio.enums import log_dt

        market = self.market
        shared = len(market.panel.symbols) > 1
        close = market.panel.table(market.quotes.close)
        close = close if shared else close.iloc[:, 0]
        # vectorbt annualises by year / freq, so the calendar time of an average bar puts it right.
        year = pd.Timedelta(vbt.settings["returns"]["year_freq"])
        wrapper = vbt.ArrayWrapper.from_obj(
            close, freq=year / market.bars_per_year, group_by=shared or None
        )
        cash = np.array([self.terms.cash])
        return vbt.Portfolio(wrapper, close, self._records(), np.empty(0, log_dt), cash, shared)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each reduction or close of a position, and for each one still open."""
        records, times = self.portfolio.exit_trades.values, self.market.panel.times
        table = pd.DataFrame(
            {
                "symbol": self.market.panel.symbols[records["col"]],
                "direction": np.array(["long", "short"])[records["direction"]],
                "size": records["size"],
                "entry_time": times[records["entry_idx"]],
                "entry_price": records["entry_price"],
                "exit_time": times[records["exit_idx"]],
                "exit_price": records["exit_price"],
                "fees": records["entry_fees"] + records["exit_fees"],
                "pnl": records["pnl"],
                "return": records["return"],
                "status": np.array(["open", "closed"])[records["status"]],
            }
        )
        return table.sort_values("exit_time", kind="stable", ignore_index=True)

    def _records(self) -> np.ndarray:
        # Counted first, because vectorbt would reserve a record for every bar of every symbol.
        return Broker(self.market, self.terms).trade(self.weights, self._orders)[-1]

    def __repr__(self) -> str:
        figures = "return {total_return:.1%}, Sharpe {sharpe:.2f}, {trades} trades"
        return f"<Performance {figures.format(**self.metrics)}>"
