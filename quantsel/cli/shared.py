"""What several commands share."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from quantsel.progress import show_progress

Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as label.horizon=10."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output of the same name.")]
OutFolder = Annotated[
    Path | None, Option("--out", "-o", help="Folder to write. By default a new one under runs/.")
]


def fresh_folder(source: Path) -> Path:
    """A folder name that sorts by time, and that runs started together do not share."""
    stem = source.name.partition(".")[0][:100] or "run"
    return Path("runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


@contextmanager
def working() -> Iterator[None]:
    """Show progress, and keep whatever a plugin prints out of the results on stdout."""
    stdout = os.dup(1)
    os.dup2(2, 1)  # for worker processes and compiled code
    try:
        with show_progress(), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
