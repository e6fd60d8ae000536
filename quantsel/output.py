"""Write results so that nothing is lost, half-written, or run as a spreadsheet formula."""

from __future__ import annotations

import gzip
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pathvalidate import sanitize_filename
from pyarrow import csv
from pydantic_core import to_json
from ruamel.yaml import YAML

from quantsel.errors import QuantselError, ResourceError

CONFIG = "config.yaml"
SUMMARY = "summary.json"  # arrives last, so a folder that has it is complete
_MANIFEST = "manifest.json"  # what we wrote, and so all that an overwrite may remove
_UNFINISHED = ".unfinished-"
_MANY_CELLS = 200_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_target(target: str | Path, overwrite: bool = False) -> None:
    """Refuse an output folder that cannot be written, or that holds anything worth keeping."""
    target = Path(target)
    _check_writable(target)
    if not target.exists() or all(p.name.startswith(_UNFINISHED) for p in target.iterdir()):
        return
    if not (target / _MANIFEST).is_file() or not _own_files(target):
        raise QuantselError(f"{target} is not empty and is not a quantsel folder; choose another")
    if not overwrite:
        raise QuantselError(f"{target} already holds a run; choose another or add --overwrite")


def check_file(target: str | Path, overwrite: bool = False) -> None:
    """Refuse an output file that cannot be written, or that exists and was not to be replaced."""
    target = Path(target)
    _check_writable(target.parent)
    if target.is_dir():
        raise QuantselError(f"{target} is a folder; name a file")
    if target.exists() and not overwrite:
        raise QuantselError(f"{target} already exists; choose another name or add --overwrite")


@contextmanager
def new_folder(target: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden folder to fill. Its contents move to `target` only if the block succeeds."""
    target = Path(target)
    check_target(target, overwrite)
    with _staging(target if target.exists() else target.parent, target) as staging:
        yield staging
        names = sorted(_files(staging), key=lambda name: (name == SUMMARY, name))
        write_json({"quantsel_files": names}, staging / _MANIFEST)
        _flush(staging)
        check_target(target, overwrite)  # another run may have taken it meanwhile
        if not target.exists():
            staging.rename(target)
            return
        # The folder itself stays: it may be a mount point, or hold the user's own files.
        for name in reversed(_own_files(target)):
            (target / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it is not empty
                    (target / parent).rmdir()
        for name in (_MANIFEST, *names):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(target / name)


@contextmanager
def new_file(target: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write. It becomes `target` only if the block succeeds."""
    target = Path(target)
    check_file(target, overwrite)
    with _staging(target.parent, target) as staging:
        yield staging / target.name
        _flush(staging)
        (staging / target.name).replace(target)


def folder_names(symbols: Iterable[str]) -> list[str]:
    """A distinct name for each symbol that any file system takes, even one that ignores case.

    Examples
    --------
    >>> folder_names(["BTC/USD", "CON.DE", "a", "A"])
    ['BTC_USD', 'CON_.DE', 'a', 'A_']
    """
    names: dict[str, str] = {}
    for symbol in symbols:
        plain = re.sub(r"[^\w.^-]|^[.-]|\.$", "_", symbol[:60]) or "_"
        name = sanitize_filename(plain, platform="universal")  # Windows reserves CON, AUX, NUL...
        while name.casefold() in names:
            name += "_"
        names[name.casefold()] = name
    return list(names.values())


def write_csv(table: pd.DataFrame, path: str | Path, index: bool = True) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would evaluate."""
    table = table.reset_index(allow_duplicates=True) if index else table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(position, table.iloc[:, position].map(_as_text))
    table = table.rename(columns=_as_text)
    # Digits hardly pack tighter at gzip's higher levels, which take several times as long.
    packed = Path(path).suffix.lower() == ".gz"
    with gzip.open(path, "wb", compresslevel=1) if packed else open(path, "wb") as file:
        if table.size < _MANY_CELLS:
            table.to_csv(file, index=False)
            return
        # Arrow formats numbers many times faster, but quotes all text, which is harder to read.
        columns = [c if c.dtype.kind in "fiu" else c.astype(str) for _, c in table.items()]
        csv.write_csv(pa.table(list(map(pa.array, columns)), list(map(str, table))), file)


def plain_data(data: Any) -> Any:
    """The same data in JSON's types alone: times in ISO form, and None for NaN and infinities."""
    return json.loads(to_json(data, inf_nan_mode="null", fallback=_plain))


def json_text(data: Any) -> str:
    """`plain_data` as JSON."""
    return json.dumps(plain_data(data), indent=2)


def write_json(data: Any, path: str | Path) -> None:
    """Write `json_text` to a file."""
    Path(path).write_text(json_text(data) + "\n", encoding="utf-8")


def yaml_text(data: Any) -> str:
    """Plain data as YAML, keys in their own order."""
    yaml, text = YAML(), StringIO()
    yaml.width = 4096  # a folded path is hard to copy
    yaml.dump(data, text)
    return text.getvalue()


def write_yaml(data: Any, path: str | Path) -> None:
    """Write `yaml_text` to a file."""
    Path(path).write_text(yaml_text(data), encoding="utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return f"<{type(value).__name__} {getattr(value, '__name__', 'object')}>"


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _check_writable(folder: Path) -> None:
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        raise QuantselError(f"cannot write to {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise QuantselError(f"cannot write to {folder}: no permission for {nearest}")


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _own_files(folder: Path) -> list[str]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((folder / _MANIFEST).read_bytes())["quantsel_files"]
        present = _files(folder)
        return [name for name in listed if name in present]
    return []


@contextmanager
def _staging(parent: Path, target: Path) -> Iterator[Path]:
    staging = parent / f"{_UNFINISHED}{secrets.token_hex(4)}"
    try:
        staging.mkdir(parents=True)
        yield staging
    except OSError as error:
        raise ResourceError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _flush(folder: Path) -> None:
    """Some file systems report a full disk only now, and a power cut would leave empty files."""
    for name in _files(folder):
        with (folder / name).open("rb+") as file:
            os.fsync(file.fileno())
