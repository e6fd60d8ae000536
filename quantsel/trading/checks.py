"""Check settings against their annotations, so that Python callers get a config's checks."""

from dataclasses import fields
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from quantsel.errors import ConfigError

_adapter = lru_cache(maxsize=256)(TypeAdapter)


def checked(value: Any, annotation: Any, name: str) -> Any:
    """Return `value` as the annotated type, or say what is wrong with the setting `name`."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Input ") for e in error.errors())
        raise ConfigError(f"{name} is {value!r}, but {' or '.join(reasons)}") from None


def check_fields(settings: Any) -> None:
    """Check and convert every field of a frozen dataclass."""
    for field in fields(settings):
        value = checked(getattr(settings, field.name), field.type, field.name)
        object.__setattr__(settings, field.name, value)
