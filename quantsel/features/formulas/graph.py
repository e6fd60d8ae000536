"""A formula as a graph of array functions, in which equal sub-expressions are one node.

The arrays have a row for each of a symbol's bars, oldest first, and a column for each symbol.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

# An input is a function of the Panel. A step along time sees each symbol's own bars, and a step
# across sees each time's members.
NodeKind = Literal["input", "along", "across"]
_NODES: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


class Node:
    """`function(*arguments)`, where an argument that is a Node stands for its array."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], kind: NodeKind):
        self.function, self.arguments, self.kind = function, arguments, kind
        self.inputs = [one for one in arguments if isinstance(one, Node)]
        # How many steps across the members must be taken, one after another, to reach it.
        self.level: int = max((one.level for one in self.inputs), default=0) + (kind == "across")

    def compute(self, arrays: dict[Node, np.ndarray]) -> np.ndarray:
        return self.function(*(arrays[a] if isinstance(a, Node) else a for a in self.arguments))

    def __add__(self, other: Value) -> Node:
        return node(np.add, self, other)

    def __sub__(self, other: Value) -> Node:
        return node(np.subtract, self, other)

    def __mul__(self, other: Value) -> Node:
        return node(np.multiply, self, other)

    def __truediv__(self, other: Value) -> Node:
        return node(divide, self, other)


Value = Node | float


def node(function: Callable[..., Any], *arguments: Any, kind: NodeKind = "along") -> Node:
    """The one node for this function of these arguments."""
    return _NODES.setdefault((function, *arguments), Node(function, arguments, kind))


def pointwise(function: Callable[..., Any], *values: Value) -> Value:
    """A function of one bar's values. Of plain numbers, it is worked out at once."""
    if any(isinstance(value, Node) for value in values):
        return node(function, *values)
    with np.errstate(all="ignore"):
        return float(function(*(np.array([value], float) for value in values))[0])


def in_order(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """What the roots need, each once and after its inputs. It stops at the `known` nodes."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        one, ready = pending.pop()
        if ready or one in known:
            done[one] = None
        elif one not in done:
            pending += [(one, True), *((other, False) for other in one.inputs[::-1])]
    return list(done)


def finite(values: np.ndarray) -> np.ndarray:
    """Turn infinities into NaN, in place."""
    if (infinite := np.isinf(values)).any():
        values[infinite] = np.nan
    return values


def divide(top: Any, bottom: Any) -> np.ndarray:
    return finite(top / bottom)
