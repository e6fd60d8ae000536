"""What a job's result depends on: its arguments, the user's code, ours, and the libraries."""

from __future__ import annotations

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType, SimpleNamespace

import cloudpickle
import pandas as pd

_PACKAGE = Path(__file__).parents[1]
NOT_THE_USERS = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
# A worker must agree on these to give the same numbers.
_NUMERICAL = ("numba", "numpy", "pandas", "scikit_learn", "scipy", "ta_lib", "vectorbt", "xgboost")
_registry_lock = RLock()  # cloudpickle has one registry for all threads


def libraries() -> dict[str, str]:
    """Installed versions, read from folder names: opening each one's metadata is far slower."""
    folders = [info for entry in reversed(sys.path) for info in Path(entry).glob("*-*.dist-info")]
    return dict(info.stem.lower().split("-", 1) for info in folders)


@cache
def platform() -> dict[str, str]:
    """The versions that two processes must share, with quantsel's own source standing for ours."""
    installed = libraries()
    ours = (file for kind in ("py", "html", "css") for file in _PACKAGE.rglob(f"*.{kind}"))
    return {
        "Python": sysconfig.get_python_version(),
        "quantsel": _contents(ours)[:12],
        **{name: installed.get(name, "none") for name in _NUMERICAL},
    }


def environment() -> str:
    """Digest everything but the arguments that could change a result."""
    folders = {Path(str(module.__file__)).parent for module in _user_modules().values()}
    return digest((platform(), sorted(libraries().items()), _sources(folders)))


def digest(value: object) -> str:
    """Hash a value, with the code of any user's function in it, alike in every process."""
    hasher = hashlib.sha256()
    with _user_code_by_value():
        pickler = _StablePickler(SimpleNamespace(write=hasher.update))
        pickler.dump(value)
    # A plugin may import its neighbours only once it runs.
    hasher.update(_sources(pickler.folders).encode())
    hasher.update(repr([(name, os.environ[name]) for name in sorted(pickler.variables)]).encode())
    return hasher.hexdigest()


def pack(value: object) -> bytes:
    """Pickle a value with the user's code inside it, so that a worker needs none of the files."""
    with _user_code_by_value():
        return cloudpickle.dumps(value)


class _StablePickler(cloudpickle.Pickler):
    """Leaves out what varies between equal values: set order, sharing and memory layout."""

    def __init__(self, file: object) -> None:
        super().__init__(file)
        self.folders: set[Path] = set()
        self.variables: set[str] = set()  # of the environment, if the user's code names them

    def persistent_id(self, value: object) -> object:
        if type(value) is str:
            return value.encode(errors="surrogatepass")
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, pd.Series):
            return [value.name, value.to_frame()]
        if isinstance(value, pd.DataFrame):
            rows = hashlib.sha256(pd.util.hash_pandas_object(value).to_numpy()).digest()
            kinds = [*value.dtypes, *getattr(value.index, "dtypes", [value.index.dtype])]
            return [rows, list(value), list(map(repr, kinds)), list(value.index.names), value.attrs]
        if isinstance(value, CodeType) and is_users(value.co_filename):
            self.folders.add(Path(value.co_filename).parent)
            self.variables |= os.environ.keys() & {c for c in value.co_consts if type(c) is str}
        return None


@contextmanager
def _user_code_by_value() -> Iterator[None]:
    with _registry_lock:
        settled = {"__main__", *libraries(), *cloudpickle.list_registry_pickle_by_value()}
        modules = [
            module
            for name, module in _user_modules().items()
            if name not in settled and name.partition(".")[0].lower() not in settled
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _user_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType
        and vars(module).get("__name__") == name
        and is_users(vars(module).get("__file__") or "")
    }


def is_users(file: str) -> bool:
    """Whether a source file is the user's own, as against a library's or ours."""
    return file.endswith(".py") and not file.startswith(NOT_THE_USERS)


def _sources(folders: Iterable[Path]) -> str:
    return _contents(file for folder in folders for file in folder.glob("*.py") if file.is_file())


def _contents(files: Iterable[Path]) -> str:
    hasher = hashlib.sha256()
    for file in sorted(files):
        hasher.update(hashlib.sha256(file.read_bytes()).digest())
    return hasher.hexdigest()
