"""One account's part of a run: its windows, and how their joined test periods went."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from quantsel.analysis.factors import Diagnostics
from quantsel.analysis.skill import Skill
from quantsel.ledger import Look
from quantsel.optimization import Verdict
from quantsel.system import Fit
from quantsel.trading import Performance


@dataclass(frozen=True)
class Window(Fit):
    """What was chosen on one training period, and the test period that then traded it.

    The purged rows lie between `train_end` and `test_start`.
    """

    test_end: pd.Timestamp

    test_start = property(lambda self: self.start)
    features = property(lambda self: self.shortlist.features, doc="The model's inputs.")
    basis = property(lambda self: self.shortlist.basis, doc="Which step supplied them.")
    evidence = property(lambda self: self.shortlist.evidence, doc="What the screen found.")

    def summary(self) -> dict[str, Any]:
        """The window's periods and choices."""
        periods = ("train_start", "train_end", "test_start", "test_end")
        return {
            **{name: getattr(self, name) for name in periods},
            "basis": self.basis,
            "selected": self.features,
            "parameters": self.search.parameters,
            "in_sample_sharpe": self.search.in_sample.get("sharpe"),
            "device": self.shortlist.device,
        }


@dataclass(frozen=True)
class Study:
    """The symbols that share an account: all of them, or in a universe one.

    Attributes
    ----------
    prices
        Their bars.
    descriptions
        Each candidate feature's name and its meaning in words.
    windows
        One for the single cut, several for a walk-forward; oldest first.
    forecasts, weights
        The model's forecasts and the target weights over the joined test periods.
    skill
        How good those forecasts were, beside the baseline and the model of all features. None for
        a rule with no model.
    diagnostics
        How a panel's forecast and core ranked its returns over the same periods. None for one
        symbol, and for volatility.
    judgement
        The verdict with its statistics, and the holdout's and the benchmark's performance.
    look, judged_at
        Its entry in the ledger, and what gives the judgement for any place there.
    in_sample
        The first window's winner on the forecasts that chose it, which flatter it. None if
        there was no search.
    all_features
        The same procedure without screening, over the test periods. None if it was not run.
    notes
        What the user should know about it.
    """

    prices: pd.DataFrame
    descriptions: dict[str, str]
    windows: tuple[Window, ...]
    forecasts: pd.Series
    weights: pd.Series
    skill: Skill | None
    diagnostics: Diagnostics | None
    judgement: Verdict
    look: Look
    judged_at: Callable[[int], Verdict]
    in_sample: Performance | None
    all_features: Performance | None
    notes: tuple[str, ...]

    parameters = property(lambda self: self.windows[-1].search.parameters)
    portfolio = property(lambda self: self.judgement.holdout.portfolio)
    returns = property(lambda self: self.judgement.holdout.returns)
    trades = property(lambda self: self.judgement.holdout.trades)
    panel = property(lambda self: self.judgement.holdout.market.history)

    def placed(self, ledger: list[Look]) -> "Study":
        """The study as it stands in a ledger, judged again if that has more earlier looks."""
        place = self.look.place(ledger, self.panel)
        later = place > self.judgement.looks
        return replace(self, judgement=self.judged_at(place)) if later else self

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
        latest = self.windows[-1]
        if latest.evidence is None:
            names = pd.Index(self.descriptions, name="feature")
            table = pd.DataFrame({"status": "unscreened"}, index=names)
        else:
            share = (self.stability == "confirmed").mean(axis=1)
            table = latest.evidence.summary.assign(confirmed_share=share)
        return table.assign(
            used=table.index.isin(latest.features), description=table.index.map(self.descriptions)
        )

    @property
    def performances(self) -> dict[str, Performance]:
        """The backtests, by their key in `summary`."""
        known = {
            "holdout": self.judgement.holdout,
            "benchmark": self.judgement.benchmark,
            "all_features": self.all_features,
            "in_sample": self.in_sample,
        }
        return {key: value for key, value in known.items() if value is not None}

    def summary(self) -> dict[str, Any]:
        """The findings, as summary.json holds them."""
        latest, statistics = self.windows[-1], self.judgement.summary()
        return {
            **{key: statistics.pop(key) for key in ("verdict", "reason")},
            "skill": self.skill and self.skill.summary(),
            "selected": latest.features,
            "confirmed": list(self.selection.index[self.selection["status"] == "confirmed"]),
            "basis": latest.basis,
            "basis_note": latest.shortlist.note,
            "parameters": self.parameters,
            **{key: one.metrics for key, one in self.performances.items()},
            "statistics": statistics,
            "windows": [window.summary() for window in self.windows],
        }

    def row(self) -> dict[str, Any]:
        """The findings as one row of a table of symbols."""
        judgement, latest = self.judgement, self.windows[-1]
        figures = ("start", "end", "total_return", "sharpe", "max_drawdown", "trades")
        return {
            "verdict": judgement.verdict,
            **{name: judgement.holdout.metrics[name] for name in figures},
            "benchmark_return": judgement.benchmark.metrics["total_return"],
            "benchmark_sharpe": judgement.benchmark.metrics["sharpe"],
            "alpha": judgement.alpha,
            "p_value": judgement.p_value,
            "looks": judgement.looks,
            "features": len(latest.features),
            "basis": latest.basis,
            "parameters": self.parameters,
            "reason": judgement.reason,
        }
