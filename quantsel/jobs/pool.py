"""The executor: decides which jobs still need running, and where."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import psutil
from joblib import cpu_count
from pydantic import Field

from quantsel.errors import ConfigError, QuantselError
from quantsel.jobs import backends
from quantsel.jobs.backends import Outcome, Task
from quantsel.jobs.identity import digest, environment
from quantsel.jobs.reads import watched
from quantsel.jobs.store import kept_results
from quantsel.progress import step

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

# Starting processes costs a few seconds of imports, so they must stand to save much more.
WORTH_SAVING_SECONDS = 15.0


@contextmanager
def executor(
    *,
    workers: Annotated[int, Field(ge=1)] | None = None,
    address: str | None = None,
    resume: bool = True,
) -> Iterator[Executor]:
    """Run independent jobs (symbols, windows, model settings), with the same results anywhere.

    Parameters
    ----------
    workers
        Local processes. By default jobs run in this process, and move to one process a core
        when they leave cores idle and enough work remains.
    address
        A Dask scheduler to run the jobs on, such as tcp://127.0.0.1:8786.
    resume
        Keep finished jobs until the run ends, so that a killed run carries on where it stopped.
    """
    if workers is not None and workers < 1:
        raise ConfigError(f"jobs.workers must be at least 1, not {workers}")
    if workers is not None and address is not None:
        raise ConfigError("give jobs.workers or jobs.address, not both")
    with ExitStack() as stack:
        yield Executor(workers, address, resume, stack)


class Executor:
    """Calls `function(item, *shared)` for each named item. Open one with `executor`.

    A job's arguments are its identity, so it must take all its input through them.
    """

    def __init__(
        self, workers: int | None, address: str | None, resume: bool, stack: ExitStack
    ) -> None:
        self._workers, self._address, self._resume, self._stack = workers, address, resume, stack
        self._store = stack.enter_context(kept_results())

    def map(
        self,
        function: Callable[..., T],
        items: Mapping[str, Any],
        *shared: Any,
        description: str = "Jobs",
    ) -> dict[str, T]:
        """Each job's result, in the order given. The first failure is raised."""
        results = {}
        with closing(self._outcomes((function, shared), items, description)) as outcomes:
            for name, result, error in outcomes:
                if error is not None:
                    raise error
                results[name] = result
        return {name: results[name] for name in items}

    def attempt(
        self,
        function: Callable[..., T],
        items: Mapping[str, Any],
        *shared: Any,
        description: str = "Jobs",
    ) -> tuple[dict[str, T], dict[str, str]]:
        """The results of the jobs that finished, and a one-line reason for each that failed."""
        results, failures = {}, {}
        with closing(self._outcomes((function, shared), items, description)) as outcomes:
            for name, result, error in outcomes:
                if error is None:
                    results[name] = result
                else:
                    kind = "" if isinstance(error, QuantselError) else f"{type(error).__name__}: "
                    failures[name] = kind + " ".join(str(error).split())
        return (
            {name: results[name] for name in items if name in results},
            {name: failures[name] for name in items if name in failures},
        )

    def _outcomes(
        self, task: Task, items: Mapping[str, Any], description: str
    ) -> Generator[Outcome]:
        if len(items) < 2 or backends.inside_job.get():
            yield from (backends.run_here(task, name, item) for name, item in items.items())
            return
        keys = self._keys(task, items)
        pending = dict(items)
        with step(description, total=len(items)) as advance:
            for name, key in keys.items():
                try:
                    result = self._store.load(key)
                except KeyError:
                    continue
                del pending[name]
                advance()
                yield name, result, None
            if keys:
                task = (watched, (task[0], *task[1]))
            with closing(self._run(task, pending)) as outcomes:
                for name, result, error in outcomes:
                    if error is None and keys:
                        result, stamps = result
                        self._store.save(keys[name], result, stamps)
                    advance()
                    yield name, result, error

    def _keys(self, task: Task, items: Mapping[str, Any]) -> dict[str, str]:
        if not self._resume:
            return {}
        try:
            common = digest((self._environment, task))
            return {name: digest((common, item)) for name, item in items.items()}
        except (pickle.PicklingError, TypeError, OSError):
            return {}  # a plugin holds a connection, say: it still runs, but has no identity

    def _run(self, task: Task, pending: dict[str, Any]) -> Generator[Outcome]:
        if pending and self._address is not None:
            yield from backends.run_on_cluster(task, pending, self._client)
            return
        workers = min(self._workers or 1, len(pending))
        names = list(pending)
        while workers == 1 and names:
            name = names.pop(0)
            wall, busy = time.perf_counter(), time.process_time()
            outcome = backends.run_here(task, name, pending[name])
            wall, busy = time.perf_counter() - wall, time.process_time() - busy
            yield outcome
            # The first job pays for imports and compiling, so it says little about the rest.
            if self._workers is None and len(pending) - len(names) > 1:
                workers = _processes_worth_starting(wall, busy, len(names))
                if workers > 1 and not backends.can_send(task):
                    workers, self._workers = 1, 1
        if names:
            yield from backends.run_in_processes(task, {n: pending[n] for n in names}, workers)

    @cached_property
    def _environment(self) -> str:
        return environment()

    @cached_property
    def _client(self) -> Client:
        with step("Waiting for the Dask cluster"):
            client = backends.connect(str(self._address))
        self._stack.callback(client.close)
        return client


def _processes_worth_starting(wall: float, busy: float, remaining: int) -> int:
    """How many processes to give the remaining jobs, from one job's wall and CPU seconds."""
    fit_in_memory = psutil.virtual_memory().available // (2 * psutil.Process().memory_info().rss)
    workers = max(1, min(cpu_count(), remaining, fit_in_memory))
    return workers if remaining * (wall - busy / workers) > WORTH_SAVING_SECONDS else 1
