"""A search's settings, and the space of candidates that they describe."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from quantsel.errors import ConfigError, unknown
from quantsel.options import Options, checked
from quantsel.trading.strategies import FITTED, SECTIONS, Strategy, section

MAX_CANDIDATES = 1_000_000
MAX_FITS = 1_000  # distinct settings that forecasts are made for
MAX_CONSTRAINT = 300  # characters, which also bounds how deeply one is nested
RANGE_POINTS = 10  # how many values a grid takes from a range that has no step

Candidate = dict[str, Any]


class Search(Options):
    """How strategy and model parameters are chosen, on forecasts inside the training period."""

    grid: dict[str, Any] | None = None
    """What to search: each strategy parameter, or "model.NAME", "features.NAME", "label.NAME" or
    "backtest.NAME", with a list of values or a range such as {low: 0, high: 0.2, step: 0.01} or
    {low: 0.01, high: 1, log: true}. By default, the strategy's own grid."""
    method: Literal["grid", "optuna"] = "grid"
    """"grid" tries every combination; "optuna" samples a large space."""
    trials: Annotated[int, Field(ge=1, le=10_000)] = 200
    """How many candidates Optuna draws."""
    constraints: tuple[str, ...] = ()
    """Conditions on the parameters that a candidate must meet, such as "2 * fast <= slow"."""
    objective: Literal["sharpe", "sortino", "calmar", "return"] = "sharpe"
    """What to maximise, after costs."""
    min_trades: Annotated[int, Field(ge=1)] = 10
    """A candidate with fewer round trips cannot win. Two orders that resize count as one."""
    prefer: Literal["plateau", "peak"] = "plateau"
    """"plateau" scores a candidate together with its neighbours; "peak" scores it alone."""
    folds: Annotated[int, Field(ge=1, le=100)] = 4
    """How many purged folds of the training period size and shrink the model, and make up the
    forecasts that the search is scored on."""

    def check(self, strategy: Strategy) -> None:
        """Raise ConfigError now if this search cannot run on `strategy`."""
        space = Space(self, strategy)
        if self.method == "grid":
            next(space.grid())
        else:
            space.allows({axis.name: axis.values[0] for axis in space.axes})


@dataclass(frozen=True)
class Axis:
    """One searched parameter. Numbers are ordered; other values are unrelated choices."""

    name: str
    values: list[Any]
    continuous: bool = False  # whether Optuna may draw between the values
    log: bool = False

    @property
    def ordered(self) -> bool:
        return all(isinstance(v, Real) and not isinstance(v, bool) for v in self.values)

    def positions(self, values: list[Any]) -> np.ndarray:
        """Where `values` lie on this axis, in steps. Choices are too far apart to be neighbours."""
        if self.ordered:
            return np.interp(values, self.values, np.arange(len(self.values)))
        return np.array([self.values.index(value) * float(MAX_CANDIDATES) for value in values])


class Space:
    """The candidates that a search may try on a strategy."""

    def __init__(self, search: Search, strategy: Strategy) -> None:
        grid = strategy.grid if search.grid is None else search.grid
        if search.grid == {}:
            raise ConfigError("the search space is empty: give the grid a parameter, or omit it")
        # What the forecasts depend on varies slowest, so that each is needed only once.
        names = sorted(grid, key=lambda k: (not k.startswith(FITTED), not strategy.is_upstream(k)))
        self.axes: list[Axis] = []
        for name in names:
            self.axes.append(_axis(name, grid[name], strategy))
            if sum(len(axis.values) for axis in self.axes) > MAX_CANDIDATES:
                raise ConfigError(f"the grid lists values over the limit of {MAX_CANDIDATES:,}")
        self.fitted = [axis for axis in self.axes if axis.name.startswith(FITTED)]
        fits = math.prod(len(axis.values) for axis in self.fitted)
        if search.method == "optuna":
            endless = any(axis.continuous for axis in self.fitted)
            fits = search.trials if endless else min(fits, search.trials)
        if fits > MAX_FITS and not (search.method == "grid" and search.constraints):
            raise too_many_fits()
        self.defaults = strategy.defaults
        self.constraints = {text: _condition(text) for text in search.constraints}

    def allows(self, candidate: Candidate) -> bool:
        """Whether a candidate meets every constraint."""
        if not self.constraints:
            return True
        sections = {start[:-1]: section(candidate, start[:-1]) for start in SECTIONS}
        names = sections | self.defaults | candidate
        return all(holds(names) for holds in self.constraints.values())

    def grid(self) -> Iterator[Candidate]:
        """Every allowed combination."""
        size = math.prod(len(axis.values) for axis in self.axes)
        if size > MAX_CANDIDATES:
            raise ConfigError(
                f"the grid has {size:,} candidates, over the limit of {MAX_CANDIDATES:,}; "
                "thin it or use method: optuna"
            )
        names, fits = [axis.name for axis in self.axes], set()
        for values in product(*(axis.values for axis in self.axes)):
            if self.allows(candidate := dict(zip(names, values, strict=True))):
                fits.add(repr(values[: len(self.fitted)]))  # those axes come first
                if len(fits) > MAX_FITS:
                    raise too_many_fits()
                yield candidate
        if not fits:
            raise self.nothing_allowed()

    def nothing_allowed(self) -> ConfigError:
        rules = " and ".join(map(repr, self.constraints))
        return ConfigError(f"the search space is empty: no candidate meets {rules}")


def upstream(candidate: Candidate, strategy: Strategy) -> dict[str, Any]:
    """The part of a candidate that its forecasts depend on."""
    return {name: value for name, value in candidate.items() if strategy.is_upstream(name)}


def too_many_fits() -> ConfigError:
    return ConfigError(f"a search may fit {MAX_FITS:,} model settings at most")


def _axis(name: str, given: Any, strategy: Strategy) -> Axis:
    continuous = log = False
    if isinstance(given, Mapping):
        given, continuous, log = _spread(name, given, strategy.defaults.get(name))
    elif not isinstance(given, list | tuple | range | np.ndarray):
        given = [given]
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not values:
        raise ConfigError(f"the search space is empty: {name!r} has no values")
    values = [strategy.check(name, value) for value in values]
    if Axis(name, values).ordered:
        return Axis(name, sorted(set(values)), continuous, log)
    return Axis(name, list({repr(value): value for value in values}.values()))


def _spread(name: str, span: Mapping[str, Any], default: Any) -> tuple[Any, bool, bool]:
    """A range's values, whether there is anything between them, and whether it is logarithmic."""
    keys = ("low", "high", "step", "log")
    for key in span.keys() - keys:
        raise ConfigError(f"range of {name}: {unknown('key', key, keys)}")
    number = (
        Annotated[int, Field(gt=-(2**53), lt=2**53)] | Annotated[float, Field(allow_inf_nan=False)]
    )
    low, high = (checked(span.get(key), number, f"{key} of {name}") for key in keys[:2])
    step = checked(span.get("step"), number | None, f"step of {name}")
    log = checked(span.get("log", False), bool, f"log of {name}")
    if low > high or (step is not None and step <= 0):
        raise ConfigError(f"the search space is empty: {name} needs low <= high and step > 0")
    if log and (low <= 0 or step):
        raise ConfigError(f"a log range of {name} needs low above 0 and no step")
    if step:
        if (high - low) / step >= MAX_CANDIDATES:
            raise ConfigError(f"{name} has too many values, over the limit of {MAX_CANDIDATES:,}")
        count = math.floor((high - low) / step + 1e-9) + 1
        return [round(low + step * i, 12) for i in range(count)], False, False
    points = (np.geomspace if log else np.linspace)(low, high, RANGE_POINTS)
    if isinstance(low, int) and isinstance(high, int) and not isinstance(default, float):
        return points.round().astype(int), True, log
    return [float(f"{point:.10g}") for point in points], True, log


def _condition(text: str) -> Callable[[Candidate], bool]:
    """Compile a constraint. simpleeval allows comparisons and arithmetic, and runs no code."""
    from simpleeval import InvalidExpression, NameNotDefined, SimpleEval

    malformed = ConfigError(f"constraint {text!r} is not a condition like 'fast < slow'")
    evaluator = SimpleEval(functions={"abs": abs, "min": min, "max": max})
    evaluator.operators[ast.Pow] = math.pow  # a power of whole numbers can take minutes
    if len(text) > MAX_CONSTRAINT:
        raise ConfigError(f"a constraint is over the limit of {MAX_CONSTRAINT} characters")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise malformed from None

    def holds(names: Candidate) -> bool:
        evaluator.names = names
        try:
            result = evaluator.eval(text, tree)
        except NameNotDefined as error:
            cause = unknown("parameter", error.name, names)
            raise ConfigError(f"constraint {text!r}: {cause}") from None
        except (InvalidExpression, ArithmeticError, TypeError, ValueError) as error:
            raise ConfigError(f"constraint {text!r} cannot be worked out: {error}") from None
        if not isinstance(result, bool):
            raise malformed
        return result

    return holds
