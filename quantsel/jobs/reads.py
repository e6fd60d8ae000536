"""The files that the user's code opens during jobs: input that no argument shows."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from quantsel.jobs.identity import NOT_THE_USERS, is_users

Stamps = dict[str, tuple[int, int] | None]

_NOT_INPUT = (*NOT_THE_USERS, "/proc/", "/sys/", "/dev/")
# One record for the whole process, since a plugin may read a file once and use it in later jobs.
_opened: Stamps = {}


def watched(item: Any, function: Callable[..., Any], *shared: Any) -> tuple[Any, Stamps]:
    """A job's result, with the time and size of each file on which it may rest."""
    _start_watching()
    return function(item, *shared), _opened.copy()


def unchanged(stamps: Stamps) -> bool:
    """Whether the files are still as they were."""
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


@cache
def _start_watching() -> None:
    sys.addaudithook(_note_opening)


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_CREAT:
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if not path.startswith(_NOT_INPUT) and _users_code_in_a_job():
        if path.endswith(f".{sys.implementation.cache_tag}.pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        _opened[path] = _stamp(path)


def _users_code_in_a_job() -> bool:
    frame, users = sys._getframe(), False
    while frame.f_back and frame.f_code is not watched.__code__:
        frame = frame.f_back
        file = frame.f_code.co_filename
        users |= is_users(file) or file == "<dynamic-code>"  # as cloudpickle names what it sent
    # The stack of a thread that a job started ends in threading's own function.
    return users and frame.f_code.co_name in (watched.__name__, "_bootstrap")


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
