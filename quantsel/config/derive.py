"""Turn a stage's signature and docstring into a config section, so a default is written once."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_type_hints

from docstring_parser import DocstringStyle, parse
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from quantsel.errors import unknown


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,  # Python callers may pass functions and tables
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def options(self, *without: str) -> dict[str, Any]:
        """The settings as keyword arguments for the stage."""
        return {key: value for key, value in self if key not in without}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError(f"should be a number, not {str(given).lower()}")
        return value


def settings_of(*stages: Callable[..., Any], skip: Collection[str] = ()) -> Any:
    """A base class with one field for each parameter of the stages. The first mention wins."""
    definitions: dict[str, Any] = {}
    for stage in stages:
        plain_class = inspect.isclass(stage) and not is_dataclass(stage)
        typed = stage.__init__ if plain_class else inspect.unwrap(stage)  # type: ignore[misc]
        hints, texts = get_type_hints(typed, include_extras=True), _parameter_texts(stage)
        for name, default in _defaults(stage).items():
            if name not in skip:
                field = Field(default, description=texts.get(name))
                definitions.setdefault(name, (hints[name], field))
    return create_model("Settings", __base__=Section, **definitions)


def _defaults(stage: Any) -> dict[str, Any]:
    """The parameters that have a default. The others are the stage's data."""
    if is_dataclass(stage):
        return {
            f.name: f.default if f.default_factory is MISSING else f.default_factory()
            for f in fields(stage)
            if f.init
        }
    parameters = inspect.signature(stage).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _parameter_texts(stage: Any) -> dict[str, str]:
    documented = parse(inspect.getdoc(stage) or "", DocstringStyle.NUMPYDOC).params
    return {
        name.strip(): " ".join((parameter.description or "").split())
        for parameter in documented
        for name in parameter.arg_name.split(",")
    }
