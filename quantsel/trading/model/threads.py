"""Fits side by side."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from quantsel.progress import step

T = TypeVar("T")


def in_threads(fit: Callable[[Any], T], items: Sequence[Any], description: str) -> list[T]:
    """Call `fit` on each item, one to a core."""
    from joblib import cpu_count

    results = []
    # Unlike an executor, this pool does not wait for running fits after Ctrl-C.
    with (
        step(description, len(items)) as advance,
        ThreadPool(min(len(items), cpu_count())) as pool,
    ):
        for result in pool.imap(fit, items):
            results.append(result)
            advance()
    return results
