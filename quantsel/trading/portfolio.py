"""Hand a backtest to vectorbt. Importing this module imports vectorbt."""

from typing import Any

import numpy as np
import pandas as pd
import vectorbt as vbt
from vectorbt.portfolio.enums import log_dt, order_dt

from quantsel.trading.broker import Broker, Statement


class FinancedPortfolio(vbt.Portfolio):  # type: ignore[metaclass]
    """A portfolio whose cash also pays `financing` (time x symbol), which no order records.

    vectorbt derives cash, value and returns from `cash_flow`, and the total from `total_profit`.
    Its Sharpe and Sortino ratios are in excess of `risk_free`, a bar's mean return on cash.
    """

    def __init__(self, *args: Any, financing: np.ndarray, risk_free: float, **options: Any) -> None:
        super().__init__(*args, **options)
        self.update_config(financing=financing, risk_free=risk_free)

    def cash_flow(
        self, group_by: Any = None, free: bool = False, wrap_kwargs: Any = None, engine: Any = None
    ) -> Any:
        flow = super().cash_flow(group_by, free, wrap_kwargs, engine)
        if self.wrapper.grouper.is_grouped(group_by=group_by):  # a sum of the columns' flows
            return flow
        return flow - self.config["financing"].reshape(flow.shape)

    def total_profit(
        self, group_by: Any = None, wrap_kwargs: Any = None, engine: Any = None
    ) -> Any:
        profit = super().total_profit(group_by, wrap_kwargs, engine)
        if self.wrapper.grouper.is_grouped(group_by=group_by):
            return profit
        return profit - self.config["financing"].sum(axis=0).reshape(np.shape(profit))

    def get_returns_acc(
        self,
        group_by: Any = None,
        benchmark_rets: Any = None,
        freq: Any = None,
        year_freq: Any = None,
        use_asset_returns: bool = False,
        defaults: Any = None,
        **options: Any,
    ) -> Any:
        excess = dict.fromkeys(("risk_free", "required_return"), self.config["risk_free"])
        given = group_by, benchmark_rets, freq, year_freq, use_asset_returns
        return super().get_returns_acc(*given, defaults=excess | (defaults or {}), **options)


def to_portfolio(broker: Broker, statement: Statement) -> vbt.Portfolio:
    """The portfolio that a statement's orders and financing make."""
    market, orders = broker.market, statement.orders
    records = np.zeros(len(orders), order_dt)
    records["id"], records["col"], records["idx"] = (
        range(len(orders)),
        orders["column"],
        orders["bar"],
    )
    records["size"], records["side"] = np.abs(orders["size"]), orders["size"] < 0
    records["price"], records["fees"] = orders["price"], orders["fees"]

    width = len(market.panel.symbols)
    close = market.panel.table(market.quotes.close)
    close = close if width > 1 else close.iloc[:, 0]
    # vectorbt annualises by year / freq, so the calendar time of an average bar puts it right.
    freq = pd.Timedelta(vbt.settings["returns"]["year_freq"]) / market.bars_per_year
    wrapper = vbt.ArrayWrapper.from_obj(close, freq=freq, group_by=width > 1 or None)
    parts = wrapper, close, records, np.empty(0, log_dt), np.array([broker.terms.cash]), width > 1
    if not (statement.financing.any() or broker.risk_free.any()):
        return vbt.Portfolio(*parts)
    financing = statement.financing[:, :-1] + statement.financing[:, -1:] / width
    return FinancedPortfolio(*parts, financing=financing, risk_free=broker.risk_free.mean())
