"""Screen and backtest each symbol on its own, then ask what holds across all of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.config.sections import Jobs
from quantsel.errors import DataError
from quantsel.jobs import executor
from quantsel.optimization.verdict import LEVEL
from quantsel.output import FORMAT_VERSION, SUMMARY, new_folder, write_csv, write_json, write_yaml
from quantsel.panel import each_symbol
from quantsel.pipeline.plan import Plan
from quantsel.pipeline.study import provenance, run_prices
from quantsel.report import render_universe
from quantsel.report.formats import plural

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
        return {
            "format_version": FORMAT_VERSION,
            "kind": "universe",
            "verdict": self.verdict,
            "reason": self.headline,
            "selected": self.selected,
            "symbols": self.symbols.to_dict("index"),
            "failures": self.failures,
            "notes": list(self.notes),
            "provenance": self.provenance,
        }

    def save(self, folder: str | Path, overwrite: bool = False) -> UniverseResult:
        """Write the tables and the page. The folder appears whole or not at all."""
        summary = self.summary()
        statuses = self.selection["status"].unstack("symbol").reindex(self.features.index)
        page = render_universe(summary, self.features, statuses, self.config)
        with new_folder(folder, overwrite) as staging:
            (staging / "report.html").write_text(page, encoding="utf-8")
            write_csv(self.features, staging / "features.csv")
            write_csv(self.symbols.drop(columns="parameters"), staging / "symbols.csv")
            write_csv(self.selection, staging / "selection.csv")
            write_csv(self.returns, staging / "returns.csv")
            write_csv(self.trades, staging / "trades.csv", index=False)
            write_yaml(self.config, staging / "config.yaml")
            write_json(summary, staging / SUMMARY)
        return replace(self, folder=Path(folder))

    def __repr__(self) -> str:
        return f"<UniverseResult: {self.headline}>"


def run_universe(
    prices: pd.DataFrame, plan: Plan, failures: Mapping[str, str] | None = None
) -> UniverseResult:
    """Run `plan` on each symbol of a panel. `failures` are symbols that were lost before this."""
    # A field that only other symbols have is absent, as it would be in this symbol's own file.
    tables = {
        str(symbol): bars.dropna(axis=1, how="all") for symbol, _, bars in each_symbol(prices)
    }
    for bars in tables.values():
        bars.attrs = {}  # the panel's notes are told once, not by every symbol
    # Where a job runs is no part of what it computes, so a killed run may resume elsewhere.
    anywhere = replace(plan, config=plan.config.model_copy(update={"jobs": Jobs()}))
    with executor(**plan.config.jobs.options()) as jobs:
        studies, lost = jobs.attempt(_study, tables, anywhere, description="Symbols")
    if not studies:
        symbol, reason = next(iter(lost.items()))
        raise DataError(f"all {len(lost)} symbols failed, the first being {symbol}: {reason}")

    config = plan.config.resolved()
    selection = pd.concat({name: s.selection for name, s in studies.items()}, names=["symbol"])
    symbols = pd.DataFrame.from_dict({name: s.row for name, s in studies.items()}, orient="index")
    notes = [f"{name}: {note}" for name, study in studies.items() for note in study.notes]
    if config["selection"] and config["selection"]["method"] != "holdout":
        notes.insert(0, "Only selection.method holdout holds its error rate on market data.")
    return UniverseResult(
        features=_screen_universe(selection, config["selection"]),
        symbols=_discount_verdicts(symbols.rename_axis("symbol")),
        failures={**(failures or {}), **lost},
        selection=selection,
        returns=pd.concat({name: s.returns for name, s in studies.items()}, axis=1, sort=True),
        trades=pd.concat([s.trades.assign(symbol=name) for name, s in studies.items()]),
        config=config,
        notes=(*prices.attrs.get("notes", ()), *notes),
        provenance=provenance(prices, plan.config.seed),
    )


def across_symbols(selection: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
    """Say which features hold, and in how many symbols, however the symbols move together.

    Each p-value is already adjusted over its symbol's features. A feature "holds" in a symbol
    where it passes alpha / m, for m symbols, so by Bonferroni's bound the chance of even one
    false pair is at most alpha. A feature that is weak in each symbol but recurs is "likely" if
    it passes Simes's test, which needs the symbols' luck to be independent or to move together.

    Returns
    -------
    DataFrame
        status; holds_in, confirmed_in and screened_in (counts of symbols); p_value (Bonferroni's);
        simes_p_value; median_score; description.
    """
    p_values = selection["p_value"].unstack("symbol").fillna(1.0)
    count = p_values.shape[1]
    adjusted = np.sort(p_values.to_numpy(), axis=1) * count
    simes = (adjusted / np.arange(1, count + 1)).min(axis=1)
    status = np.select([adjusted[:, 0] <= alpha, simes <= alpha], ["holds", "likely"], "unproven")
    by_feature = selection.assign(confirmed=selection["status"] == "confirmed").groupby("feature")
    table = pd.DataFrame({"status": status}, p_values.index).assign(
        holds_in=(adjusted <= alpha).sum(axis=1),
        confirmed_in=by_feature["confirmed"].sum(),
        screened_in=by_feature.size(),
        p_value=adjusted[:, 0].clip(max=1),
        simes_p_value=simes,
        median_score=by_feature["score"].median(),
        description=by_feature["description"].first(),
    )
    order = ["status", "holds_in", "confirmed_in", "median_score"]  # statuses sort by their names
    return table.sort_values(order, ascending=[True, False, False, False])


def _screen_universe(selection: pd.DataFrame, settings: dict[str, Any] | None) -> pd.DataFrame:
    if not settings:
        return pd.DataFrame({"status": pd.Series(dtype=str)}).rename_axis("feature")
    if settings["error_rate"] == "fdr":  # the argument needs familywise p-values: Bonferroni's
        tested = selection.groupby("symbol")["status"].transform("size")
        selection = selection.assign(p_value=(selection["raw_p_value"] * tested).clip(upper=1))
    return across_symbols(selection, settings["alpha"])


def _discount_verdicts(symbols: pd.DataFrame) -> pd.DataFrame:
    """Among enough symbols some look like an edge by luck; Holm's correction takes those back."""
    ordered = symbols["p_value"].sort_values()
    adjusted = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    symbols = symbols.assign(verdict_alone=symbols["verdict"], adjusted_p_value=adjusted)
    lucky = (symbols["verdict"] == "edge") & (symbols["adjusted_p_value"] > LEVEL)
    symbols.loc[lucky, "verdict"] = "inconclusive"
    symbols.loc[lucky, "reason"] = f"An edge on its own, but luck could give one in {len(symbols)}."
    return symbols


@dataclass(frozen=True)
class _Study:
    """The part of a symbol's result that is worth sending back and keeping."""

    row: dict[str, Any]
    selection: pd.DataFrame
    returns: pd.Series
    trades: pd.DataFrame
    notes: tuple[str, ...]


def _study(prices: pd.DataFrame, plan: Plan) -> _Study:
    result = run_prices(prices, plan)
    judgement, window = result.judgement, result.windows[-1]
    figures = ("start", "end", "total_return", "sharpe", "max_drawdown", "trades")
    row = {
        "verdict": result.verdict,
        **{name: judgement.holdout.metrics[name] for name in figures},
        "benchmark_return": judgement.benchmark.metrics["total_return"],
        "benchmark_sharpe": judgement.benchmark.metrics["sharpe"],
        "alpha": judgement.alpha,
        "p_value": judgement.p_value,
        "features": len(window.features),
        "basis": window.basis,
        "parameters": result.parameters,
        "reason": judgement.reason,
    }
    return _Study(row, result.selection, result.returns, result.trades, result.notes)
