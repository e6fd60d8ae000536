"""Print results. Names are the user's text, so nothing here is read as markup or escapes."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from quantsel.output import json_text
from quantsel.wording import HEADINGS, figures_table, listing, worded_parameters

if TYPE_CHECKING:
    from quantsel.result import RunResult

MAX_ROWS = 15
_MOST_STYLED_ROWS = 1_000  # Rich lays out only some 4,000 rows a second
_VERDICT_STYLES = {"edge": "bold green", "inconclusive": "bold yellow", "no edge": "bold red"}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(*parts: str | tuple[str, str]) -> None:
    """Print one line. A (text, style) pair is styled."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((_printable(text), style) for text, style in pairs))
    Console().print(line, soft_wrap=True)


def show_json(data: Any) -> None:
    print(json_text(data))


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(("Note: ", "yellow"), note)


def show_table(frame: pd.DataFrame, limit: int | None = MAX_ROWS) -> None:
    """Print a table and its index, cut to `limit` rows."""
    shown = frame.iloc[:limit].rename_axis([name or "" for name in frame.index.names])
    cells = shown.reset_index(allow_duplicates=True).map(_cell).rename(columns=_printable)
    if len(cells) > _MOST_STYLED_ROWS:
        print(cells.to_string(index=False))
    else:
        _show_styled(cells)
    if len(frame) > len(shown):
        say(f"... and {len(frame) - len(shown)} more.")
    say()


def show_screen(summary: pd.DataFrame) -> None:
    """Print the decisions: those that were not rejected, or else the nearest misses."""
    counts = summary["status"].value_counts()
    statuses = ("confirmed", "tentative", "rejected")
    tally = ", ".join(f"{counts.get(status, 0)} {status}" for status in statuses)
    say((f"Screened {len(summary)} features in-sample: ", "bold"), f"{tally}.")
    found = summary[summary["status"] != "rejected"]
    columns = ["status", "p_value", "confirmed_share", "description"]
    show_table((found if len(found) else summary.head(3)).filter(columns))


def show_run(result: "RunResult") -> None:
    latest, windows = result.windows[-1], len(result.windows)
    if windows > 1:
        _show_windows(result)
        say((f"Latest of {windows} windows", "bold"))
    elif latest.evidence is not None:
        show_screen(result.selection.drop(columns="confirmed_share"))
    say(latest.shortlist.note)
    if windows > 1 and latest.basis in ("confirmed", "tentative"):
        say(listing(latest.features))
    count = len(latest.search.candidates)
    how = f"chosen in-sample among {count} candidates" if count > 1 else "fixed"
    say(f"Strategy {result.strategy}: {worded_parameters(result.parameters)} ({how}).")
    say()
    show_table(figures_table({HEADINGS[k]: one.metrics for k, one in result.performances.items()}))
    show_notes(result.notes)
    say((f"Verdict: {result.verdict}. ", _VERDICT_STYLES[result.verdict]), result.judgement.reason)


def show_universe(result: "RunResult") -> None:
    show_table(result.features.filter(["status", "holds_in", "p_value", "description"]), 10)
    show_table(result.symbols[["verdict", "sharpe", "benchmark_sharpe", "trades", "basis"]])
    show_notes([*result.notes, *(f"{name} failed: {why}" for name, why in result.failures.items())])
    say((result.headline, "bold"))


def _show_styled(cells: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name, column in cells.items():
        numeric = column.astype(str).str.contains(r"^(?:[-+<]?\d|$)").all()
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in cells.itertuples(index=False):
        table.add_row(*map(Text, row))
    console = Console()
    # A pipe has no width, and a row that is folded there cannot be searched.
    (console if console.is_terminal else Console(width=10_000)).print(table)


def _show_windows(result: "RunResult") -> None:
    if result.stability.empty:
        return
    confirmed = (result.stability == "confirmed").sum(axis=1)
    bases = pd.Series([window.basis for window in result.windows]).value_counts()
    tally = ", ".join(f"{basis} features in {count}" for basis, count in bases.items())
    say(
        (f"Screened in-sample in each of {len(result.windows)} windows. ", "bold"), f"Used {tally}."
    )
    if confirmed.any():
        table = confirmed[confirmed > 0].to_frame("windows confirmed")
        show_table(table.assign(description=table.index.map(result.descriptions)), 10)


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3g}"
    return _printable(value).removesuffix(" 00:00:00")


def _printable(value: Any) -> str:
    return _CONTROLS.sub(" ", str(value))
