"""Turn a stage's signature and docstring into a config section, so a default is written once."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

from docstring_parser import DocstringStyle, parse
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from quantsel.errors import unknown

S = TypeVar("S", bound="Section")


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,  # Python callers may pass functions and tables
        use_attribute_docstrings=True,
        defer_build=True,
    )

    if TYPE_CHECKING:  # most fields are added by `derived_from`

        def __getattr__(self, name: str) -> Any: ...

    def options(self, *without: str) -> dict[str, Any]:
        """The settings as keyword arguments for the stage."""
        return {key: value for key, value in self if key not in without}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            refuse_unknown(given, cls.model_fields)
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError(f"should be a number, not {str(given).lower()}")
        return value


def refuse_unknown(given: Mapping[str, Any], known: Collection[str], what: str = "key") -> None:
    """Name the first key that is not known, and the nearest that is."""
    for key in given:
        if key not in known:
            raise ValueError(unknown(what, key, known))


def derived_from(*stages: Any, skip: Collection[str] = ()) -> Callable[[type[S]], type[S]]:
    """Give a section a field for each option of the stages. The first mention of a name wins."""

    def derive(section: type[S]) -> type[S]:
        definitions: dict[str, Any] = {}
        for stage in stages:
            plain_class = inspect.isclass(stage) and not is_dataclass(stage)
            hints = get_type_hints(
                stage.__init__ if plain_class else inspect.unwrap(stage), include_extras=True
            )
            texts = parameter_texts(stage)
            for name, default in defaults(stage).items():
                if name not in skip and name not in section.model_fields:
                    field = Field(default, description=texts.get(name))
                    definitions.setdefault(name, (hints[name], field))
        return create_model(
            section.__name__,
            __base__=section,
            __module__=section.__module__,
            __doc__=section.__doc__,
            **definitions,
        )

    return derive


def defaults(stage: Any) -> dict[str, Any]:
    """The parameters that have a default. The others are the stage's data."""
    if is_dataclass(stage):
        return {
            f.name: f.default if f.default_factory is MISSING else f.default_factory()
            for f in fields(stage)
            if f.init
        }
    parameters = inspect.signature(stage).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def parameter_texts(stage: Any) -> dict[str, str]:
    """What the docstring says of each parameter."""
    documented = parse(inspect.getdoc(stage) or "", DocstringStyle.NUMPYDOC).params
    return {
        name.strip(): " ".join((parameter.description or "").split())
        for parameter in documented
        for name in parameter.arg_name.split(",")
    }
