"""Backtest candidates in chunks, keeping a few figures of each and none of its returns."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TypeAlias

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError
from quantsel.optimization.space import Candidate, model_params
from quantsel.optimization.statistics import PBO_BLOCKS, block_means
from quantsel.panel import Panel
from quantsel.trading.harness import Broker
from quantsel.trading.market import Market
from quantsel.trading.metrics import measure
from quantsel.trading.strategies import Strategy
from quantsel.trading.targets import Allocator, audit_strategy
from quantsel.trading.terms import Terms

CHUNK_CELLS = 250_000  # candidates x bars at a time; more would only leave the CPU's cache
MAX_MODEL_SETTINGS = 1_000

Forecasts: TypeAlias = pd.Series | Callable[[dict], pd.Series]
Map = Callable[..., Iterable[pd.Series]]


class Scorer:
    """Scores candidates, asking for forecasts once for each model setting.

    Attributes
    ----------
    candidates
        All that were scored, in order.
    """

    def __init__(
        self, prices: Panel, forecasts: Forecasts, strategy: Strategy, terms: Terms, map: Map
    ) -> None:
        self._prices, self._source, self._map = prices, forecasts, map
        self._strategy, self._terms = strategy, terms
        self._forecasts: dict[str, pd.Series] = {}
        self._figures: list[dict[str, np.ndarray]] = []
        self.candidates: list[Candidate] = []

    def score(self, candidates: list[Candidate], advance: Callable[[], None]) -> None:
        """Backtest more candidates, calling `advance` after each."""
        self._fetch(candidates)
        if not self.candidates:  # a first look, so that a plain leak costs no waiting
            self.audit(candidates[0], cuts=2)
        for _, group in groupby(candidates, _setting):
            waiting = list(group)
            forecasts = self.forecasts(waiting[0])
            allocator = Allocator(self._strategy, forecasts, self._prices)
            broker = Broker(Market.of(self._prices, forecasts.index), self._terms)
            size = max(CHUNK_CELLS // len(allocator.period.times), 1)
            for start in range(0, len(waiting), size):
                self._score_chunk(waiting[start : start + size], allocator, broker, advance)

    def figures(self) -> dict[str, np.ndarray]:
        """Each of `measure`'s figures for all candidates, with their trades and block moments."""
        parts = self._figures
        self._figures = [{key: np.concatenate([part[key] for part in parts]) for key in parts[0]}]
        return self._figures[0]

    def forecasts(self, candidate: Candidate) -> pd.Series:
        """The forecasts that a candidate was scored on."""
        return self._forecasts[_setting(candidate)]

    def audit(self, candidate: Candidate, **options: int) -> None:
        """Refuse a plugin that looks ahead with these parameters."""
        if not self._strategy.builtin:
            forecasts = self.forecasts(candidate)
            audit_strategy(self._strategy, forecasts, self._prices, candidate, **options)

    def _score_chunk(
        self,
        chunk: list[Candidate],
        allocator: Allocator,
        broker: Broker,
        advance: Callable[[], None],
    ) -> None:
        market = broker.market
        returns, trades = np.empty((len(chunk), len(market.panel.times))), np.empty(len(chunk), int)
        for row, candidate in enumerate(chunk):
            weights = allocator.weights(candidate)
            returns[row], _, trades[row], _ = broker.trade(weights)
            advance()
        moments = [block_means(values, PBO_BLOCKS) for values in (returns, returns**2)]
        figures = measure(returns, market.bars_per_year)
        self._figures.append(figures | {"trades": trades, "moments": np.stack(moments, axis=1)})
        self.candidates += chunk

    def _fetch(self, candidates: list[Candidate]) -> None:
        settings = {_setting(candidate): model_params(candidate) for candidate in candidates}
        new = {key: params for key, params in settings.items() if key not in self._forecasts}
        if len(new) + len(self._forecasts) > MAX_MODEL_SETTINGS:
            raise ConfigError(f"a search may fit {MAX_MODEL_SETTINGS:,} model settings at most")
        if callable(self._source):
            found = self._map(self._source, list(new.values())) if new else []
        elif any(new.values()):
            raise ConfigError("searching model parameters needs forecasts as a function of them")
        else:
            found = [self._source] * len(new)
        self._forecasts.update(zip(new, found, strict=True))


def _setting(candidate: Candidate) -> str:
    return repr(model_params(candidate))
