"""The base of every group of options, so that Python callers and configs get the same checks."""

import reprlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from quantsel.errors import ConfigError, unknown

_PYTHON_ONLY = ("is_instance_of", "callable_type", "path_type", "sequence_str")
_adapter = lru_cache(maxsize=256)(TypeAdapter)


class BadValueError(ConfigError):
    """A fault whose message starts with its key, to which each group around it adds its own."""


class Options(BaseModel):
    """Checked, frozen options. A field's help is the docstring under it.

    An unknown key or a bad value raises a ConfigError of one line.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,  # Python callers may pass functions and tables
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, /, *values: Any, **named: Any) -> None:
        names = list(type(self).model_fields)[: len(values)]
        given = dict(**dict(zip(names, values, strict=True)), **named)
        try:
            super().__init__(**given)
        except ValidationError as failure:
            raise explain(failure, given) from None

    def options(self, *without: str) -> dict[str, Any]:
        """The values as keyword arguments, less those named."""
        return {key: value for key, value in self if key not in without}

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return type(self)(**dict(self) | changes)

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return validate(given)

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError(f"should be a number, not {str(given).lower()}")
        return value


def checked(value: Any, annotation: Any, name: str) -> Any:
    """Return `value` as the annotated type, or say what is wrong with the option `name`."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as failure:
        raise ConfigError(f"{name}: {explain(failure, None)}") from None


def explain(failure: ValidationError, given: Any) -> ConfigError:
    """Word the first fault. A union reports one for each member, and the deepest says most."""
    faults = [(_keys_to(fault, given), fault) for fault in failure.errors()]
    first = faults[0][0]
    keys = max((keys for keys, _ in faults if keys[: len(first)] == first), key=len)
    reason = _reason([fault for at, fault in faults if at == keys])
    inner_key = isinstance(reason, BadValueError)
    if not keys:
        return reason if inner_key else ConfigError(str(reason))
    return BadValueError(f"{'.'.join(map(str, keys))}{'.' if inner_key else ': '}{reason}")


def _reason(faults: list[Any]) -> Any:
    for fault in faults:
        if fault["type"] == "value_error":
            return fault["ctx"]["error"]
        if fault["type"] == "missing":
            return "this key is required"
    # A number that is out of range was not meant for the union's other types.
    faults = [fault for fault in faults if "_than" in fault["type"]] or faults
    wanted = dict.fromkeys(
        "a set of 'key: value' settings"
        if fault["type"] in ("model_type", "dict_type")
        else fault["msg"].removeprefix("Input should be ").partition(", unable")[0]
        for fault in faults
        if fault["type"] not in _PYTHON_ONLY
    )
    return f"should be {' or '.join(wanted) or 'a list'}, not {reprlib.repr(faults[0]['input'])}"


def _keys_to(fault: Any, given: Any) -> tuple[Any, ...]:
    """Where a fault lies in the user's terms, without the names of union members."""
    keys = []
    for key in fault["loc"]:
        if isinstance(given, Mapping | list) and key in (
            given if isinstance(given, Mapping) else range(len(given))
        ):
            keys.append(key)
            given = given[key]
    return (*keys, fault["loc"][-1]) if fault["type"] == "missing" else tuple(keys)
