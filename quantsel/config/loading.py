"""Read a config from YAML or a dict, and apply overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from quantsel.config.root import Config
from quantsel.errors import ConfigError
from quantsel.folder_format import read_settings
from quantsel.options import Options, explain
from quantsel.yaml_files import parse_yaml

S = TypeVar("S", bound=Options)


def load_config(
    source: str | Path | Mapping[str, Any] | Config, overrides: Sequence[str] = ()
) -> Config:
    """Check a config and make its paths absolute.

    Parameters
    ----------
    source
        A YAML file, whose paths are relative to it, or a dict, whose paths are relative to the
        working folder.
    overrides
        Settings such as "label.horizon=10", each value in YAML. A path among them is relative to
        the working folder.

    Returns
    -------
    Config
        Every section, with defaults for whatever was left out.

    Examples
    --------
    >>> load_config({"data": {"sample": "nasdaq"}}, ["label.horizon=10"]).label.horizon
    10
    """
    folder, place = Path(), ""
    if isinstance(source, str | Path):
        file = Path(source).expanduser()
        settings, folder, place = read_settings(file), file.parent, f"{file}: "
    elif isinstance(source, Mapping | Config):
        settings = dict(source)
    else:
        raise ConfigError(f"a config is a YAML file or a dict, not {type(source).__name__}")
    config = load_options(Config, settings, overrides, place)
    typed = [_parse_override(override)[0] for override in overrides]

    def base(*keys: str) -> Path:
        overridden = any(all(a == b for a, b in zip(keys, path, strict=False)) for path in typed)
        return Path() if overridden else folder

    return config.anchored(base)


def load_options(
    section: type[S], settings: dict[str, Any], overrides: Sequence[str] = (), place: str = ""
) -> S:
    """Apply key=value overrides to `settings`, and validate them as `section`."""
    for override in overrides:
        settings = _with_setting(settings, *_parse_override(override))
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(f"{place}{explain(error, settings)}") from None


def _parse_override(override: str) -> tuple[list[str], Any]:
    key, equals, text = override.partition("=")
    keys = key.strip().split(".")
    if not equals or not all(keys):
        raise ConfigError(f"--set takes key=value, such as label.horizon=10, not {override!r}")
    if keys[:2] == ["optimize", "grid"] and len(keys) > 2:  # "model.max_depth" is one grid key
        keys = [*keys[:2], ".".join(keys[2:])]
    return keys, parse_yaml(text, f"--set {key}")


def _with_setting(settings: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if not isinstance(settings, Mapping):
        settings = dict(settings) if isinstance(settings, Options) else {}
    return {**settings, keys[0]: _with_setting(settings.get(keys[0]), keys[1:], value)}
