"""Finished jobs, kept on disk until their run ends."""

import os
import pickle
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle
from platformdirs import user_cache_path

KEEP_SECONDS = 14 * 24 * 3600
KEEP_BYTES = 2 * 2**30


class Store:
    """One file a job. Resuming is a convenience, so a full or read-only disk stops nothing."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("QUANTSEL_CACHE") or user_cache_path("quantsel")) / "jobs"
        self._used: set[str] = set()
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._prune()

    def load(self, key: str) -> Any:
        """The kept result; KeyError if there is none, or it is damaged."""
        self._used.add(key)
        try:
            return pickle.loads((self.folder / key).read_bytes())
        except Exception as error:
            raise KeyError(key) from error

    def save(self, key: str, result: object) -> None:
        """Keep a result. A kill in mid-write leaves no file under its key."""
        self._used.add(key)
        draft = self.folder / f"draft-{uuid4().hex}"
        with suppress(OSError, pickle.PicklingError, TypeError):
            try:
                draft.write_bytes(cloudpickle.dumps(result))
                draft.replace(self.folder / key)
            finally:
                draft.unlink(missing_ok=True)

    def release(self) -> None:
        """Drop this run's results, and only this run's."""
        for key in self._used:
            with suppress(OSError):
                (self.folder / key).unlink()

    def _prune(self) -> None:
        """Bound what abandoned runs leave behind. The oldest results go first."""
        files = [(file.stat(), file) for file in self.folder.iterdir()]
        files.sort(key=lambda entry: -entry[0].st_mtime)
        size = 0
        for stat, file in files:
            size += stat.st_size
            if size > KEEP_BYTES or time.time() - stat.st_mtime > KEEP_SECONDS:
                file.unlink(missing_ok=True)
