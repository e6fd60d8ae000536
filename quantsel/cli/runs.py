"""The commands that make and use run folders."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from quantsel.cli.shared import AsJson, OutFolder, Overrides, Overwrite, fresh_folder, working
from quantsel.errors import ConfigError
from quantsel.progress import step

if TYPE_CHECKING:
    from quantsel.pipeline import Signal

NewerPrices = Annotated[
    Path | None,
    Option("--prices", "-p", help="Newer prices. By default the run's source is read again."),
]
Cash = Annotated[float | None, Option(help="Your account's cash. With it, orders are printed.")]
Holdings = Annotated[
    list[str] | None,
    Option(help="What you hold: SYMBOL=SHARES, or a file of symbol and shares. May be repeated."),
]


def run(
    config: Annotated[Path, Argument(help="A YAML config.")],
    out: OutFolder = None,
    overrides: Overrides = None,
    sealed: Annotated[
        bool, Option("--sealed", help="Leave the holdout unseen, and report from earlier folds.")
    ] = False,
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
        changes = [*(overrides or ()), *["sealed=true"] * sealed]
        result = pipeline.run(load_config(config, changes), out, overwrite=overwrite)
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

    runs, left_out = comparison.read_runs(folders)
    if as_json:
        display.show_json(runs)
        return
    display.show_table(comparison.comparison_table(runs), None)
    display.show_notes([*left_out, *comparison.cautions(runs)])


def signal(
    folder: Annotated[Path, Argument(help="A run folder, or a refit's.")],
    prices: NewerPrices = None,
    cash: Cash = None,
    holdings: Holdings = None,
    history: Annotated[
        bool, Option("--history", help="Show every bar since the last test period began.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the positions and stops that a saved run holds from the next open, and the orders."""
    with working():
        from quantsel import pipeline

        held = _read_holdings(holdings, cash)
        today = pipeline.signal(folder, prices)
    _show_signal(today, held, cash, as_json, history)


def refit(
    folder: Annotated[Path, Argument(help="A run folder, or an earlier refit's.")],
    prices: NewerPrices = None,
    out: OutFolder = None,
    cash: Cash = None,
    holdings: Holdings = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Repeat a run's procedure on all prices so far, with no holdout, and print its signal."""
    out = out or fresh_folder(Path("refit"))
    with working():
        from quantsel import pipeline

        held = _read_holdings(holdings, cash)
        today = pipeline.refit(folder, out, prices, overwrite=overwrite)
    _show_signal(today, held, cash, as_json, folder=str(out))


def _read_holdings(given: list[str] | None, cash: float | None) -> Any:
    """Shares by symbol, from SYMBOL=SHARES pairs and files; or one symbol's bare number."""
    import pandas as pd

    from quantsel.data import read_holdings

    if not given:
        return 0.0
    if cash is None:
        raise ConfigError("--holdings needs --cash too, to know the size of the account")
    parts = []
    for text in given:
        symbol, _, shares = text.rpartition("=")
        try:
            parts.append(pd.Series({symbol: float(shares)}))
        except ValueError:
            parts.append(read_holdings(text))
    held = pd.concat(parts)
    return held.iloc[0] if list(held.index) == [""] else held


def _show_signal(
    today: "Signal",
    held: Any,
    cash: float | None,
    as_json: bool,
    history: bool = False,
    **more: str,
) -> None:
    from quantsel.cli import display

    orders = None if cash is None else today.orders(held, cash=cash)
    if not as_json:
        display.show_signal(today, history, orders)
        for folder in more.values():
            display.say(f"Saved: {folder}")
        return
    tables = {"weights": today.history if history else today.current, "orders": orders}
    display.show_json(
        {key: getattr(today, key) for key in ("time", "verdict", "trained_until", "notes")}
        | {"model_age_days": today.model_age.days, **more}
        | {key: t.reset_index().to_dict("records") for key, t in tables.items() if t is not None}
    )
