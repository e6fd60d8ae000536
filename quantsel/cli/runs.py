"""The commands that make and use run folders."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from quantsel.cli.shared import AsJson, OutFolder, Overrides, Overwrite, fresh_folder, working
from quantsel.progress import step


def run(
    config: Annotated[Path, Argument(help="A YAML config.")],
    out: OutFolder = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Run the pipeline, and write its report and tables."""
    out = out or fresh_folder(config)
    with working():
        with step("Starting"):
            from quantsel import pipeline
            from quantsel.cli import display
            from quantsel.config import load_config
        result = pipeline.run(load_config(config, overrides or ()), out, overwrite=overwrite)
    if as_json:
        display.show_json(result.summary() | {"folder": str(out)})
        return
    (display.show_universe if result.is_universe else display.show_run)(result)
    display.say(f"Report: {out / 'report.html'}")


def compare(
    folders: Annotated[list[Path], Argument(help="Run folders.")], as_json: AsJson = False
) -> None:
    """Set runs side by side, with the settings in which they differ."""
    from quantsel.cli import comparison, display

    runs, screens = comparison.read_runs(folders)
    if as_json:
        display.show_json(runs)
        return
    display.show_table(comparison.side_by_side(runs), None)
    left_out = [f"Left out, as a screen has no backtest: {', '.join(screens)}"] if screens else []
    display.show_notes([*left_out, *comparison.cautions(runs)])


def signal(
    folder: Annotated[Path, Argument(help="A run folder.")],
    prices: Annotated[
        Path | None,
        Option("--prices", "-p", help="Newer prices. By default the run's source is read again."),
    ] = None,
    history: Annotated[
        bool, Option("--history", help="Show every bar since the last test period began.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a saved run's current target weights."""
    with working():
        from quantsel import pipeline
        from quantsel.cli import display
        from quantsel.panel import row_name

        found = pipeline.signal(folder, prices)
    table = found.history if history else found.current
    if as_json:
        about = {"time": found.time, "verdict": found.verdict, "notes": found.notes}
        display.show_json(about | {"weights": table.reset_index().to_dict("records")})
        return
    display.say(f"Target weights at the close of {row_name(found.time)}, to fill on the next bar:")
    display.show_table(table, None)
    display.show_notes(found.notes)
    if "verdict" not in table:
        display.say(f"The run's verdict was: {found.verdict}.")
    else:
        display.say("Each symbol was traded in an account of its own: a weight is a share of that.")
