"""The strategy interface: forecasts and prices in, target weights out."""

import inspect
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field

from quantsel.errors import ConfigError, PluginError, unknown
from quantsel.options import checked
from quantsel.trading.terms import TRADING_RULES, Terms

Needs = Literal["score", "volatility", "any"]
Prices = MutableMapping[str, pd.DataFrame]
Side = Literal["long", "long_short"]
Count = Annotated[int, Field(ge=1, le=10**9)]
Positive = Annotated[float, Field(gt=0)]

# A search's parameter "SECTION.NAME" belongs to a section of the config, not to the strategy.
FITTED = ("model.", "features.", "label.")  # the sections that forecasts depend on
SECTIONS = (*FITTED, "backtest.")


@dataclass(frozen=True)
class Strategy:
    """A function with its parameters' defaults, and the grid that a search tries by default."""

    function: Callable[..., Any]
    name: str
    defaults: dict[str, Any]
    grid: dict[str, Any]
    needs: Needs = "any"

    def __call__(self, forecasts: pd.DataFrame, prices: Prices, **parameters: Any) -> Any:
        """Apply it to time x symbol tables, as one strategy does to build on another."""
        return self.function(forecasts, prices, **self.defaults | parameters)

    @property
    def builtin(self) -> bool:
        return self._module in ("quantsel.trading.builtin", "quantsel.trading.books")

    @property
    def ranks(self) -> bool:
        """Whether it compares symbols with each other, as the built-in books do."""
        return self._module == "quantsel.trading.books"

    @property
    def _module(self) -> str | None:
        return getattr(self.function, "__module__", None)

    def require(self, forecast: str, panel: bool = True) -> None:
        """Refuse a kind of forecast ("score" or "volatility") or a lone symbol, if it must."""
        if self.needs != "any" and (self.needs == "volatility") != (forecast == "volatility"):
            wanted = "a label with a direction" if self.needs == "score" else "a volatility label"
            raise ConfigError(f"strategy {self.name!r} needs {wanted}")
        if self.ranks and not panel:
            raise ConfigError(f"strategy {self.name!r} ranks symbols, but the prices have only one")

    def fields(self, parameters: Mapping[str, Any] | None = None) -> list[str]:
        """The fields of the prices, beyond the bars, that a built-in reads."""
        neutral = {**self.defaults, **(parameters or {})}.get("neutral")
        return [neutral] if self.ranks and neutral else []

    def is_upstream(self, name: str) -> bool:
        """Whether the forecasts change with this parameter of a search."""
        return name.startswith(FITTED)

    def terms_for(self, terms: Terms, parameters: Mapping[str, Any]) -> Terms:
        """The terms to trade its weights under, with any "backtest.NAME" parameters applied."""
        return with_trading_rules(terms, parameters)

    def check(self, name: str, value: Any) -> Any:
        """Return a parameter's value if the strategy takes it."""
        if name.startswith(FITTED):
            return value
        if name.startswith("backtest."):
            return getattr(with_trading_rules(Terms(), {name: value}), name.partition(".")[2])
        if name not in self.defaults:
            if not self.defaults:
                raise ConfigError(f"strategy {self.name!r} takes no parameters, so not {name!r}")
            raise ConfigError(unknown(f"{self.name} parameter", name, self.defaults))
        if not self.builtin:
            return value
        return checked(value, self.function.__annotations__[name], f"{self.name} parameter {name}")

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Fix some parameters, which takes them out of the default grid."""
        for name in params.keys() - own(params).keys():
            raise ConfigError(f"{name} is no parameter of a strategy; set it in its own section")
        fixed = {name: self.check(name, value) for name, value in params.items()}
        grid = {name: values for name, values in self.grid.items() if name not in fixed}
        return replace(self, defaults=self.defaults | fixed, grid=grid)


def strategy(
    function: Callable[..., Any] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    needs: Needs = "any",
) -> Any:
    """Make a strategy of `function(forecasts, prices, *, parameter=default, ...)`.

    `forecasts` and `prices["close"]` (or any other field) are time x symbol tables. The
    function returns one of the same shape, with each symbol's target share of equity.

    Parameters
    ----------
    grid
        The values of each parameter that a search tries unless it is given others.
    needs
        The forecast that it understands: "score" (positive means up), "volatility" or "any".

    Returns
    -------
    Strategy

    Examples
    --------
    >>> @strategy(needs="score", grid={"level": [0.0, 0.1]})
    ... def bullish(forecasts, prices, *, level=0.0):
    ...     return (forecasts > level).div(forecasts.count(axis=1).clip(lower=1), axis=0)
    >>> bullish.defaults
    {'level': 0.0}
    """
    if function is None:
        return lambda function: strategy(function, grid=grid, needs=needs)
    name, defaults = parameters_of(function, "strategy", ["forecasts", "prices"], grid or {})
    return Strategy(function, name, defaults, dict(grid or {}), checked(needs, Needs, "needs"))


def parameters_of(
    function: Callable[..., Any],
    kind: str,
    inputs: list[str],
    grid: Mapping[str, Any],
    also: Iterable[str] = (),
) -> tuple[str, dict[str, Any]]:
    """A function's name, and its parameters after `inputs` with their defaults."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
        signature.bind(*inputs)
    except (TypeError, ValueError):
        raise PluginError(
            f"{kind} {name!r} must be a function of ({', '.join(inputs)}) whose other "
            "parameters all have defaults"
        ) from None
    parameters = list(signature.parameters.values())[len(inputs) :]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    for key in own(grid).keys() - {*defaults, *also}:
        raise PluginError(f"{kind} {name!r}: {unknown('grid parameter', key, defaults)}")
    return name, defaults


def own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The strategy's part of a search's parameters."""
    return {name: value for name, value in parameters.items() if not name.startswith(SECTIONS)}


def section(parameters: Mapping[str, Any], name: str) -> dict[str, Any]:
    """One section's part of a search's parameters, under that section's own names.

    Returns
    -------
    dict

    Examples
    --------
    >>> section({"model.max_depth": 3, "threshold": 0.1}, "model")
    {'max_depth': 3}
    """
    start = f"{name}."
    return {k.removeprefix(start): v for k, v in parameters.items() if k.startswith(start)}


def with_trading_rules(terms: Terms, parameters: Mapping[str, Any]) -> Terms:
    """Apply the "backtest.NAME" parameters. Costs are facts, so they cannot be among them."""
    changes = section(parameters, "backtest")
    for name in changes.keys() - set(TRADING_RULES):
        raise ConfigError(
            f"backtest.{name} cannot be searched: {unknown('trading rule', name, TRADING_RULES)}"
        )
    return terms.replace(**changes) if changes else terms
