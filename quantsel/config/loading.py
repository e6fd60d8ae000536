"""Read a config from YAML or a dict, apply overrides, and word what is wrong in one line."""

import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from quantsel.config.derive import S, Section
from quantsel.config.sections import Config
from quantsel.errors import ConfigError
from quantsel.yaml_files import parse_yaml, read_yaml

_PYTHON_ONLY = ("is_instance_of", "callable_type", "path_type", "sequence_str")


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
    """
    folder, place = Path(), ""
    if isinstance(source, str | Path):
        file = Path(source).expanduser()
        settings, folder, place = read_yaml(file), file.parent, f"{file}: "
    elif isinstance(source, Mapping | Config):
        settings = dict(source)
    else:
        raise ConfigError(f"a config is a YAML file or a dict, not {type(source).__name__}")
    config = checked(Config, settings, overrides, place)
    typed = [_parse_override(override)[0] for override in overrides]

    def base(*keys: str) -> Path:
        overridden = any(all(a == b for a, b in zip(keys, path, strict=False)) for path in typed)
        return Path() if overridden else folder

    return config.anchored(base)


def checked(
    section: type[S], settings: dict[str, Any], overrides: Sequence[str] = (), place: str = ""
) -> S:
    """Apply key=value overrides to `settings`, and validate them as `section`."""
    for override in overrides:
        settings = _with_setting(settings, *_parse_override(override))
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(place + _explain(error, settings)) from None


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
        settings = settings.options() if isinstance(settings, Section) else {}
    return {**settings, keys[0]: _with_setting(settings.get(keys[0]), keys[1:], value)}


def _explain(failure: ValidationError, settings: dict[str, Any]) -> str:
    """The first fault. A union reports one for each member, of which the deepest says most."""
    faults = [(_keys_to(fault, settings), fault) for fault in failure.errors()]
    first = faults[0][0]
    keys = max((keys for keys, _ in faults if keys[: len(first)] == first), key=len)
    here = [fault for at, fault in faults if at == keys]
    place = f"{'.'.join(map(str, keys))}: " if keys else ""
    for fault in here:
        if fault["type"] == "value_error":
            return f"{place}{fault['ctx']['error']}"
        if fault["type"] == "missing":
            return f"{place}this key is required"
    wanted = dict.fromkeys(
        "a set of 'key: value' settings"
        if fault["type"] in ("model_type", "dict_type", "dataclass_type")
        else fault["msg"].removeprefix("Input should be ").partition(", unable")[0]
        for fault in here
        if fault["type"] not in _PYTHON_ONLY
    )
    return (
        f"{place}should be {' or '.join(wanted) or 'a list'}, not {reprlib.repr(here[0]['input'])}"
    )


def _keys_to(fault: ErrorDetails, settings: Any) -> tuple[Any, ...]:
    """Where a fault lies in the user's terms, without the names of union members."""
    keys = []
    key: Any
    for key in fault["loc"]:
        if isinstance(settings, Mapping | list) and key in (
            settings if isinstance(settings, Mapping) else range(len(settings))
        ):
            keys.append(key)
            settings = settings[key]
    return (*keys, fault["loc"][-1]) if fault["type"] == "missing" else tuple(keys)
