"""Compute many formulas together, straight into the table that holds them.

Steps along time run on a few symbols at once, so that their arrays stay in the processor's cache.
A step across the members needs all symbols, so its inputs are gathered first, and its result is
read back like a field. Each array is dropped after its last use.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from quantsel.data.bars import Bars
from quantsel.data.spacing import check_bar_lengths
from quantsel.features.formulas.graph import Node, finite, in_order
from quantsel.features.formulas.threads import in_quiet_threads
from quantsel.panel import Panel

Pairs = tuple[Any, Any]  # places in a block, and in another array
_CELLS_IN_CACHE = 64_000
_STEPS_ACROSS_AT_ONCE = 16  # Each holds arrays of the whole panel's size.


@dataclass(frozen=True)
class Formula:
    """A graph as a function of the Panel. It skips the bars that lack a field in `needs`."""

    root: Node
    needs: frozenset[str] = frozenset()

    def __call__(self, panel: Panel) -> np.ndarray:
        column = np.empty(len(panel.index))
        compute_formulas([(self, column)], panel, slice(None))
        return column


def gaps(panel: Panel, field: str) -> np.ndarray:
    """The bars that lack a price or a volume. Feeds write zero where they have no volume."""
    return panel.has_bar & ~((panel[field] > 0) & (panel[field] < np.inf))


def usable_bars(panel: Panel, needs: frozenset[str]) -> np.ndarray:
    """The bars that windows count. One that is halted or lacks a needed field is a holiday."""
    usable = panel.has_bar & ~panel.halted
    for field in needs:
        usable &= ~gaps(panel, field)
    return usable


def quick_index(places: np.ndarray) -> np.ndarray | slice:
    """Consecutive places, as one symbol's mostly are, as a slice, which copies nothing."""
    if len(places) and places[0] >= 0 and (np.diff(places) == 1).all():
        return slice(places[0], places[-1] + 1)
    return places


def compute_formulas(
    targets: Sequence[tuple[Formula, np.ndarray]],
    panel: Panel,
    rows: slice | np.ndarray,
    advance: Callable[[], None] = lambda: None,
) -> None:
    """Fill each formula's column with its values on these rows of the panel."""
    if any(formula.root.level for formula, _ in targets):
        _require_one_bar_length(panel)
    by_needs = defaultdict(list)
    for formula, column in targets:
        by_needs[formula.needs].append((formula.root, column))
    for needs, group in by_needs.items():
        layout = _Layout(panel, usable_bars(panel, needs), rows)
        for batch in _batches(group):
            _compute_batch(batch, layout)
            for _ in batch:
                advance()


def _require_one_bar_length(panel: Panel) -> None:
    """A long bar is stamped at its start, so its peers' ranks would know how it ends."""
    present = panel.has_bar
    lives = len(present) - present[::-1].argmax(axis=0) - present.argmax(axis=0)
    if (present.sum(axis=0) < 0.7 * lives).any():  # Few panels need the slower, full check.
        check_bar_lengths(Bars.of(panel.frame[["close"]]))


class _Layout:
    """Where each usable bar goes in the table, and among its time's members."""

    def __init__(self, panel: Panel, usable: np.ndarray, rows: slice | np.ndarray) -> None:
        self.panel, self.usable = panel, usable
        self.seating = cache(partial(_seating, usable & panel.member))
        cells = (panel.cells[0] * panel.shape[1] + panel.cells[1])[rows]
        self.row_of = np.full(usable.size, -1)
        self.row_of[cells] = np.arange(len(cells))
        self.skipped = np.flatnonzero(~usable.take(cells))
        width = max(_CELLS_IN_CACHE // len(usable), 1)
        firsts = range(0, usable.shape[1], width)
        self.blocks = in_quiet_threads(lambda first: _Block(self, first, width), firsts)


def _seating(members: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Each cell's place in an array of times x members, or -1; and that array's shape."""
    width = int(members.sum(axis=1).max(initial=1))
    seats = members.cumsum(axis=1) - 1 + width * np.arange(len(members))[:, None]
    return np.where(members, seats, -1).ravel(), (len(members), width)


class _Block:
    """Neighbouring symbols, each with its usable bars moved up so that no window has a hole."""

    def __init__(self, layout: _Layout, first: int, width: int) -> None:
        usable = layout.usable[:, first : first + width]
        times, columns = np.nonzero(usable)
        bars = usable.cumsum(axis=0)[usable] - 1
        self.seating, self.symbols = layout.seating, layout.usable.shape[1]
        self.places = bars * usable.shape[1] + columns
        # Rows after a symbol's last bar hold whatever the first cell does. Nothing reads them.
        self.cells = np.zeros((bars.max(initial=0) + 1, usable.shape[1]), int)
        self.cells.ravel()[self.places] = times * self.symbols + first + columns
        self.alone = usable.shape == layout.usable.shape
        self.rows = self.match(layout.row_of)

    @cached_property
    def seats(self) -> Pairs:
        return self.match(self.seating()[0])

    def match(self, number_of: np.ndarray) -> Pairs:
        """The places of the block's cells that have a number, and those numbers."""
        numbers = number_of[self.cells.take(self.places)]
        places, numbers = self.places[numbers >= 0], numbers[numbers >= 0]
        return (quick_index(places), quick_index(numbers)) if self.alone else (places, numbers)

    def read(self, one: Node, source: np.ndarray) -> np.ndarray:
        if one.kind == "input":
            return finite(source.take(self.cells))
        if source.ndim == 1:  # One value for the whole market, which non-members may know too.
            return source.take(self.cells // self.symbols)
        values = np.full(self.cells.shape, np.nan)
        values.ravel()[self.seats[0]] = source.ravel()[self.seats[1]]
        return values

    def write(self, values: np.ndarray, pairs: Pairs, target: np.ndarray) -> None:
        if self.alone:  # A lone block is done before Numba would load.
            target[pairs[1]] = values.ravel()[pairs[0]]
            finite(target)
        else:
            from quantsel.features.formulas.kernels import copy_cells

            copy_cells(values.ravel(), pairs[0], target, pairs[1])


def _batches(targets: list[tuple[Node, np.ndarray]]) -> Iterator[list[tuple[Node, np.ndarray]]]:
    batch: list[tuple[Node, np.ndarray]] = []
    across: set[Node] = set()
    for root, column in targets:
        own = {one for one in in_order([root]) if one.kind == "across"} if root.level else set()
        if own - across and len(across | own) > _STEPS_ACROSS_AT_ONCE and batch:
            yield batch
            batch, across = [], set()
        batch.append((root, column))
        across |= own
    yield batch


def _compute_batch(targets: list[tuple[Node, np.ndarray]], layout: _Layout) -> None:
    nodes = in_order(root for root, _ in targets)
    sources = {
        one: one.function(layout.panel, *one.arguments) for one in nodes if one.kind == "input"
    }
    columns = defaultdict(list)
    for root, column in targets:
        column[layout.skipped] = np.nan
        columns[root].append(column)
    for level in range(max(root.level for root in columns) + 1):
        across = [one for one in nodes if one.kind == "across" and one.level == level + 1]
        gathered = {
            one: np.full(layout.seating()[1], np.nan) for step in across for one in step.inputs
        }
        final = {root: targets for root, targets in columns.items() if root.level == level}
        order = in_order([*gathered, *final], sources)
        last_use = {needed: one for one in order if one not in sources for needed in one.inputs}
        in_quiet_threads(partial(_run, order, last_use, sources, gathered, final), layout.blocks)
        results = in_quiet_threads(partial(Node.compute, arrays=gathered), across)
        sources.update(zip(across, results, strict=True))


def _run(
    order: list[Node],
    last_use: dict[Node, Node],
    sources: dict[Node, np.ndarray],
    gathered: dict[Node, np.ndarray],
    final: dict[Node, list[np.ndarray]],
    block: _Block,
) -> None:
    arrays: dict[Node, np.ndarray] = {}
    for one in order:
        values = block.read(one, sources[one]) if one in sources else one.compute(arrays)
        if one in gathered:
            block.write(values, block.seats, gathered[one].ravel())
        for column in final.get(one, ()):
            block.write(values, block.rows, column)
        if one in last_use:
            arrays[one] = values
        for needed in one.inputs:
            if last_use.get(needed) is one:
                arrays.pop(needed, None)
