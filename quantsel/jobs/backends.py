"""Three places to run a job: this process, local processes, and a Dask cluster.

Each yields `(name, result, error)` as jobs finish, in any order.
"""

from __future__ import annotations

import os
import pickle
import signal
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config

from quantsel.errors import ConfigError, PluginError, ResourceError
from quantsel.jobs.identity import pack, platform

if TYPE_CHECKING:
    from distributed import Client

Done = tuple[str, Any, BaseException | None]
Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a function and the arguments that jobs share

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
inside_job: ContextVar[bool] = ContextVar("inside_job", default=False)


def run_here(task: Call, name: str, item: object) -> Done:
    """Run one job in this process."""
    function, shared = task
    token = inside_job.set(True)
    try:
        return name, function(item, *shared), None
    except Exception as error:
        return name, None, error
    finally:
        inside_job.reset(token)


def run_in_processes(task: Call, items: Mapping[str, object], workers: int) -> Generator[Done]:
    """Run jobs in local processes that split the cores between them."""
    parcel, waiting = parcel_of(task), list(items.items())
    threads = max(1, cpu_count() // workers)
    # Ctrl-C reaches the workers too. They leave it to this process, where joblib then ends them.
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    with parallel_config("loky", inner_max_num_threads=threads, **deaf):
        parallel = Parallel(workers, return_as="generator_unordered", batch_size=1)
    try:
        finished = parallel(
            delayed(_run_packed)(parcel, parcel_of(job), threads) for job in waiting
        )
        for outcome in finished:
            yield pickle.loads(outcome)
    except BrokenExecutor as error:
        raise ResourceError(
            "a worker process died, most likely for lack of memory; "
            "lower jobs.workers and run again to resume"
        ) from error
    except GeneratorExit:  # joblib complains of unread results, so the jobs handed out finish
        waiting.clear()
        list(finished)
        raise


def connect(address: str) -> Client:
    """Open a client on a Dask scheduler that has at least one worker."""
    try:
        from distributed import Client
    except ImportError:
        raise ConfigError("jobs.address needs Dask: pip install distributed") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"no Dask scheduler answers at {address}: {error}") from error
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise ResourceError(
            f"the Dask scheduler has no workers; start one with `dask worker {address}`"
        ) from None
    return client


def run_on_cluster(task: Call, items: Mapping[str, object], client: Client) -> Generator[Done]:
    """Run jobs on Dask workers. The scheduler runs a lost worker's jobs again."""
    from distributed import KilledWorker, as_completed

    slots: Counter[str] = Counter()
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        slots[worker["host"]] += worker["nthreads"]
    with warnings.catch_warnings():
        # Dask suggests `scatter`, but scattered data dies with its worker and a task does not.
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(np.asarray, parcel_of(task), pure=False)
        job = partial(_run_on_worker, slots, platform())
        names = {
            client.submit(job, parcel, parcel_of((name, item)), key=f"quantsel-{uuid4().hex}"): name
            for name, item in items.items()
        }
    suspects = []
    try:
        for future in as_completed(names, loop=client.loop):
            name = names.pop(future)
            try:
                yield pickle.loads(future.result())
            except KilledWorker:
                suspects.append(name)
            except ResourceError:
                raise
            except Exception as error:
                raise ResourceError(f"the Dask cluster could not run {name}: {error!r}") from error
    finally:
        parcel.release()
        for future in names:
            future.release()
    # Dask blames every job that a dying worker held, so each gets a chance on its own.
    for name in suspects:
        if len(items) > 1:
            yield from run_on_cluster(task, {name: items[name]}, client)
        else:
            yield name, None, ResourceError(f"{name} killed every worker that tried it")


def parcel_of(value: object) -> np.ndarray:
    """Pickle into an array, which joblib shares between processes and Dask leaves unopened."""
    try:
        return np.frombuffer(pack(value), np.uint8)
    except (pickle.PicklingError, TypeError) as error:
        raise PluginError(f"a plugin holds something that no worker can be sent: {error}") from None


def _run_on_worker(
    slots: Counter[str], wanted: dict[str, str], task: np.ndarray, job: np.ndarray
) -> bytes:
    from dask.system import CPU_COUNT
    from distributed import get_worker

    worker = get_worker()
    for library, version in platform().items():
        if version != wanted.get(library, version):
            raise ResourceError(
                f"Dask worker {worker.address} has {library} {version}, not {wanted[library]}; "
                "install the same version there and restart it"
            )
    threads = max(1, CPU_COUNT // max(slots[worker.ip], worker.state.nthreads))
    return _run_packed(task, job, threads)


def _run_packed(task: np.ndarray, job: np.ndarray, threads: int) -> bytes:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(threads)  # what "all cores" means to our stages
    name, result, error = run_here(pickle.loads(task.data), *pickle.loads(job.data))
    if error is not None:
        error.add_note("".join(traceback.format_exception(error)))  # pickling drops the traceback
        try:
            pickle.loads(pack(error))
        except Exception:
            error = RuntimeError(f"{type(error).__name__}: {error}")
    return pack((name, result, error))
