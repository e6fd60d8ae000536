"""Lay out what a strategy may see once, then get its weights for any number of parameter sets."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, PluginError
from quantsel.panel import Panel
from quantsel.plugins import blame
from quantsel.trading.broker import Broker, Statement
from quantsel.trading.market import Market, carried, lay_out, over_holidays, refuse_leverage
from quantsel.trading.rules import SIGNALS, Rule, equal_share, resolve_signals, without_filter
from quantsel.trading.strategies import Prices, Strategy, own, section, with_trading_rules
from quantsel.trading.terms import Terms

STALE_AFTER = pd.Timedelta(days=10)  # outlasts the longest regular market holidays
# A rule's trades are listed in an account this many times too large, so that none lacks for room.
AMPLE = 1000.0


class Tables(Mapping[str, pd.DataFrame]):
    """A panel's fields as time x symbol tables, carried over holidays, each made on first use."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._names = panel, list(panel.frame.columns)
        self._made: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._made:
            panel, field = self._panel, self._panel.frame[name]
            numeric = pd.api.types.is_numeric_dtype(field)
            values = panel[name] if numeric else panel.wide(field.to_numpy(object))
            table = pd.DataFrame(values, panel.times, panel.symbols, dtype=values.dtype).ffill()
            self._made[name] = table > 0 if pd.api.types.is_bool_dtype(field) else table
        # The copy is lazy, and keeps a plugin that edits it from spoiling the next call.
        return self._made[name].copy(deep=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def scratch(self) -> Prices:
        """The same tables, in a mapping that a plugin may add to."""
        return ChainMap({}, cast(Prices, self))


class ForecastAllocator:
    """A strategy's weights over `period`. Nothing later is shown to it.

    A symbol's prices and forecast carry over its holidays, so that rolling windows stay whole and
    its place in the portfolio is not given away. A non-member's forecast is withheld.
    """

    def __init__(self, strategy: Strategy, history: Panel, period: Panel, terms: Terms) -> None:
        self.strategy, self.period, self._terms = strategy, period, terms
        # Built-ins read no earlier prices, so a long past would only slow every window down.
        self._shown = period if strategy.builtin else history.between(last=period.times[-1])
        self._first = len(self._shown.times) - len(period.times)
        self._tables = Tables(self._shown)

    def use(self, forecasts: pd.Series | None) -> None:
        """Take these forecasts from now on."""
        if forecasts is None:
            name = self.strategy.name
            raise ConfigError(f"strategy {name!r} needs forecasts; only a rule trades without")
        shown = self._shown
        given = np.where(shown.member, lay_out(shown, forecasts, "forecasts"), np.nan)
        latest = over_holidays(shown, given, STALE_AFTER.days + 1e-6)
        self._forecasts, self._unforecast = shown.table(latest), np.isnan(latest)

    def weights(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Time x symbol targets: 0 with no forecast, NaN with no bar."""
        given, what = own(parameters), f"strategy {self.strategy.name!r}"
        with blame(f"{what} with {given}" if given else what):
            result = self.strategy(
                self._forecasts.copy(deep=False), self._tables.scratch(), **given
            )
        weights = _as_array(result, self._shown.times, self._shown.symbols, what, "weights")
        weights = carried(np.where(self._unforecast, 0.0, weights)[self._first :])
        refuse_leverage(weights, self.period.times, self._terms, f"the weights of {what}")
        return np.where(self.period.has_bar, weights, np.nan)


class TradeAllocator:
    """A rule's weights over `period`: its own trades, each skipped or sized whole at entry.

    The rule runs from the first bar of the prices. A trade that is under way when the period starts
    is joined, on the forecast of the period's first bar.
    """

    def __init__(self, strategy: Rule, history: Panel, period: Panel, terms: Terms) -> None:
        self.strategy, self.period, self._terms = strategy, period, terms
        self._shown = history.between(last=period.times[-1])
        self._first = len(self._shown.times) - len(period.times)
        self._tables, self._forecasts = Tables(self._shown), np.empty(0)
        self._brokers: dict[str, Broker] = {}
        self._signals: tuple[str, np.ndarray] | None = None
        self._wanted: tuple[str, np.ndarray] | None = None

    def use(self, forecasts: pd.Series | None) -> None:
        """Filter by these forecasts from now on, or with None take every trade."""
        given = np.empty(0) if forecasts is None else lay_out(self._shown, forecasts, "forecasts")
        self._forecasts = given

    def weights(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Time x symbol targets, NaN with no bar."""
        key = repr(without_filter(parameters))
        if self._wanted is None or self._wanted[0] != key:
            self._wanted = key, self.statement(parameters).wanted[self._first :]
        wanted = self._wanted[1]
        decided = np.maximum(np.abs(wanted) - 1, self._first)
        weights = np.sign(wanted) * self._share[:, 0][decided]
        if self._forecasts.size:
            chosen = self.strategy.defaults | dict(parameters)
            margin = np.take_along_axis(self._forecasts, decided, axis=0) - chosen["min_score"]
            size = margin / chosen["full_at"] if chosen["full_at"] else np.inf
            weights *= np.where(margin > 0, np.minimum(size, 1.0), 0.0)
        return np.where(self.period.has_bar, weights + 0.0, np.nan)

    def statement(self, parameters: Mapping[str, Any], trades: bool = False) -> Statement:
        """The backtest of every trade that the rule signals."""
        key = repr(section(parameters, "backtest"))
        if key not in self._brokers:
            terms = with_trading_rules(self._terms, parameters)
            ample = terms.model_copy(update={"cash": terms.cash * AMPLE})
            self._brokers[key] = self._broker.under(ample)
        signals = self.signals(parameters)
        most = int((np.abs(signals) > 0).sum()) if trades else 0
        return self._brokers[key].trade(signals * (self._share / AMPLE), trades=most, wanted=True)

    def signals(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """The rule's signals on every bar, as `resolve_signals` gives them."""
        given, panel = without_filter(own(parameters)), self._shown
        if self._signals is None or self._signals[0] != repr(given):
            if self.strategy.wide:
                found = self._call(self._tables.scratch(), panel.times, panel.symbols, given)
            else:
                found = {}
                for column, rows, bars in self._each_symbol:
                    part = self._call(bars.copy(deep=False), bars.index, [column], given)
                    for name, values in part.items():
                        if name not in found:
                            found[name] = np.zeros(panel.shape)
                        found[name][rows, column] = values[:, 0]
            self._signals = repr(given), resolve_signals(found, panel)
        return self._signals[1]

    def _call(
        self, bars: Any, times: pd.Index, symbols: Any, given: dict[str, Any]
    ) -> dict[str, np.ndarray]:
        what = f"rule {self.strategy.name!r}"
        with blame(f"{what} with {given}" if given else what):
            result = self.strategy(bars, **given)
        if not isinstance(result, tuple | list) or len(result) not in (2, 4):
            raise PluginError(
                f"{what} returned {type(result).__name__}, but must return (entries, exits) or "
                "(entries, exits, short_entries, short_exits)"
            )
        return {
            name: _as_array(values, times, symbols, what, name)
            for name, values in zip(SIGNALS, result, strict=False)
            if values is not None
        }

    @cached_property
    def _each_symbol(self) -> list[tuple[int, np.ndarray, pd.DataFrame]]:
        panel = self._shown
        whole = ((symbol, bars.dropna(subset="close")) for symbol, bars in panel.each_symbol())
        return [
            (panel.symbols.get_loc(symbol), panel.times.get_indexer(bars.index), bars)
            for symbol, bars in whole
            if len(bars)
        ]

    @cached_property
    def _share(self) -> np.ndarray:
        return equal_share(self._shown)

    @cached_property
    def _broker(self) -> Broker:
        return Broker(Market.of(self._shown), self._terms, signals=True)


Allocator = ForecastAllocator | TradeAllocator


def allocator_for(strategy: Strategy, history: Panel, period: Panel, terms: Terms) -> Allocator:
    if isinstance(strategy, Rule):
        return TradeAllocator(strategy, history, period, terms)
    return ForecastAllocator(strategy, history, period, terms)


def _as_array(result: Any, times: pd.Index, symbols: Any, whose: str, what: str) -> np.ndarray:
    """Check what a plugin returned against the tables that it was given."""
    wanted = len(times), len(symbols)
    if isinstance(result, pd.Series) and result.index.nlevels > 1:
        result = result.unstack()
    shape = getattr(result, "shape", None)
    if shape != wanted and (shape, 1) != (wanted[:1], wanted[1]):
        got = f"shape {shape}" if shape else type(result).__name__
        raise PluginError(
            f"{whose} returned {got}, but {what} must have the shape {wanted}: "
            "a row for each bar and a column for each symbol"
        )
    if isinstance(result, pd.Series | pd.DataFrame) and not result.index.equals(times):
        raise PluginError(f"{whose} returned {what} on other times than it was given")
    if isinstance(result, pd.DataFrame) and wanted[1] > 1 and not result.columns.equals(symbols):
        # vectorbt's indicators put their parameters in levels above the symbols.
        result = result.set_axis(result.columns.get_level_values(-1), axis=1)
        if set(result.columns) != set(symbols):
            raise PluginError(f"{whose} returned columns that are not the symbols")
        result = result[symbols]
    try:
        if isinstance(result, pd.Series):
            result = result.to_numpy(float, na_value=np.nan)
        return np.asarray(result, float).reshape(wanted)
    except (TypeError, ValueError) as error:
        raise PluginError(f"{whose} returned {what} that are not numbers: {error}") from None
