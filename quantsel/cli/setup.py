"""The commands that help to write a config."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from quantsel.cli.shared import Overwrite

_TEMPLATES = ("config.yaml", "my_features.py", "my_strategy.py")
_SCHEMA = "config.schema.json"


def init(
    folder: Annotated[Path, Argument(help="Where to write. By default, here.")] = Path(),
    overwrite: Overwrite = False,
) -> None:
    """Write a commented config, a sample feature and a sample strategy that run as they are."""
    from quantsel.output import check_file, new_file

    for name in (*_TEMPLATES, _SCHEMA):
        check_file(folder / name, overwrite)
    contents = {
        name: (files("quantsel.cli") / "templates" / name).read_bytes() for name in _TEMPLATES
    }
    for name, content in (contents | {_SCHEMA: _schema_text().encode()}).items():
        with new_file(folder / name, overwrite) as file:
            file.write_bytes(content)
        echo(f"Wrote {folder / name}")
    echo(f"Next: quantsel run {folder / _TEMPLATES[0]}")


def schema(
    markdown: Annotated[bool, Option("--markdown", help="Print the reference page.")] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from quantsel.config import reference

    echo(reference.markdown() if markdown else _schema_text(), nl=False)


def _schema_text() -> str:
    from quantsel.config.reference import json_schema

    return json.dumps(json_schema(), indent=2) + "\n"
