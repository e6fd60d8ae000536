"""Progress that stages announce and only the caller decides to show."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from wrapt import when_imported

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar[Progress | None] = ContextVar("display", default=None)
# Kernels compile in any thread, where `_display` is not set, so these wait in plain sight.
_awaiting_compile: set[Progress] = set()
COMPILING = "Compiling for this machine, which can take a minute. Later runs reuse the result."


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Draw bars for the work done inside, on stderr or in a notebook cell.

    A pipe or a log gets no bars, only one line if Numba has to compile, to explain the silence.

    Returns
    -------
    context manager

    Examples
    --------
    >>> with show_progress(), step("Counting", total=1) as advance:
    ...     advance()
    """
    if not enabled or _display.get() is not None:
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as display:
        token = _display.set(display)
        _awaiting_compile.add(display)
        try:
            yield
        finally:
            _awaiting_compile.discard(display)
            _display.reset(token)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Announce a piece of work; call the yielded function as each of its `total` parts ends."""
    display = _display.get()
    if display is None:
        yield lambda: None
        return
    task = display.add_task(description, total=total)
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)


@when_imported("numba")
def _watch_compiler(_: object) -> None:
    from numba.core import event
    from numba.extending import is_jitted

    class Announcer(event.Listener):
        def on_start(self, started: Any) -> None:
            # Small functions with no cache on disk compile in every process, and are no news.
            compiled = started.data["dispatcher"]
            if is_jitted(compiled) and compiled.stats.cache_path:
                with suppress(KeyError):
                    _awaiting_compile.pop().console.print(COMPILING, soft_wrap=True)

        def on_end(self, ended: Any) -> None:
            """Numba requires this method."""

    event.register("numba:compile", Announcer())
