"""Run array work on several cores. NumPy and the kernels release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

_MOST_THREADS = 8  # The short steps between array calls hold the GIL, so more would only wait.


def in_quiet_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`function` of each item, with no warnings of NaN or overflow."""
    quiet = np.errstate(all="ignore")(function)
    if len(items) < 2:
        return [quiet(item) for item in items]
    from joblib import cpu_count

    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS)) as pool:
        return list(pool.map(quiet, items))
