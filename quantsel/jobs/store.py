"""Finished jobs, one file each, kept until their run ends.

Resuming is a convenience, so a full or read-only disk stops nothing.
"""

import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import cloudpickle

from quantsel.caches import cache_folder

KEEP_SECONDS = 14 * 24 * 3600
KEEP_BYTES = 2 * 2**30

_in_use: ContextVar[set[Path] | None] = ContextVar("in_use", default=None)


@contextmanager
def kept_results() -> Iterator[set[Path]]:
    """Keep the jobs that finish inside until the outermost such block has ended without error."""
    if (outer := _in_use.get()) is not None:
        yield outer
        return
    files: set[Path] = set()
    token = _in_use.set(files)
    try:
        yield files
    finally:
        _in_use.reset(token)
    for file in files:
        with suppress(OSError):
            file.unlink()


def open_store() -> Path:
    """The folder of results, less what abandoned runs left there. The oldest go first."""
    folder = cache_folder() / "jobs"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        size = 0
        for file in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
            size += file.stat().st_size
            if size > KEEP_BYTES or time.time() - file.stat().st_mtime > KEEP_SECONDS:
                file.unlink()
    return folder


def load_results(files: dict[str, Path]) -> dict[str, Any]:
    """The results that were kept whole. One that a kill cut short cannot be unpickled."""
    results = {}
    for name, file in files.items():
        with suppress(Exception):
            results[name] = pickle.loads(file.read_bytes())
    return results


def save_result(file: Path, result: object) -> None:
    with suppress(OSError, pickle.PicklingError, TypeError):
        file.write_bytes(cloudpickle.dumps(result))
