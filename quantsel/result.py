"""What a run found. The pipeline fills it in; the report, the run folder and the CLI read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from quantsel.output import FORMAT_VERSION, plain_data

if TYPE_CHECKING:
    from quantsel.optimization import SearchResult, Verdict
    from quantsel.selection.evidence import Evidence
    from quantsel.trading import Forecaster, Performance

Basis = Literal["confirmed", "tentative", "all", "unscreened"]

HEADINGS = {
    "holdout": "Holdout",
    "benchmark": "Buy and hold",
    "all_features": "All features",
    "in_sample": "In-sample",
}
_FIGURES = {
    "total_return": ("Total return", ",.1%"),
    "annual_return": ("Annual return", ",.1%"),
    "volatility": ("Volatility", ".1%"),
    "sharpe": ("Sharpe ratio", ".2f"),
    "max_drawdown": ("Max drawdown", ".1%"),
    "trades": ("Trades", ",d"),
}
_BASIS_WORDS = {
    "confirmed": "The model uses {n} confirmed feature{s}",
    "tentative": "No feature was confirmed, so the model uses {n} tentative one{s}",
    "all": "No feature was confirmed or tentative, so the model uses all {n}",
    "unscreened": "Selection is switched off, so the model uses all {n} feature{s}",
}


@dataclass(frozen=True)
class Window:
    """What was chosen on one training period, and the test period that then traded it.

    Attributes
    ----------
    train_start, train_end, test_start, test_end
        First and last bars, inclusive. The purged rows lie between the two periods.
    evidence, device
        What the selector found and where it ran; None when selection is switched off.
    features, basis
        The model's inputs, and which step of confirmed, tentative, all supplied them.
    search
        The candidates tried and the winner, all in-sample. A walk-forward whose parameters are all
        fixed tries none.
    forecaster
        The model fitted on the whole training period.
    """

    train_start: pd.Timestamp
    train_end: pd.Timestamp
    test_start: pd.Timestamp
    test_end: pd.Timestamp
    evidence: Evidence | None
    device: str | None
    features: list[str]
    basis: Basis
    search: SearchResult
    forecaster: Forecaster

    @property
    def basis_note(self) -> str:
        """One sentence on which features the model uses and why."""
        count = len(self.features)
        if self.evidence is not None and self.basis != "all":
            count = int((self.evidence.summary["status"][self.features] == self.basis).sum())
        note = _BASIS_WORDS[self.basis].format(n=count, s="" if count == 1 else "s")
        extra = len(self.features) - count
        return f"{note}, and {extra} that the settings keep." if extra else f"{note}."

    def summary(self) -> dict[str, Any]:
        """The window's periods and choices."""
        periods = ("train_start", "train_end", "test_start", "test_end")
        return {
            **{name: getattr(self, name) for name in periods},
            "basis": self.basis,
            "selected": self.features,
            "parameters": self.search.parameters,
            "in_sample_sharpe": self.search.in_sample.get("sharpe"),
            "device": self.device,
        }


@dataclass(frozen=True, repr=False)
class RunResult:
    """One run of the pipeline.

    Attributes
    ----------
    config
        Every setting, defaults included, as plain data.
    prices
        The bars that were used.
    strategy
        The strategy's name.
    descriptions
        Each candidate feature's name and its meaning in words.
    windows
        One for the single cut, several for a walk-forward; oldest first.
    forecasts, weights
        The model's forecasts and the target weights over the joined test periods.
    judgement
        The verdict with its statistics, and the holdout's and buy-and-hold's performance.
    in_sample
        The first window's winner on the forecasts that chose it, which flatter it. None if
        there was no search.
    all_features
        The same procedure without screening, over the test periods. None if it was not run.
    notes
        What the user should know about the data and the run.
    provenance
        The data's hash, the seed and the libraries' versions.
    code
        The source of each plugin file, as it was when it ran.
    folder
        Where the run was saved, if it was.
    """

    config: dict[str, Any]
    prices: pd.DataFrame
    strategy: str
    descriptions: dict[str, str]
    windows: tuple[Window, ...]
    forecasts: pd.Series
    weights: pd.Series
    judgement: Verdict
    in_sample: Performance | None
    all_features: Performance | None
    notes: tuple[str, ...]
    provenance: dict[str, Any]
    code: dict[str, dict[str, bytes]]
    folder: Path | None = None

    @property
    def verdict(self) -> str:
        """One of "edge", "inconclusive" and "no edge"."""
        return self.judgement.verdict

    @property
    def selected(self) -> list[str]:
        """The features of the latest model."""
        return self.windows[-1].features

    @property
    def parameters(self) -> dict[str, Any]:
        """The latest window's winning parameters."""
        return self.windows[-1].search.parameters

    @property
    def portfolio(self) -> Any:
        """The vectorbt portfolio of the test periods."""
        return self.judgement.holdout.portfolio

    @property
    def returns(self) -> pd.Series:
        """The strategy's return on each bar of the test periods, after costs."""
        return self.judgement.holdout.returns

    @property
    def trades(self) -> pd.DataFrame:
        """One row for each trade of the test periods."""
        return self.judgement.holdout.trades

    @cached_property
    def stability(self) -> pd.DataFrame:
        """Each feature's status (rows) in each window (columns, by first test bar)."""
        statuses = {
            window.test_start: window.evidence.summary["status"]
            for window in self.windows
            if window.evidence is not None
        }
        table = pd.DataFrame(statuses).rename_axis(index="feature", columns="test_start")
        confirmations = (table == "confirmed").sum(axis=1)
        return table.loc[confirmations.sort_values(ascending=False, kind="stable").index]

    @cached_property
    def selection(self) -> pd.DataFrame:
        """One row a feature: the latest screen, and the share of windows that confirmed it."""
        evidence = self.windows[-1].evidence
        if evidence is None:
            names = pd.Index(self.descriptions, name="feature")
            table = pd.DataFrame({"status": "unscreened"}, index=names)
        else:
            share = (self.stability == "confirmed").mean(axis=1)
            table = evidence.summary.assign(confirmed_share=share)
        return table.assign(
            used=table.index.isin(self.selected), description=table.index.map(self.descriptions)
        )

    @property
    def performances(self) -> dict[str, Performance]:
        """The backtests of the run, by their key in `summary`."""
        known = {
            "holdout": self.judgement.holdout,
            "benchmark": self.judgement.benchmark,
            "all_features": self.all_features,
            "in_sample": self.in_sample,
        }
        return {key: value for key, value in known.items() if value is not None}

    def summary(self) -> dict[str, Any]:
        """The run in JSON's types, as summary.json holds it."""
        latest, statistics = self.windows[-1], self.judgement.summary()
        return plain_data(
            {
                "format_version": FORMAT_VERSION,
                "verdict": statistics.pop("verdict"),
                "reason": statistics.pop("reason"),
                "selected": self.selected,
                "basis": latest.basis,
                "basis_note": latest.basis_note,
                "strategy": self.strategy,
                "parameters": self.parameters,
                **{key: one.metrics for key, one in self.performances.items()},
                "statistics": statistics,
                "windows": [window.summary() for window in self.windows],
                "notes": self.notes,
                **self.provenance,
            }
        )

    def __repr__(self) -> str:
        return f"<RunResult {self.verdict}: {self.judgement.reason}>"

    def _repr_html_(self) -> str:
        latest = self.windows[-1]
        figures = {HEADINGS[key]: one.metrics for key, one in self.performances.items()}
        lines = [
            f"{latest.basis_note} {shortlist(self.selected)}",
            f"Parameters, fixed or chosen in-sample: {worded_parameters(self.parameters)}",
            *self.notes,
        ]
        if len(self.windows) > 1:
            lines[0] = f"Latest of {len(self.windows)} windows. {lines[0]}"
        return (
            f"<p><strong>{self.verdict.capitalize()}.</strong> {escape(self.judgement.reason)}</p>"
            + figures_table(figures).to_html()
            + "".join(f"<p>{escape(line)}</p>" for line in lines)
        )


def figures_table(backtests: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """The main figures as text, with a column for each backtest."""
    return pd.DataFrame(
        {
            heading: {
                "From": str(metrics["start"])[:10],
                "To": str(metrics["end"])[:10],
                **{name: format(metrics[key], form) for key, (name, form) in _FIGURES.items()},
            }
            for heading, metrics in backtests.items()
        }
    )


def shortlist(names: list[str], limit: int = 20) -> str:
    """The first names, and how many follow."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def worded_parameters(parameters: Mapping[str, Any]) -> str:
    """Parameters on one line."""
    shown = {k: f"{v:g}" if isinstance(v, float) else v for k, v in parameters.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "none"
