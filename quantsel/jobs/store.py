"""Finished jobs, kept on disk until their run ends."""

import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle
from platformdirs import user_cache_path

from quantsel.jobs.reads import Stamps, unchanged

KEEP_SECONDS = 14 * 24 * 3600
KEEP_BYTES = 2 * 2**30

_store: ContextVar["Store | None"] = ContextVar("store", default=None)


@contextmanager
def kept_results() -> Iterator["Store"]:
    """Keep the jobs that finish inside until the outermost such block has ended without error."""
    if outer := _store.get():
        yield outer
        return
    token = _store.set(store := Store())
    try:
        yield store
    finally:
        _store.reset(token)
    store.release()


class Store:
    """One file a job. Resuming is a convenience, so a full or read-only disk stops nothing."""

    def __init__(self) -> None:
        self._used: set[str] = set()

    @cached_property
    def folder(self) -> Path:
        """Where results are kept. It is made, and pruned, when first needed."""
        folder = Path(os.environ.get("QUANTSEL_CACHE") or user_cache_path("quantsel")) / "jobs"
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _prune(folder)
        return folder

    def load(self, key: str) -> Any:
        """A kept result; KeyError if there is none, it is damaged, or a file it read changed."""
        self._used.add(key)
        try:
            result, stamps = pickle.loads((self.folder / key).read_bytes())
        except Exception as error:
            raise KeyError(key) from error
        if not unchanged(stamps):
            raise KeyError(key)
        return result

    def save(self, key: str, result: object, stamps: Stamps) -> None:
        """Keep a result. A kill in mid-write leaves no file under its key."""
        self._used.add(key)
        draft = self.folder / f"draft-{uuid4().hex}"
        with suppress(OSError, pickle.PicklingError, TypeError):
            try:
                draft.write_bytes(cloudpickle.dumps((result, stamps)))
                draft.replace(self.folder / key)
            finally:
                draft.unlink(missing_ok=True)

    def release(self) -> None:
        """Drop this run's results, and only this run's."""
        for key in self._used:
            with suppress(OSError):
                (self.folder / key).unlink()


def _prune(folder: Path) -> None:
    """Bound what abandoned runs leave behind. The oldest results go first."""
    files = [(file.stat(), file) for file in folder.iterdir()]
    files.sort(key=lambda entry: -entry[0].st_mtime)
    size = 0
    for stat, file in files:
        size += stat.st_size
        if size > KEEP_BYTES or time.time() - stat.st_mtime > KEEP_SECONDS:
            file.unlink(missing_ok=True)
