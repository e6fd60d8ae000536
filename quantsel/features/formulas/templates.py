"""Expand formulas with lists of fields and windows into families, and turn them into features."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from quantsel.errors import ConfigError
from quantsel.features.feature import Feature
from quantsel.features.formulas.engine import Formula
from quantsel.features.formulas.graph import Node, node
from quantsel.features.formulas.parser import Groups, UnsupportedError, field, parse
from quantsel.panel import PRICE_COLUMNS, Panel

Formulas = Mapping[str, str | Mapping[str, Any]] | Sequence[str]
MAX_FORMULAS = 20_000
_MOST_GROUPS = 1_000
_SLOT = re.compile(r"\{(\w+)\}")


class Template(NamedTuple):
    """A formula whose `{slots}` take each value of their lists. A preset's is `optional`."""

    name: str
    text: str
    lists: Mapping[str, Sequence[Any]]
    description: str = ""
    optional: bool = False

    @property
    def stem(self) -> str:
        """What `windows` calls it."""
        return _SLOT.sub("", self.name).strip("_")

    def expand(self) -> Iterator[tuple[str, str, str]]:
        """Each member's name, formula and description."""
        name = self.name + "".join(f"_{{{k}}}" for k in self.lists if f"{{{k}}}" not in self.name)
        for values in itertools.product(*self.lists.values()):
            chosen = dict(zip(self.lists, map(str, values), strict=True))
            # In brackets, a value such as high - low stays one operand.
            whole = {k: v if re.fullmatch(r"[\w.$]+", v) else f"({v})" for k, v in chosen.items()}
            text = _fill(self.text, whole)
            yield _fill(name, chosen), text, _fill(self.description, chosen) or text


def _fill(text: str, values: dict[str, str]) -> str:
    return _SLOT.sub(lambda slot: values.get(slot[1], slot[0]), text)


def read_templates(formulas: Any) -> list[Template]:
    """The `formulas` option. A formula with no name is named by its own text."""
    if isinstance(formulas, Mapping):
        return [_template(str(name), given) for name, given in formulas.items()]
    texts = formulas if isinstance(formulas, list | tuple) else [formulas] * (formulas is not None)
    return [_template(str(text), text) for text in texts]


def _template(name: str, given: Any) -> Template:
    lists = dict(given) if isinstance(given, Mapping) else {"formula": given}
    text, description = lists.pop("formula", None), lists.pop("description", "")
    if not isinstance(text, str):
        raise ConfigError(f"formula {name!r} must be text, or settings with the text as 'formula'")
    for slot, values in lists.items():
        if f"{{{slot}}}" not in text:
            raise ConfigError(f"formula {name!r} has a list for {slot!r}, but no {{{slot}}}")
        lists[slot] = values if pd.api.types.is_list_like(values) else [values]
        if not len(lists[slot]):
            raise ConfigError(f"formula {name!r} has an empty list for {slot!r}")
    return Template(name, text, lists, str(description))


def with_windows(templates: list[Template], windows: Any) -> list[Template]:
    """Give `{w}` the `windows` option's values, and check that every slot has some.

    One list for all features leaves alone a list that the user wrote in the template.
    """
    filled = []
    for one in templates:
        grid = windows if one.optional or "w" not in one.lists else None
        grid = windows.get(one.stem) if isinstance(windows, Mapping) else grid
        if grid is not None and "{w}" in one.text:
            one = one._replace(lists={**one.lists, "w": grid})
        for slot in set(_SLOT.findall(one.text)) - set(one.lists):
            raise ConfigError(f"formula {one.name!r} has {{{slot}}}, but no list for {slot!r}")
        filled.append(one)
    if sum(math.prod(map(len, one.lists.values())) for one in filled) > MAX_FORMULAS:
        raise ConfigError(f"the formulas expand to more than {MAX_FORMULAS:,} features")
    return filled


def check_templates(templates: list[Template]) -> None:
    """Find the mistakes that need no prices to be seen."""
    for one in templates:
        for name, text, _ in () if one.optional else one.expand():
            parse(name, text, None)


def formula_features(
    templates: list[Template], panel: Panel, others: list[Feature]
) -> list[Feature]:
    """A feature for each formula. It may read the fields, the `others`, and formulas before it."""
    if not templates:
        return []
    scope: dict[str, Node | Groups] = {one.name: as_node(one) for one in others}
    fields = {
        str(name): _field(name, values, panel.shape[1]) for name, values in panel.frame.items()
    }
    scope |= fields
    features, offered = [], set()
    for one in templates:
        for name, text, words in one.expand():
            if (name, text) in offered:  # by two presets
                continue
            offered.add((name, text))
            try:
                root = parse(name, text, fields if one.optional else scope, panel.shape[1])
            except UnsupportedError:
                if one.optional:
                    continue
                raise
            scope.setdefault(name, root)
            features.append(Feature(name, words, Formula(root)))
    return features


def _field(name: Any, values: pd.Series, symbols: int) -> Node | Groups:
    if not pd.api.types.is_numeric_dtype(values):
        return Groups(field(name), is_text=True)
    if name not in (*PRICE_COLUMNS, "volume"):
        distinct = values.dropna().unique().astype(float)
        # With a value for each symbol, it is an amount, such as the shares in issue.
        few = len(distinct) <= min(symbols - 1, _MOST_GROUPS)
        if few and (distinct.round() == distinct).all():
            return Groups(field(name), is_text=False)
    return field(name)


def as_node(feature: Feature) -> Node:
    """Any feature as a part of a formula."""
    if isinstance(formula := feature.function, Formula) and not formula.needs:
        return formula.root
    return node(_laid_out, feature.function, kind="input")


def _laid_out(panel: Panel, function: Any) -> Any:
    return panel.wide(function(panel))
