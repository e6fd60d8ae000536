"""Run the engine: one market, its costs, and any number of weight tables."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quantsel.trading.costs import Costs
from quantsel.trading.market import STUCK_DAYS, Market
from quantsel.trading.records import ACCOUNT, LIMITS, ORDER, POSITION
from quantsel.trading.terms import Terms, TermsByTime


class Statement(NamedTuple):
    """What a backtest did. `engine.simulate` describes the last five."""

    account: np.ndarray
    book: np.ndarray
    returns: np.ndarray
    orders: np.ndarray
    trades: np.ndarray
    financing: np.ndarray
    wanted: np.ndarray


class Broker:
    """Trades weight tables on one market under one set of terms.

    With `signals`, a weight is an entry, 0 is an exit and NaN is neither. A position then keeps its
    shares until it ends, and one that was stopped waits for a new entry.
    """

    def __init__(self, market: Market, terms: TermsByTime, signals: bool = False) -> None:
        by_time = {market.panel.times[0]: terms} if isinstance(terms, Terms) else terms
        times = sorted(by_time)
        self._starts = (
            [0, *market.panel.times.searchsorted(times[1:]).tolist()] if times[1:] else [0]
        )
        self._terms = [by_time[time] for time in times]
        self.market, self.terms, self.signals = market, self._terms[0], signals
        self.costs = Costs.of(market, self.terms)

    def under(self, terms: Terms) -> "Broker":
        """The same market and costs, under the trading rules and starting cash of `terms`."""
        other = copy(self)
        other._starts, other._terms, other.terms = [0], [terms], terms
        vars(other).pop("_limits", None)
        return other

    def charging(self, **tables: np.ndarray) -> "Broker":
        """The same market and rules, with some of the `Costs` changed."""
        other = copy(self)
        other.costs = self.costs._replace(**{k: np.array(v, order="C") for k, v in tables.items()})
        return other

    @cached_property
    def risk_free(self) -> np.ndarray:
        """What cash earns on each bar."""
        return self.costs.cash_rate[:, 0]

    def trade(
        self,
        weights: np.ndarray,
        *,
        orders: int = 0,
        trades: int = 0,
        financing: bool = False,
        wanted: bool = False,
    ) -> Statement:
        """Backtest, keeping this many orders and round trips, and the tables that are asked for."""
        from quantsel.trading.engine import simulate

        length, width = weights.shape
        account, book = np.zeros(1, ACCOUNT), np.zeros(width, POSITION)
        account["cash"] = account["equity"] = self.terms.cash
        book["column"] = np.arange(width)
        log = _log(
            length, orders, trades, (length * financing, width + 1), (length * wanted, width)
        )
        weights = np.require(weights, float, ["C", "W"])  # one layout, so one compiled version
        inputs = tuple(self.market.quotes), tuple(self.costs), weights
        spans = zip(self._starts, [*self._starts[1:], length], strict=True)
        for terms, limits, bars in zip(self._terms, self._limits, spans, strict=True):
            schedule = self.market.schedule(terms.rebalance)
            simulate(*inputs, schedule, bars, (limits, account, book), log)
        return Statement(account, book, *log)

    def after_next_open(self, statement: Statement) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The book after one more open, at the last prices and no cost, and its two stop levels."""
        from quantsel.trading.engine import simulate, stop_levels

        account, book, limits = statement.account.copy(), statement.book.copy(), self._limits[-1]
        trading = (book["mark"] > 0) & (book["idle"] < STUCK_DAYS)
        prices = np.where(trading, book["mark"], np.nan)[None]
        quotes = prices, prices, prices, prices, ~book["outside"][None], np.zeros(1)
        free = tuple(np.zeros((1, 1)) for _ in self.costs)
        unstopped = limits.copy()  # whether a level is met depends on prices that are not known yet
        unstopped[["stop_loss", "trailing_stop", "take_profit"]] = np.inf
        state, log = (unstopped, account, book), _log(1, 0, 0, (0, 0), (0, 0))
        simulate(quotes, free, prices * np.nan, np.zeros(1, bool), (0, 1), state, log)
        with np.errstate(invalid="ignore"):
            levels = np.array(stop_levels(book.view(np.recarray), limits.view(np.recarray)))
        loss, profit = np.where((book["size"] != 0) & np.isfinite(levels), levels, np.nan)
        return book, loss, profit

    @cached_property
    def _limits(self) -> list[np.ndarray]:
        found = []
        for terms in self._terms:
            values = terms.options() | {
                "scheduled": terms.rebalance not in (None, "never"),
                "drifts": self.signals or terms.rebalance == "never",
                "signals": self.signals,
                "cooldown": 0 if self.signals else terms.cooldown,
            }
            numbers = (
                np.inf if values[name] is None else values[name] for name in LIMITS.names or ()
            )
            found.append(np.array([tuple(numbers)], LIMITS))
        return found


def _log(
    bars: int, orders: int, trades: int, financing: tuple[int, int], wanted: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    records = np.zeros(orders, ORDER), np.zeros(trades, POSITION)
    return np.zeros(bars), *records, np.zeros(financing), np.zeros(wanted, np.int32)


def round_trips(statement: Statement) -> dict[str, np.ndarray]:
    """Every round trip's figures by name. One that is still open is valued at its last price."""
    book = statement.book[statement.book["size"] != 0]
    rows = np.concatenate([statement.trades[: statement.account["closed"][0]], book])
    is_open = (np.arange(len(rows)) >= len(rows) - len(book)) & ~rows["absent"]
    proceeds = rows["proceeds"].copy()
    proceeds[len(rows) - len(book) :] += np.abs(book["size"]) * book["mark"]
    pnl = rows["side"] * (proceeds - rows["outlay"]) - rows["fees"] - rows["financing"]
    names = ("column", "side", "decided", "opened", "shares", "fees", "financing")
    return {name: rows[name] for name in names} | {
        "open": is_open,
        "closed": np.where(is_open, len(statement.returns) - 1, rows["closed"]),
        "entry_price": rows["outlay"] / rows["shares"],
        "exit_price": proceeds / rows["shares"],
        "pnl": pnl,
        "return": pnl / rows["outlay"],
    }
