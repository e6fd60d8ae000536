"""How a job is packed for a worker, and recognised when a killed run is started again."""

import hashlib
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from threading import Lock
from types import ModuleType, SimpleNamespace

import cloudpickle
import pandas as pd

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_NUMERICAL = "lightgbm numba numpy optuna pandas scikit_learn scipy ta_lib vectorbt xgboost"
_registry_lock = Lock()  # cloudpickle has one registry for all threads


def libraries() -> dict[str, str]:
    """Installed versions, read from folder names: opening each one's metadata is far slower."""
    folders = [info for entry in reversed(sys.path) for info in Path(entry).glob("*-*.dist-info")]
    return dict(info.stem.lower().split("-", 1) for info in folders)


@cache
def platform() -> dict[str, str]:
    """What two processes must share to give the same numbers. Our source stands for our version."""
    source = b"".join(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))
    installed = libraries()
    return {
        "Python": sysconfig.get_python_version(),
        "quantsel": hashlib.sha256(source).hexdigest()[:12],
        **{name: installed[name] for name in _NUMERICAL.split() if name in installed},
    }


def pack(value: object) -> bytes:
    """Pickle a value with the user's code inside it, so that a worker needs none of the files."""
    with _registry_lock:
        settled = {"__main__", "quantsel", *libraries()}
        modules = [
            module
            for name, module in sys.modules.copy().items()
            if _is_users(module, name)
            and name.partition(".")[0].lower() not in settled
            and name not in cloudpickle.list_registry_pickle_by_value()
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(value)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def digest(value: object) -> str:
    """Hash a value, with the code of any plugin file in it, alike in every process."""
    hasher = hashlib.sha256()
    _StablePickler(SimpleNamespace(write=hasher.update)).dump(value)
    return hasher.hexdigest()


class _StablePickler(cloudpickle.Pickler):
    """Leaves out what varies between equal values: set order, sharing and memory layout."""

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
        return None


def _is_users(module: object, name: str) -> bool:
    about = vars(module) if type(module) is ModuleType else {}
    file = about.get("__file__") or ""
    return (
        about.get("__name__") == name and file.endswith(".py") and not file.startswith(_INSTALLED)
    )
