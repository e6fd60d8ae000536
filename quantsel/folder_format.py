"""The files of a run folder, and reading them whichever release wrote them.

Every difference between format versions is settled here, so the rest of the package sees only the
current one. A folder is never changed by reading it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from quantsel.errors import DataError, QuantselError
from quantsel.output import CONFIG, SUMMARY
from quantsel.yaml_files import read_yaml

FORMAT_VERSION = 2
MODEL, SYSTEM, PRICES, WEIGHTS = "model", "system.json", "prices.parquet", "weights.csv"
SYMBOLS = "symbols"  # the folder of a universe's runs, one a symbol
_SUMMARY_KEYS = {
    "run": {"verdict", "selected", "basis", "parameters", "holdout", "benchmark", "windows"},
    "universe": {"verdict", "selected", "symbols", "failures"},
    "refit": {"verdict", "reason"},
    "screen": {"selected"},
    "diagnostics": set(),
}


@contextmanager
def reading(file: Path) -> Iterator[Path]:
    """Blame `file` for whatever goes wrong while it is read."""
    try:
        yield file
    except QuantselError:
        raise
    except (OSError, ValueError, LookupError, TypeError, ImportError, BadZipFile) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{file} is damaged: {cause.partition(chr(10))[0][:200]}") from error


def read_summary(folder: str | Path, *kinds: str) -> dict[str, Any]:
    """The summary of a finished folder of one of these kinds: by default, of any."""
    if not (file := Path(folder) / SUMMARY).is_file():
        fault = f"it has no {SUMMARY}" if Path(folder).is_dir() else "there is no such folder"
        raise DataError(f"{folder} is not a finished run: {fault}")
    with reading(file):
        summary = json.loads(file.read_bytes())
        if (version := summary["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                f"{folder} has format version {version}, but this quantsel reads up to "
                f"{FORMAT_VERSION}; upgrade it"
            )
        kind = summary.setdefault("kind", "run")
        if kinds and kind not in kinds:
            raise DataError(f"{folder} holds a {kind}, not a {' or a '.join(kinds)}")
        for key in sorted(_SUMMARY_KEYS[kind] - summary.keys()):
            raise KeyError(key)
    return summary


def read_system(folder: Path) -> dict[str, Any]:
    """What a fitted System chose, beside its model."""
    if (folder / SYSTEM).exists() or read_summary(folder, "run")["format_version"] > 1:
        with reading(folder / SYSTEM) as file:
            return json.loads(file.read_bytes())
    with reading(folder / SUMMARY):  # Version 1 kept these among the summary's windows.
        window = read_summary(folder)["windows"][-1]
        return window | {"start": window["test_start"], "features": window["selected"]}


def read_settings(file: Path) -> dict[str, Any]:
    """A config file's settings. If it is an older run folder's, they are put in today's terms."""
    settings = read_yaml(file)
    has_summary = (file.parent / SUMMARY).is_file()
    if file.name != CONFIG or not (has_summary or (file.parent / SYSTEM).is_file()):
        return settings
    with reading(file):
        # Cut short, it would still be YAML, and its costs and stops would become the defaults.
        if settings.get("seed") is None:
            raise ValueError("it ends before its last setting, the seed")
        if has_summary and read_summary(file.parent)["format_version"] == 1:
            _from_version_1(settings)
    return settings


def _from_version_1(settings: dict[str, Any]) -> None:
    """Spell out what version 1 did by default and later ones do not."""
    if (data := settings.get("data")) and not (data.get("path") or data.get("sample")):
        data["mixed_currencies"] = True
    settings.setdefault("model", {})["shrink"] = False  # its thresholds are on that scale
    features = settings.setdefault("features", {})
    if not features.get("preset"):
        features["preset"] = "none" if features.get("names") else "default"
    settings.setdefault("backtest", {}).setdefault("borrow_fee", 0.0)
