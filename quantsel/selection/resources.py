"""How many threads to use, and whether the job fits in memory."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from quantsel.errors import ResourceError
from quantsel.selection.engines.base import MAX_TRAINING_ROWS
from quantsel.selection.settings import Settings

GIB = 2**30
XGBOOST_GPU_THREADS = 4  # each holds a forest's matrices on the card
CELLS_PER_THREAD = 200_000  # with less to do, threads mostly wait for the GIL


def thread_count(n_jobs: int | None) -> int:
    """By default, the cores that a container or an enclosing joblib loop leaves to this process."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = joblib.cpu_count()
    if joblib.parallel.get_active_backend()[0].nesting_level:
        # joblib tells each worker process its share through this variable; threads get one each.
        cores = min(cores, int(os.environ.get("NUMBA_NUM_THREADS", 1)))
    return max(1, cores + 1 + (n_jobs or -1))


def useful_threads(settings: Settings, engine: str, device: str, cells: int) -> int:
    """The caller's number, or as many of the cores as the job can keep busy."""
    threads = thread_count(settings.n_jobs)
    if settings.n_jobs is not None:
        return threads
    if (engine, device) == ("xgboost", "cuda"):
        return min(threads, XGBOOST_GPU_THREADS)
    if (engine, settings.method) == ("native", "holdout"):
        return min(threads, 2 + cells // CELLS_PER_THREAD)
    return threads


def threads_that_fit(threads: int, engine: str, rows: int, width: int, outputs: int) -> int:
    """Use fewer threads if memory is short, and refuse a job that does not fit on one."""
    shared = rows * (width + 100 + 80 * outputs) + width * 40_000
    each = 60 * 2**20 + rows * 40 + width * (10_000 + 4_000 * outputs)
    if engine == "native":
        each += 5 * width * min(rows, MAX_TRAINING_ROWS)
    else:
        shared += 4 * rows * width
        each += 30 * rows * width
    free = available_memory()
    if shared + each > free:
        raise ResourceError(
            f"screening {rows:,} rows by {width:,} columns needs about {(shared + each) / GIB:.1f} "
            f"GiB of memory, and {free / GIB:.1f} GiB is free; screen fewer rows or columns"
        )
    return min(threads, (free - shared) // each)


def available_memory() -> int:
    free: int = psutil.virtual_memory().available
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # psutil ignores containers
        with suppress(OSError, ValueError):
            allowed = int(Path("/sys/fs/cgroup", limit).read_text())
            free = min(free, allowed - psutil.Process().memory_info().rss)
    return free


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """One pool for the whole fit. BLAS stays on one thread inside it, and Ctrl-C does not wait."""
    # Once it has freed a block this large, glibc keeps smaller ones instead of returning them to
    # the system, which spares every forest thousands of page faults.
    np.empty(30 * 2**20, np.uint8)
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
        signs = ("out of memory", "memory allocation", "bad_alloc")
        if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs):
            way_out = "use device='cpu'" if device == "cuda" else "use engine='native'"
            raise ResourceError(
                f"the screen ran out of memory on {device!r}; {way_out}, "
                "lower n_jobs, or screen fewer columns at a time"
            ) from error
        raise


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
