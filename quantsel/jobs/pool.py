"""The executor: decides which jobs still need running, and where."""

import pickle
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import psutil
from joblib import cpu_count

from quantsel.errors import ConfigError, PluginError, QuantselError
from quantsel.jobs import backends
from quantsel.jobs.backends import Call, Done
from quantsel.jobs.identity import digest, platform
from quantsel.jobs.store import kept_results, load_results, open_store, save_result
from quantsel.progress import step

T = TypeVar("T")

# A process spends some seconds on imports, which only this many jobs repay: symbols take about a
# second each, and windows or model settings a tenth or two.
MANY_SYMBOLS, MANY_FITS = 32, 100


@contextmanager
def executor(
    *,
    workers: int | None = None,
    address: str | None = None,
    resume: bool | Literal["always"] = True,
    user_code: bool = True,
) -> Iterator["Executor"]:
    """Run independent jobs (symbols, windows, model settings), with the same results anywhere.

    The options are those of a config's `jobs` section. `user_code` says whether the jobs may run
    a user's code: that can read anything, so its results are reused only with resume="always".
    """
    if workers is not None and address is not None:
        raise ConfigError("give jobs.workers or jobs.address, not both")
    with ExitStack() as stack:
        yield Executor(workers, address, resume == "always" or (resume and not user_code), stack)


class Executor:
    """Calls `function(item, *shared)` for each named item. Open one with `executor`.

    A job's arguments are its identity, so it must take all its input through them.
    """

    def __init__(
        self, workers: int | None, address: str | None, resume: bool, stack: ExitStack
    ) -> None:
        self._workers, self._address, self._resume, self._stack = workers, address, resume, stack
        self._kept = stack.enter_context(kept_results())

    def map(
        self,
        function: Callable[..., T],
        items: Mapping[str, Any],
        *shared: Any,
        description: str = "Jobs",
    ) -> dict[str, T]:
        """Each job's result, in the order given. The first failure is raised."""
        results = {}
        with closing(self._outcomes((function, shared), items, description, MANY_FITS)) as outcomes:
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
        """For whole symbols: the results of those that finished, and why each other one failed."""
        outcomes = self._outcomes((function, shared), items, description, MANY_SYMBOLS)
        by_name = {name: (result, error) for name, result, error in outcomes}
        results, failures = {}, {}
        for name in items:
            result, error = by_name[name]
            if error is None:
                results[name] = result
            else:
                kind = "" if isinstance(error, QuantselError) else f"{type(error).__name__}: "
                failures[name] = kind + " ".join(str(error).split())
        return results, failures

    def _outcomes(
        self, task: Call, items: Mapping[str, Any], description: str, many: int
    ) -> Generator[Done]:
        if len(items) < 2 or backends.inside_job.get():
            yield from (backends.run_here(task, name, item) for name, item in items.items())
            return
        files = _result_files(task, items) if self._resume else {}
        self._kept.update(files.values())
        done = load_results(files)
        yield from ((name, result, None) for name, result in done.items())
        pending = {name: item for name, item in items.items() if name not in done}
        with (
            step(description, len(pending)) as advance,
            closing(self._run(task, pending, many)) as outcomes,
        ):
            for name, result, error in outcomes:
                if error is None and files:
                    save_result(files[name], result)
                advance()
                yield name, result, error

    def _run(self, task: Call, pending: dict[str, Any], many: int) -> Generator[Done]:
        if pending and self._address is not None:
            yield from backends.run_on_cluster(task, pending, self._client)
            return
        workers = min(self._workers or 1, len(pending))
        if self._workers is None and len(pending) >= many:
            # The first job compiles the kernels for all, and shows how much memory one takes.
            first = next(iter(pending))
            yield backends.run_here(task, first, pending.pop(first))
            room = psutil.virtual_memory().available // (2 * psutil.Process().memory_info().rss)
            with suppress(PluginError):  # a plugin that cannot be sent keeps the jobs here
                backends.parcel_of(task)
                workers = min(cpu_count(), len(pending), room)
        if workers > 1:
            yield from backends.run_in_processes(task, pending, workers)
        else:
            yield from (backends.run_here(task, name, item) for name, item in pending.items())

    @cached_property
    def _client(self) -> Any:
        with step("Waiting for the Dask cluster"):
            client = backends.connect(str(self._address))
        self._stack.callback(client.close)
        return client


def _result_files(task: Call, items: Mapping[str, Any]) -> dict[str, Path]:
    try:
        folder, common = open_store(), digest((platform(), task))
        return {name: folder / digest((common, item)) for name, item in items.items()}
    except (pickle.PicklingError, TypeError):
        return {}  # a plugin holds a connection, say: it still runs, but has no identity
