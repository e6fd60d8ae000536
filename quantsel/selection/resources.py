"""The threads of a fit, and what to say when memory runs out."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController

from quantsel.errors import ResourceError

XGBOOST_GPU_THREADS = 4  # each holds a forest's matrices on the card

_libraries = cache(ThreadpoolController)  # finding them takes longer than a small fit


def thread_count(n_jobs: int | None, engine: str, device: str) -> int:
    """The caller's number, read as scikit-learn reads it, or else every core."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    if (engine, device) == ("xgboost", "cuda"):
        return min(joblib.cpu_count(), XGBOOST_GPU_THREADS)
    return joblib.cpu_count()


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """One pool for the whole fit. BLAS stays on one thread inside it, and Ctrl-C does not wait."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="quantsel")
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def explained_memory_errors(device: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ValueError) as error:  # XGBoost's own error is a ValueError
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            way_out = "use device='cpu'" if device == "cuda" else "use engine='native'"
            raise ResourceError(
                f"the screen ran out of memory on {device!r}; {way_out}, "
                "lower n_jobs, or screen fewer columns at a time"
            ) from error
        raise
