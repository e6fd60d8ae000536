"""Load user code from "file.py", "file.py:name", "module:name" or an entry point's name."""

import ast
import hashlib
import inspect
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from quantsel.errors import PluginError, QuantselError, unknown

PluginKind = Literal["feature", "label", "strategy"]
_GROUPS = {
    "feature": "quantsel.features",
    "label": "quantsel.labels",
    "strategy": "quantsel.strategies",
}
_LIBRARIES = (str(Path(__file__).parent), *map(sysconfig.get_path, ("stdlib", "purelib")), "<")
_loading = threading.RLock()


def load_plugins(
    spec: str | Path,
    kind: PluginKind,
    marked: Callable[[Any], bool] | None = None,
    *,
    builtins: Iterable[str] = (),
) -> list[Any]:
    """The object that `spec` names, or all of a file's that are `marked` (else its functions)."""
    place, name = _locate(str(spec), kind, builtins)
    module = _load(place, kind)
    if name:
        try:
            return [attrgetter(name)(module)]
        except AttributeError:
            raise PluginError(f"{place}: {unknown(kind, name, _public(module))}") from None
    found = [
        value
        for value in _public(module).values()
        if (marked(value) if marked else _is_function_of(module, value))
    ]
    if not found:
        raise PluginError(f"{place} defines no {kind}; mark one, or name it as '{place}:name'")
    return list({id(value): value for value in found}.values())


def load_plugin(
    spec: str | Path,
    kind: PluginKind,
    marked: Callable[[Any], bool] | None = None,
    *,
    builtins: Iterable[str] = (),
) -> Any:
    """Like `load_plugins`, where there must be exactly one."""
    first, *others = load_plugins(spec, kind, marked, builtins=builtins)
    if others:
        raise PluginError(f"{spec} defines more than one {kind}; pick one as '{spec}:name'")
    return first


def plugin_file(spec: str | Path) -> Path | None:
    """The file that `spec` points into, or None if it is some other name."""
    place, _ = _split(str(spec))
    return Path(place).expanduser() if place.endswith(".py") else None


def resolve_spec(spec: str, folder: str | Path) -> str:
    """Anchor a file spec at `folder`; leave any other name as it is."""
    if (file := plugin_file(spec)) is None:
        return spec
    _, name = _split(spec)
    return f"{(Path(folder) / file).resolve()}{':' if name else ''}{name}"


@contextmanager
def blame(what: str) -> Iterator[None]:
    """Turn whatever user code raises into one line that points at the user's own file."""
    try:
        yield
    except QuantselError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            f" ({Path(frame.filename).name}, line {frame.lineno})"
            for frame in frames
            if not frame.filename.startswith(_LIBRARIES) and not frame.filename.endswith(".pyx")
        ]
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise PluginError(f"{what} raised {cause}{own[-1] if own else ''}") from error


def _split(spec: str) -> tuple[str, str]:
    place, colon, name = spec.rpartition(":")
    # A Windows drive's colon is followed by a path, not by a name.
    return (place, name) if colon and not spec.endswith(".py") else (spec, "")


def _locate(spec: str, kind: PluginKind, builtins: Iterable[str]) -> tuple[str, str]:
    if ":" in spec or plugin_file(spec):
        return _split(spec)
    points = entry_points(group=_GROUPS[kind])
    if spec not in points.names:
        choices = [*builtins, *sorted(points.names), "a file such as my_code.py:name"]
        raise PluginError(unknown(kind, spec, choices))
    return points[spec].module, points[spec].attr or ""


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def _is_function_of(module: ModuleType, value: Any) -> bool:
    return inspect.isfunction(value) and value.__module__ == module.__name__


def plugin_sources(spec: str | Path, kind: PluginKind) -> list[Path]:
    """A plugin's file, and those that it imports from beside it. Any other name has none."""
    if (file := plugin_file(spec)) is None:
        return []
    if not file.is_file():
        raise PluginError(f"{kind} file {file} does not exist")
    files = [file.resolve()]
    folder = files[0].parent
    for source in files:  # Grows as imports are found.
        with blame(f"{kind} file {source}"):
            nodes = list(ast.walk(ast.parse(source.read_bytes(), source.name)))
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        for top in sorted({name.partition(".")[0] for name in names} - {"", "quantsel"}):
            beside = [*folder.glob(f"{top}.py"), *sorted((folder / top).rglob("*.py"))]
            files += [path for path in beside if path not in files]
    return files


def _load(place: str, kind: PluginKind) -> ModuleType:
    if (file := plugin_file(place)) is None:
        with blame(f"{kind} module {place!r}"):
            return import_module(place)
    sources = plugin_sources(file, kind)
    # Naming the module after its content reloads an edited file and no other.
    key = hashlib.sha256(b"\0".join([bytes(sources[0]), *map(Path.read_bytes, sources)]))
    name = f"quantsel_plugin_{key.hexdigest()[:16]}"
    with _loading, blame(f"{kind} file {file}"):
        return sys.modules.get(name) or _execute(name, sources)


def _execute(name: str, sources: list[Path]) -> ModuleType:
    import cloudpickle

    file, folder = sources[0], str(sources[0].parent)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    known, skip_bytecode = set(sys.modules), sys.dont_write_bytecode
    # Bytecode is dated to the second, which would hide a quick edit of a neighbouring module.
    sys.dont_write_bytecode = True
    sys.path.append(folder)
    invalidate_caches()
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = skip_bytecode
        for imported in set(sys.modules) - known:
            if vars(sys.modules[imported]).get("__file__") in [str(path) for path in sources]:
                del sys.modules[imported]
    cloudpickle.register_pickle_by_value(module)  # Workers cannot import it by this name.
    return module
