"""The commands that work on features without a backtest."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from quantsel.cli.shared import AsJson, OutFolder, Overrides, Overwrite, fresh_folder, working
from quantsel.errors import ConfigError

if TYPE_CHECKING:
    from quantsel.config import Config

Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin", metavar="FILE.py[:NAME]", help="Your own features, in place of the config's."
    ),
]


def features(
    source: Annotated[
        Path | None, Argument(help="A config or prices. Without it, the catalogue is listed.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write the table to this .csv or .parquet file.")
    ] = None,
    label: Annotated[bool, Option("--label", help="Add the config's label as 'label'.")] = False,
    plugins: Plugins = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """List the feature catalogue, or compute a feature table and export it."""
    from quantsel import output
    from quantsel.cli import display
    from quantsel.features import catalogue

    if out is not None:
        if not out.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
            raise ConfigError(f"--out must end in .csv, .csv.gz or .parquet, unlike {out}")
        output.check_file(out, overwrite)
    if source is None:
        if label or plugins or overrides:
            raise ConfigError("--label, --plugin and --set need a config or prices to work on")
        table = listing = catalogue()
    else:
        with working():
            from quantsel.pipeline.screening import feature_table

            table = feature_table(config_of(source, plugins, overrides), label)
        listing = table.count().to_frame("values").rename_axis("feature")
        listing["description"] = [table.attrs["descriptions"].get(name, "") for name in table]
    if out is not None:
        with output.new_file(out, overwrite) as file:
            if out.suffix.lower() == ".parquet":
                table.to_parquet(file)
            else:
                output.write_csv(table, file)
    if as_json:
        display.show_json(listing.reset_index().to_dict("records"))
    elif out is None:
        display.show_table(listing.drop(columns=["needs", "source"], errors="ignore"), None)
    else:
        display.say(f"Wrote {len(table):,} rows and {table.shape[1]} columns to {out}.")


def audit(
    source: Annotated[Path, Argument(help="A config, prices, or with --target a finished table.")],
    target: Annotated[
        str | None, Option("--target", "-t", help="The finished table's label column.")
    ] = None,
    plugins: Plugins = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Look for features that know the future. Exits with 1 if there are any."""
    with working():
        from quantsel.cli import display
        from quantsel.pipeline import screening

        if target is None:
            found = screening.audit(config_of(source, plugins, overrides))
        elif plugins:
            raise ConfigError("--plugin needs prices, but --target says that this is a table")
        else:
            found = screening.audit_table(source, target, overrides or ())
    if as_json:
        display.show_json(found.reset_index().to_dict("records"))
    elif not found.empty:
        display.show_table(found, None)
        display.say((f"{len(found)} may know the future.", "bold red"))
    elif target is None:
        display.say("No look-ahead found: nothing changes when later prices are cut off.")
    else:
        display.say("No column predicts the label implausibly well. A subtler leak may remain.")
    raise Exit(0 if found.empty else 1)


def select(
    table: Annotated[Path, Argument(help="A CSV, Parquet or Excel table of features and a label.")],
    target: Annotated[str, Option("--target", "-t", help="The label's column.")],
    drop: Annotated[list[str] | None, Option("--drop", help="A column to leave out.")] = None,
    given: Annotated[
        list[str] | None,
        Option("--given", help="A column that you have already: screen for what adds to it."),
    ] = None,
    core: Annotated[bool, Option("--core", help="Select only the core.")] = False,
    horizon: Annotated[
        int | None, Option(help="How many rows each label looks ahead, if you know.", min=1)
    ] = None,
    seed: Annotated[int, Option(help="Seeds the selector.", min=0, max=2**31 - 1)] = 0,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="A selector or reading option, such as alpha=0.01 or date_order=dmy.",
        ),
    ] = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Screen any feature table, and write the decisions and their plots."""
    out = out or fresh_folder(table)
    with working():
        from quantsel.cli import display
        from quantsel.output import check_target
        from quantsel.pipeline.screening import screen_table

        check_target(out, overwrite)
        changes = [f"given={json.dumps(given, ensure_ascii=False)}"] if given else []
        changes += ["core_only=true"] * core + (overrides or [])
        screen = screen_table(table, target, drop or (), changes, horizon, seed)
        screen.save(out, overwrite)
    if as_json:
        display.show_json(screen.summary() | {"folder": str(out)})
        return
    display.show_screen(screen.decisions)
    if chosen := screen.summary()["core"]:
        display.say(f"Core, each adding to those before: {', '.join(map(str, chosen))}.")
    display.show_notes(screen.notes)
    display.say(f"Report: {out / 'report.html'}")


def config_of(
    source: Path, plugins: Sequence[str] | None, overrides: Sequence[str] | None, **sections: Any
) -> Config:
    """The config that `source` is, or one with these `sections` for the prices that it is."""
    from quantsel.config import load_config

    changes = [f"features.plugins={json.dumps(plugins, ensure_ascii=False)}"] if plugins else []
    is_config = source.suffix.lower() in (".yaml", ".yml")
    settings = source if is_config else {"data": {"path": source}, **sections}
    return load_config(settings, [*changes, *(overrides or ())])
