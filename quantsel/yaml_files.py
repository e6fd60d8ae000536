"""Read YAML settings, with one line for whatever is wrong with the file."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from quantsel.errors import ConfigError

MAX_BYTES = 1 << 20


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
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ConfigError(f"{place}{line}: invalid YAML: {problem[:200]}") from None
