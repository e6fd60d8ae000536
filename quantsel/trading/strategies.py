"""The strategy interface: forecasts and prices in, target weights out."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from quantsel.errors import ConfigError, PluginError, unknown
from quantsel.options import checked

Needs = Literal["score", "volatility", "any"]
Prices = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Strategy:
    """A rule with its parameters' defaults, and the grid that a search tries by default."""

    function: Callable[..., Any]
    name: str
    defaults: dict[str, Any]
    grid: dict[str, Any]
    needs: Needs = "any"

    def __call__(self, forecasts: pd.DataFrame, prices: Prices, **parameters: Any) -> Any:
        """Apply the rule to time x symbol tables, as one strategy does to build on another."""
        return self.function(forecasts, prices, **self.defaults | parameters)

    @property
    def builtin(self) -> bool:
        return getattr(self.function, "__module__", None) == "quantsel.trading.builtin"

    def require(self, forecast: str, panel: bool = True) -> None:
        """Refuse a kind of forecast ("score" or "volatility") or a lone symbol, if it must."""
        if self.needs != "any" and (self.needs == "volatility") != (forecast == "volatility"):
            wanted = "a label with a direction" if self.needs == "score" else "a volatility label"
            raise ConfigError(f"strategy {self.name!r} needs {wanted}")
        if self.builtin and self.name == "top_k" and not panel:
            raise ConfigError("strategy 'top_k' ranks symbols, but the prices have only one")

    def check(self, name: str, value: Any) -> Any:
        """Return a parameter's value if the strategy takes it."""
        if name not in self.defaults:
            if not self.defaults:
                raise ConfigError(f"strategy {self.name!r} takes no parameters, so not {name!r}")
            raise ConfigError(unknown(f"{self.name} parameter", name, self.defaults))
        if not self.builtin:
            return value
        return checked(value, self.function.__annotations__[name], f"{self.name} parameter {name}")

    def with_params(self, params: Mapping[str, Any]) -> "Strategy":
        """Fix some parameters, which takes them out of the default grid."""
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
        The forecast that the rule understands: "score" (positive means up), "volatility" or "any".
    """
    if function is None:
        return lambda function: strategy(function, grid=grid, needs=needs)
    name = getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
        signature.bind("forecasts", "prices")
    except (TypeError, ValueError):
        raise PluginError(
            f"strategy {name!r} must be a function of (forecasts, prices) whose other "
            "parameters all have defaults"
        ) from None
    parameters = list(signature.parameters.values())[2:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    for key in (grid or {}).keys() - defaults.keys():
        raise PluginError(f"strategy {name!r}: {unknown('grid parameter', key, defaults)}")
    return Strategy(function, name, defaults, dict(grid or {}), checked(needs, Needs, "needs"))
