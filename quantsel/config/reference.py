"""The config's JSON Schema, and the reference page that is made from it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from quantsel.config.root import Config, sections

_INTRODUCTION = """\
# Config reference

A config is one YAML file. The least that runs is:

```yaml
data: {path: spy.csv}   # or {symbols: [SPY], start: 2005-01-01}, or {sample: nasdaq}
label: {kind: direction, horizon: 5}
```

Paths are relative to the config's own file. A section or key that is left out takes its default,
and an unknown key is an error. A config can name Python files, which are run: treat one from
someone else as you would a script.

`quantsel schema` prints the JSON Schema for editors, and `quantsel schema --markdown` this page.
"""
_TYPE_WORDS = {"string": "text", "boolean": "true or false", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """A schema with which editors complete and check a config."""
    schema = Config.model_json_schema(schema_generator=_ForEditors)
    for name in sections():  # the shorthands that a config may use for a whole section
        entry = schema["properties"][name]
        members = entry.pop("anyOf", None) or [{"$ref": entry.pop("$ref")}]
        switch = [{"type": "boolean"}] if name in ("selection", "walk_forward") else []
        entry["anyOf"] = [members[0], *switch, {"type": "null"}]
    return {"$schema": _ForEditors.schema_dialect, **schema}


def markdown() -> str:
    """The reference page."""
    schema = json_schema()
    definitions = schema["$defs"]
    top = {key: entry for key, entry in schema["properties"].items() if key not in sections()}
    parts = [_INTRODUCTION, f"## Top level\n\n{_table(top)}"]
    for name, section in sections().items():
        definition = definitions[section.__name__]
        parts.append(
            f"## {name}\n\n{definition['description']}\n\n{_table(definition['properties'])}"
        )
        if name == "features":
            parts.append(f"Each outside series:\n\n{_table(definitions['Outside']['properties'])}")
    return "\n".join(parts)


def _table(properties: dict[str, Any]) -> str:
    rows = [
        (
            f"`{key}`",
            _worded(entry),
            f"`{json.dumps(entry['default'])}`" if "default" in entry else "required",
            entry.get("description", "").replace("\n", " ").replace("|", r"\|"),
        )
        for key, entry in properties.items()
    ]
    header = [("Key", "Type", "Default", "Meaning"), ("---",) * 4]
    return "".join(f"| {' | '.join(row)} |\n" for row in header + rows)


def _worded(entry: dict[str, Any]) -> str:
    if "anyOf" in entry:
        members = (_worded(member) for member in entry["anyOf"] if member.get("type") != "null")
        return "; ".join(dict.fromkeys(members))
    if "enum" in entry or "const" in entry:
        return ", ".join(f"`{value}`" for value in entry.get("enum") or [entry["const"]])
    if entry.get("type") == "array":
        return "list"
    kind = entry.get("type", "mapping" if "$ref" in entry else "any")
    kind = "date" if entry.get("format") == "date" else _TYPE_WORDS.get(kind, kind)
    bounds = [f"{sign} {entry[key]:.12g}" for key, sign in _BOUNDS.items() if key in entry]
    return f"{kind} {', '.join(bounds)}".strip()
