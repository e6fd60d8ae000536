"""What a universe found, and its folder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from quantsel.output import (
    CONFIG,
    FORMAT_VERSION,
    SUMMARY,
    new_folder,
    plain_data,
    write_csv,
    write_json,
    write_yaml,
)
from quantsel.progress import step
from quantsel.report import render_universe
from quantsel.report.formats import plural
from quantsel.report.pages import LIBRARY

SYMBOLS = "symbols"  # the folder of the symbols' own runs
_VERDICTS = ("edge", "inconclusive", "no edge")


@dataclass(frozen=True, repr=False)
class UniverseResult:
    """One run of the pipeline for each symbol, summed up.

    Attributes
    ----------
    features
        One row a feature, best first: see `across_symbols`. Empty if selection is switched off.
    symbols
        One row a symbol that finished. `verdict` allows for the number of symbols tried, and
        `verdict_alone` does not.
    failures
        Why each of the other symbols did not finish.
    selection
        Each symbol's own screen (the latest window's), indexed by symbol and feature.
    returns, trades
        Each symbol's holdout returns (a column each) and trades.
    archives
        Each symbol's own run folder as a zip file, which `save` unpacks.
    config, notes, provenance, folder
        As in `RunResult`.
    """

    features: pd.DataFrame
    symbols: pd.DataFrame
    failures: dict[str, str]
    selection: pd.DataFrame
    returns: pd.DataFrame
    trades: pd.DataFrame
    config: dict[str, Any]
    notes: tuple[str, ...]
    provenance: dict[str, Any]
    archives: dict[str, bytes]
    folder: Path | None = None

    @property
    def selected(self) -> list[str]:
        """The features that hold in at least one symbol."""
        return self.features.index[self.features["status"] == "holds"].tolist()

    @property
    def verdict(self) -> str:
        """The best of the symbols' verdicts."""
        return min(self.symbols["verdict"], key=_VERDICTS.index)

    @property
    def headline(self) -> str:
        """The findings in one sentence."""
        edges = int((self.symbols["verdict"] == "edge").sum())
        text = f"Allowing for the {plural(len(self.symbols), 'symbol')} tried, "
        if not self.features.empty:
            held = len(self.selected)
            text += f"{held or 'none'} of {plural(len(self.features), 'feature')} "
            text += f"{'hold' if held > 1 else 'holds'} in at least one, and "
        text += f"the strategy has an edge on {plural(edges, 'symbol') if edges else 'none'}"
        return text + (f"; {len(self.failures):,} more failed." if self.failures else ".")

    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "universe",
            "verdict": self.verdict,
            "reason": self.headline,
            "selected": self.selected,
            "symbols": self.symbols.to_dict("index"),
            "failures": self.failures,
            "notes": list(self.notes),
        }
        return plain_data(summary | self.provenance)

    def save(self, folder: str | Path, overwrite: bool = False) -> UniverseResult:
        """Write the tables, the page and each symbol's run. The folder appears only when whole."""
        with step("Writing the report"), new_folder(folder, overwrite) as staging:
            (staging / "report.html").write_text(render_universe(self), encoding="utf-8")
            for symbol, name in self.symbols["folder"].items():
                ZipFile(BytesIO(self.archives[symbol])).extractall(staging / SYMBOLS / name)
            (staging / SYMBOLS / LIBRARY.name).write_bytes(LIBRARY.read_bytes())
            write_csv(self.features, staging / "features.csv")
            write_csv(self.symbols.drop(columns="parameters"), staging / "symbols.csv")
            write_csv(self.selection, staging / "selection.csv")
            write_csv(self.returns, staging / "returns.csv")
            write_csv(self.trades, staging / "trades.csv", index=False)
            write_yaml(self.config, staging / CONFIG)
            write_json(self.summary(), staging / SUMMARY)
        return replace(self, folder=Path(folder))

    def __repr__(self) -> str:
        return f"<UniverseResult: {self.headline}>"

    def _repr_html_(self) -> str:
        tables = [self.symbols[["verdict", "sharpe", "benchmark_sharpe", "trades", "basis"]]]
        if not self.features.empty:
            tables.insert(0, self.features[["status", "holds_in", "p_value"]].head(10))
        failures = list(self.failures.items())[:10]
        return (
            f"<p><strong>{escape(self.headline)}</strong></p>"
            + "".join(table.to_html(max_rows=20, float_format="{:.3g}".format) for table in tables)
            + "".join(f"<p>{escape(f'{name} failed: {why}')}</p>" for name, why in failures)
        )
