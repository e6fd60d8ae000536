"""The command for factor diagnostics."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from quantsel.cli.shared import AsJson, OutFolder, Overrides, Overwrite, fresh_folder, working
from quantsel.cli.tables import Plugins, config_of


def analyze(
    source: Annotated[Path, Argument(help="A config, or the prices of several symbols.")],
    horizon: Annotated[
        list[int] | None,
        Option(metavar="BARS", help="A holding period; repeat for more. By default 1, 5 and 20."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="Also by year, quarter, month, or a field such as industry."),
    ] = None,
    quantiles: Annotated[int, Option(help="How many groups to sort the members into.")] = 5,
    period: Annotated[str, Option(help="What to read: training, holdout or all.")] = "training",
    plugins: Plugins = None,
    overrides: Overrides = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure how each feature ranks the returns of a panel's members."""
    out = out or fresh_folder(source)
    with working():
        from quantsel.analysis.factors.diagnostics import HORIZONS
        from quantsel.cli import display
        from quantsel.output import check_target
        from quantsel.pipeline.diagnosing import diagnose

        check_target(out, overwrite)
        # For a price file, this label brings the features that suit a comparison of stocks.
        config = config_of(source, plugins, overrides, label={"kind": "excess_return"})
        diagnosis = diagnose(config, source.name, horizon or HORIZONS, quantiles, by or (), period)
        diagnosis.save(out, overwrite)
    if as_json:
        display.show_json(diagnosis.summary() | {"folder": str(out)})
        return
    found = diagnosis.diagnostics
    middle, order = found.main_horizon, found.strongest()
    columns = [f"rank_ic_{each}" for each in found.horizons]
    columns += [f"{name}_{middle}" for name in ("p_value", "spread", "turnover")]
    display.show_table(found.summary().loc[order, columns])
    for name in diagnosis.by:
        display.say((f"rank_ic_{middle} by {name}", "bold"))
        display.show_table(found.decay(by=name)[middle].unstack()[order[:5]])
    display.show_notes(diagnosis.notes)
    display.say((f"{found.headline}.", "bold"))
    display.say(f"Report: {out / 'report.html'}")
