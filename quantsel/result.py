"""What a run found. The pipeline fills it in; the report, the run folder and the CLI read it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

if TYPE_CHECKING:
    from quantsel.optimization import SearchResult, Verdict
    from quantsel.selection.evidence import Evidence
    from quantsel.trading import Forecaster, Performance

Basis = Literal["confirmed", "tentative", "all", "unscreened"]

_BASIS_WORDS = {
    "confirmed": "The model uses the {n} confirmed feature{s}.",
    "tentative": "No feature was confirmed, so the model uses the {n} tentative one{s}.",
    "all": "No feature was confirmed or tentative, so the model uses all {n}.",
    "unscreened": "Selection is switched off, so the model uses all {n} feature{s}.",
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
        The candidates tried and the winner, all in-sample.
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
        return _BASIS_WORDS[self.basis].format(n=count, s="" if count == 1 else "s")


@dataclass(frozen=True, repr=False)
class RunResult:
    """One run of the pipeline.

    Attributes
    ----------
    config
        Every setting, defaults included, as plain data.
    prices
        The bars that were used.
    descriptions
        Each candidate feature's name and its meaning in words.
    windows
        One for the single cut, several for a walk-forward; oldest first.
    forecasts, weights
        The model's forecasts and the target weights over the joined test periods.
    judgement
        The verdict with its statistics, and the holdout's and buy-and-hold's performance.
    in_sample
        The first window's winner on the forecasts that chose it. It flatters the strategy.
    all_features
        The same procedure without screening, over the test periods. None if it was not run.
    notes
        What the user should know about the data and the run.
    provenance
        The data's hash, the seed and the libraries' versions.
    folder
        Where the run was saved, if it was.
    """

    config: dict[str, Any]
    prices: pd.DataFrame
    descriptions: dict[str, str]
    windows: tuple[Window, ...]
    forecasts: pd.Series
    weights: pd.Series
    judgement: Verdict
    in_sample: Performance
    all_features: Performance | None
    notes: tuple[str, ...]
    provenance: dict[str, Any]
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

    def __repr__(self) -> str:
        return f"<RunResult {self.verdict}: {self.judgement.reason}>"
