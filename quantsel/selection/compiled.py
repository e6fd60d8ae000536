"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL so that threads scale."""
    # No fast-math: with it, the run that compiles rounds differently from runs that load the cache.
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
