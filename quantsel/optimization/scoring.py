"""Backtest candidates in chunks, keeping a few figures of each and none of its returns."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TypeAlias

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError
from quantsel.optimization.space import MAX_FITS, Candidate, too_many_fits, upstream
from quantsel.optimization.statistics import PBO_BLOCKS, block_means
from quantsel.panel import Panel
from quantsel.trading.allocators import Allocator, allocator_for
from quantsel.trading.broker import Broker
from quantsel.trading.market import Market
from quantsel.trading.metrics import measure
from quantsel.trading.performance import Performance
from quantsel.trading.rules import Rule
from quantsel.trading.strategies import FITTED, Strategy, section
from quantsel.trading.targets import audit_strategy
from quantsel.trading.terms import Terms

CHUNK_CELLS = 250_000  # candidates x bars at a time; more would only leave the CPU's cache

ForecastSource: TypeAlias = pd.Series | Callable[[dict], pd.Series] | None
Map = Callable[..., Iterable[pd.Series]]


class Scorer:
    """Scores candidates, asking for forecasts once for each distinct upstream part.

    Attributes
    ----------
    candidates
        All that were scored, in order.
    """

    def __init__(
        self, prices: Panel, forecasts: ForecastSource, strategy: Strategy, terms: Terms, map: Map
    ) -> None:
        self._prices, self._source, self._map = prices, forecasts, map
        self._strategy, self._terms = strategy, terms.loaded()
        self._forecasts: dict[str, pd.Series | None] = {}
        self._figures: list[dict[str, np.ndarray]] = []
        self._in_use: str | None = None
        self._rows: pd.Index | None = None
        self._allocator: Allocator
        self._broker: Broker
        self._brokers: dict[str, Broker] = {}
        self.candidates: list[Candidate] = []

    def score(self, candidates: list[Candidate], advance: Callable[[], None]) -> None:
        """Backtest more candidates, calling `advance` after each."""
        self._fetch(candidates)
        if not self.candidates:  # a first look, so that a plain leak costs no waiting
            self.audit(candidates[0], cuts=2)
        for _, group in groupby(candidates, self._key):
            waiting = list(group)
            self._use(waiting[0])
            size = max(CHUNK_CELLS // len(self._allocator.period.times), 1)
            for start in range(0, len(waiting), size):
                self._score_chunk(waiting[start : start + size], advance)

    def figures(self) -> dict[str, np.ndarray]:
        """Each of `measure`'s figures for all candidates, with their counts and block moments."""
        parts = self._figures
        self._figures = [{key: np.concatenate([part[key] for part in parts]) for key in parts[0]}]
        return self._figures[0]

    def backtest(self, candidate: Candidate) -> Performance:
        """A scored candidate's whole backtest."""
        self._use(candidate)
        return Performance(self._broker_for(candidate), self._allocator.weights(candidate))

    def audit(self, candidate: Candidate, **options: int) -> None:
        """Refuse a plugin that looks ahead with these parameters."""
        if not self._strategy.builtin:
            forecasts, terms = self._forecasts[self._key(candidate)], self._terms
            audit_strategy(self._strategy, forecasts, self._prices, candidate, terms, **options)

    def _score_chunk(self, chunk: list[Candidate], advance: Callable[[], None]) -> None:
        market, risk_free = self._broker.market, self._broker.risk_free
        returns, accounts = np.empty((len(chunk), len(risk_free))), []
        for row, candidate in enumerate(chunk):
            statement = self._broker_for(candidate).trade(self._allocator.weights(candidate))
            returns[row] = statement.returns
            accounts.append(statement.account[["trades", "rebalances", "turnover"]].item(0))
            advance()
        trades, rebalances, traded = map(np.array, zip(*accounts, strict=True))
        excess = returns - risk_free
        moments = [block_means(values, PBO_BLOCKS) for values in (excess, excess**2)]
        self._figures.append(
            measure(returns, market.bars_per_year, risk_free.mean())
            | {"trades": trades, "rebalances": rebalances, "moments": np.stack(moments, axis=1)}
            | {"turnover": traded / 2 * market.bars_per_year / len(risk_free)}
        )
        self.candidates += chunk

    def _fetch(self, candidates: list[Candidate]) -> None:
        if not callable(self._source):
            for name in filter(lambda name: name.startswith(FITTED), candidates[0]):
                raise ConfigError(f"searching {name} needs a model, and forecasts as a function")
            self._forecasts = {"": self._source}
            return
        parts = {self._key(one): upstream(one, self._strategy) for one in candidates}
        new = {key: part for key, part in parts.items() if key not in self._forecasts}
        if len(new) + len(self._forecasts) > MAX_FITS:
            raise too_many_fits()
        if isinstance(self._strategy, Rule) and not self._forecasts:  # before any fit
            audit_strategy(self._strategy, None, self._prices, candidates[0], self._terms, cuts=2)
        found = self._map(self._source, list(new.values())) if new else []
        self._forecasts.update(zip(new, found, strict=True))

    def _key(self, candidate: Candidate) -> str:
        return repr(upstream(candidate, self._strategy)) if callable(self._source) else ""

    def _use(self, candidate: Candidate) -> None:
        """Switch to a candidate's forecasts, and lay the market out anew if their rows differ."""
        if (key := self._key(candidate)) == self._in_use:
            return
        forecasts = self._forecasts[key]
        rows = self._prices.index if forecasts is None else forecasts.index
        if self._rows is None or not rows.equals(self._rows):
            market = Market.of(self._prices, rows)
            self._allocator = allocator_for(self._strategy, self._prices, market.panel, self._terms)
            self._broker, self._brokers, self._rows = Broker(market, self._terms), {}, rows
        self._allocator.use(forecasts)
        self._in_use = key

    def _broker_for(self, candidate: Candidate) -> Broker:
        if (key := repr(section(candidate, "backtest"))) not in self._brokers:
            terms = self._strategy.terms_for(self._terms, candidate)
            self._brokers[key] = self._broker.under(terms)
        return self._brokers[key]
