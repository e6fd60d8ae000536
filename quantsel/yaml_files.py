"""Read YAML settings, with one line for whatever is wrong with the file."""

from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from quantsel.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_NESTING = 50


def read_yaml(file: Path) -> dict[str, Any]:
    """A config file's settings, unchecked."""
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read config {file}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{file} is over {MAX_BYTES >> 20} MiB, too large to be a config")
    settings = parse_yaml(text, str(file))
    if not isinstance(settings, dict):
        raise ConfigError(f"{file} should hold settings such as 'data: {{path: prices.csv}}'")
    return settings


def parse_yaml(text: str | bytes, place: str) -> Any:
    """YAML 1.2: 1e-4 is a number, the tickers ON and NO are text, a repeated key is an error."""
    try:
        _check_size(text, place)
        return YAML(typ="safe", pure=True).load(text)
    except ConfigError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ConfigError(f"{place}{line}: invalid YAML: {problem[:200]}") from None


def _check_size(text: str | bytes, place: str) -> None:
    """Measure the settings as if each alias were written out, before any of them is built.

    A few hundred bytes of aliases to aliases can stand for a billion values.
    """
    size = np.zeros(2, int)  # values and characters so far
    anchored: dict[str | None, Any] = {}
    unclosed = []
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, CollectionStartEvent):
            unclosed.append((event.anchor, size))
            anchored[event.anchor] = (MAX_VALUES + 1, 0)  # inside itself, it would never end
            size = np.add(size, (1, 0))
        elif isinstance(event, CollectionEndEvent):
            anchor, before = unclosed.pop()
            anchored[anchor] = size - before
        elif isinstance(event, ScalarEvent):
            anchored[event.anchor] = (1, len(event.value))
            size = size + anchored[event.anchor]
        elif isinstance(event, AliasEvent):
            size = size + anchored.get(event.anchor, 0)
        where = f"{place}, line {event.start_mark.line + 1}"
        if size[0] > MAX_VALUES or size[1] > MAX_BYTES:
            raise ConfigError(
                f"{where}: with its aliases written out, the config is over the limit of "
                f"{MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB"
            )
        if len(unclosed) > MAX_NESTING:
            raise ConfigError(f"{where}: settings are nested over the limit of {MAX_NESTING} deep")
