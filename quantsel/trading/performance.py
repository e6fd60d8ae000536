"""One backtest's figures, trades and positions."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantsel.trading.broker import Broker, Statement, round_trips
from quantsel.trading.market import carried, refuse_leverage
from quantsel.trading.metrics import measure, ratio

if TYPE_CHECKING:
    from vectorbt import Portfolio


class Performance:
    """One backtest. The vectorbt portfolio and the trades are built when first asked for.

    Attributes
    ----------
    returns
        Each bar's return after costs and financing.
    metrics
        The period, returns and risk, with ratios in excess of the cash rate. `trades` counts round
        trips and `rebalances` the orders that only resize a position. `turnover` is half of what
        was bought and sold, and `financing` what was paid less the interest earned, both as shares
        of equity a year. Every figure is finite.
    """

    def __init__(self, broker: Broker, weights: np.ndarray) -> None:
        market = broker.market
        self.broker, self.market, self.terms, self.weights = broker, market, broker.terms, weights
        times = market.panel.times
        # A symbol that has no bar cannot follow its target, so others may be given its share.
        targets = np.where(market.panel.member, carried(weights), 0.0)
        refuse_leverage(targets, times, broker.terms, drifts=broker.signals)
        self._brief = broker.trade(weights)
        account, years = self._brief.account[0], len(times) / market.bars_per_year
        self.returns = pd.Series(self._brief.returns, times, name="return")
        figures = measure(self._brief.returns[None], market.bars_per_year, broker.risk_free.mean())
        self.metrics: dict[str, Any] = {
            "start": times[0],
            "end": times[-1],
            "bars": len(times),
            **{name: float(values[0]) for name, values in figures.items()},
            "trades": int(account["trades"]),
            "rebalances": int(account["rebalances"]),
            "turnover": float(account["turnover"] / 2 / years),
            "financing": float(account["financing"] / years),
            "bars_per_year": market.bars_per_year,
        }

    @property
    def equity(self) -> pd.Series:
        """The growth of one unit of cash."""
        return (1 + self.returns).cumprod().rename("equity")

    @property
    def excess_returns(self) -> np.ndarray:
        """Each bar's return over what cash earned."""
        return self.returns.to_numpy() - self.broker.risk_free

    @property
    def holdings(self) -> pd.DataFrame:
        """Each symbol's share of equity at each close, after drift, rules and stops."""
        orders, close = self._statement().orders, self.market.quotes.close
        bought = np.zeros_like(close)
        np.add.at(bought, (orders["bar"], orders["column"]), orders["size"])
        worth = bought.cumsum(axis=0) * carried(close)
        shares = ratio(worth / self.terms.cash, self.equity.to_numpy()[:, None])
        return self.market.panel.table(np.where(np.abs(shares) > 1e-12, shares, 0.0))

    @property
    def next_position(self) -> pd.DataFrame:
        """What the backtest would hold after the next open, if that were at the last close.

        A row for each symbol: its `weight` then, the weight `held` now, whether it `trades`, and
        the prices of its `stop_loss` (fixed or trailing, whichever is nearer) and `take_profit`.
        """
        now, equity = self._brief.book, self._brief.account["equity"]
        then, loss, profit = self.broker.after_next_open(self._brief)
        weight, held = (ratio(b["size"] * b["mark"] * ~b["absent"], equity) for b in (then, now))
        columns = {"weight": weight, "held": held, "trades": then["size"] != now["size"]}
        stops = {"stop_loss": loss, "take_profit": profit}
        table = pd.DataFrame(columns | stops, self.market.panel.symbols.rename("symbol"))
        return table.round({"weight": 12, "held": 12})

    @property
    def vanished(self) -> pd.Series:
        """The weight that was held in each symbol whose bars have stopped, at its last close."""
        book, panel = self._brief.book, self.market.panel
        equity = self.equity.to_numpy()[book["closed"]] * self.terms.cash
        return pd.Series(ratio(book["size"] * book["mark"], equity), panel.symbols)[book["absent"]]

    @property
    def portfolio(self) -> "Portfolio":
        """The vectorbt portfolio: one group of all the symbols, or one column."""
        from quantsel.trading.portfolio import to_portfolio

        return to_portfolio(self.broker, self._statement(financing=True))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each round trip, open ones included. `pnl` is after fees and financing."""
        trips, panel = round_trips(self._statement()), self.market.panel
        table = pd.DataFrame(
            {
                "symbol": panel.symbols[trips["column"]],
                "direction": np.where(trips["side"] > 0, "long", "short"),
                "size": trips["shares"],
                "entry_time": panel.times[trips["opened"]],
                "entry_price": trips["entry_price"],
                "exit_time": panel.times[trips["closed"]],
                **{key: trips[key] for key in ("exit_price", "fees", "financing", "pnl", "return")},
                "status": np.where(trips["open"], "open", "closed"),
            }
        )
        return table.sort_values("exit_time", kind="stable", ignore_index=True)

    def _statement(self, financing: bool = False) -> Statement:
        # Traded again now that the records are counted, to reserve no more than they need.
        orders, trades = (int(self._brief.account[name][0]) for name in ("orders", "closed"))
        return self.broker.trade(self.weights, orders=orders, trades=trades, financing=financing)

    def __repr__(self) -> str:
        figures = "return {total_return:.1%}, Sharpe {sharpe:.2f}, {trades} trades"
        return f"<Performance {figures.format(**self.metrics)}>"
