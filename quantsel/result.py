"""What a run found. The pipeline fills it in; the report, the run folder and the CLI read it."""

from __future__ import annotations

import hashlib
import platform
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.analysis.across_symbols import discount_verdicts, screen_universe
from quantsel.folder_format import FORMAT_VERSION
from quantsel.output import folder_names, plain_data
from quantsel.study import Study
from quantsel.system import System
from quantsel.wording import capitalised, figures_table, listing, plural, worded_parameters

VERDICTS = ("edge", "inconclusive", "no edge")
_LIBRARIES = "quantsel numba numpy optuna pandas scikit_learn scipy shap ta ta_lib vectorbt xgboost"


def _of_the_study(name: str) -> Any:
    def get(result: RunResult) -> Any:
        if result.is_universe:
            example = f"result[{next(iter(result.studies))!r}].{name}"
            raise AttributeError(f"each symbol of a universe has its own {name}, as in {example}")
        return getattr(next(iter(result.studies.values())), name)

    return property(get, doc=f"The run's {name}: see `Study`.")


@dataclass(frozen=True, repr=False)
class RunResult:
    """One run of the pipeline. For a universe, `result[symbol]` is that symbol's own run.

    Attributes
    ----------
    recipe
        The System before any fit. `system` is the latest window's.
    prices
        The bars that were used.
    studies
        One for each account: a single one, or in a universe one for each symbol that finished.
    failures
        Why each other symbol of a universe did not finish.
    notes
        What the user should know about the data and the run.
    folder
        Where the run was saved, if it was.
    symbol
        Which symbol of a universe this is the run of, if any.
    """

    recipe: System
    prices: pd.DataFrame
    studies: dict[str, Study]
    failures: dict[str, str]
    notes: tuple[str, ...]
    folder: Path | None = None
    symbol: str | None = None

    windows = _of_the_study("windows")
    descriptions = _of_the_study("descriptions")
    stability = _of_the_study("stability")
    parameters = _of_the_study("parameters")
    skill = _of_the_study("skill")
    diagnostics = _of_the_study("diagnostics")
    judgement = _of_the_study("judgement")
    portfolio = _of_the_study("portfolio")
    performances = _of_the_study("performances")
    in_sample = _of_the_study("in_sample")
    all_features = _of_the_study("all_features")

    def __getitem__(self, symbol: str) -> RunResult:
        study, data = self.studies[symbol], self.recipe.config.data
        data = data and data.model_copy(update={"symbols": [symbol]})
        recipe = self.recipe.with_settings(data=data, universe=False)
        return replace(
            self,
            recipe=recipe,
            prices=study.prices,
            studies={symbol: study},
            failures={},
            notes=study.notes,
            folder=None,
            symbol=symbol,
        )

    @property
    def is_universe(self) -> bool:
        return self.recipe.config.universe

    @cached_property
    def config(self) -> dict[str, Any]:
        """Every setting, defaults included, as plain data."""
        return self.recipe.config.resolved()

    @property
    def strategy(self) -> str:
        """The strategy's name."""
        return self.recipe.strategy.name

    @property
    def system(self) -> System:
        """The latest window's fitted System."""
        system = self.recipe.with_settings()
        system.fitted = self.windows[-1]
        return system

    @property
    def verdict(self) -> str:
        """One of "edge", "inconclusive" and "no edge"; for a universe, the best symbol's."""
        return min(self.symbols["verdict"], key=VERDICTS.index)

    @property
    def selected(self) -> list[str]:
        """The latest model's features; for a universe, those that hold in some symbol."""
        if self.is_universe:
            return self.features.index[self.features["status"] == "holds"].tolist()
        return self.windows[-1].features

    @property
    def forecasts(self) -> pd.Series:
        """The forecast on each bar of the test periods."""
        return self._by_time("forecasts")

    @property
    def weights(self) -> pd.Series:
        """The target weight on each bar of the test periods."""
        return self._by_time("weights")

    @property
    def returns(self) -> pd.Series | pd.DataFrame:
        """The return on each of those bars, after costs; for a universe, a column a symbol."""
        return self._joined("returns", axis=1, sort=True)

    @property
    def trades(self) -> pd.DataFrame:
        """One row for each trade of the test periods."""
        trades = self._joined("trades")
        return (
            trades.assign(symbol=trades.index.get_level_values(0)) if self.is_universe else trades
        )

    @cached_property
    def selection(self) -> pd.DataFrame:
        """The latest screen: a row a feature, or for a universe a row a symbol and feature."""
        return self._joined("selection")

    @cached_property
    def symbols(self) -> pd.DataFrame:
        """A row an account. `verdict` allows for their number, and `verdict_alone` does not."""
        rows = {name: study.row() for name, study in self.studies.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").assign(folder=folder_names(rows))
        return discount_verdicts(table.rename_axis("symbol"))

    @cached_property
    def features(self) -> pd.DataFrame:
        """A row a feature, best first, with the number of accounts in which it holds."""
        screens = {name: study.selection for name, study in self.studies.items()}
        return screen_universe(pd.concat(screens, names=["symbol"]), self.config["selection"])

    @property
    def headings(self) -> dict[str, str]:
        """What to call each of `performances`."""
        return {
            "holdout": "Folds" if self.recipe.config.sealed else "Holdout",
            "benchmark": capitalised(self.judgement.benchmark_name),
            "all_features": "All features",
            "in_sample": "In-sample",
        }

    @property
    def figures(self) -> pd.DataFrame:
        """The main figures as text, with a column for each backtest."""
        return figures_table({self.headings[k]: p.metrics for k, p in self.performances.items()})

    @property
    def headline(self) -> str:
        """The findings in one sentence."""
        if not self.is_universe:
            return self.judgement.reason
        edges = int((self.symbols["verdict"] == "edge").sum())
        text = f"Allowing for the {plural(len(self.symbols), 'symbol')} tried, "
        if not self.features.empty:
            held = len(self.selected)
            text += f"{held or 'none'} of {plural(len(self.features), 'feature')} "
            text += f"{'hold' if held > 1 else 'holds'} in at least one, and "
        text += f"the strategy has an edge on {plural(edges, 'symbol') if edges else 'none'}"
        return text + (f"; {len(self.failures):,} more failed." if self.failures else ".")

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """What it takes to tell whether two runs had the same inputs."""
        rows = pd.util.hash_pandas_object(self.prices).to_numpy()
        versions = {name: version(name) for name in _LIBRARIES.split()}
        return {
            "data_sha256": hashlib.sha256(rows.tobytes()).hexdigest(),
            "rows": len(self.prices),
            "seed": self.recipe.config.seed,
            "versions": {"python": platform.python_version(), **versions},
            **({} if self.symbol is None else {"universe_symbol": self.symbol}),
        }

    def summary(self) -> dict[str, Any]:
        """The run in JSON's types, as summary.json holds it."""
        findings: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "kind": "universe" if self.is_universe else "run",
            "verdict": self.verdict,
            "reason": self.headline,
            "selected": self.selected,
            "strategy": self.strategy,
            "sealed": self.recipe.config.sealed,
            "looks": [study.look.key for study in self.studies.values()],
        }
        if self.is_universe:
            findings |= {"symbols": self.symbols.to_dict("index"), "failures": self.failures}
        else:
            findings |= next(iter(self.studies.values())).summary()
        return plain_data(findings | {"notes": self.notes} | self.provenance)

    def _joined(self, name: str, **how: Any) -> Any:
        parts = {symbol: getattr(study, name) for symbol, study in self.studies.items()}
        return pd.concat(parts, names=["symbol"], **how) if self.is_universe else parts.popitem()[1]

    def _by_time(self, name: str) -> pd.Series:
        values = self._joined(name)
        return values.swaplevel().sort_index() if self.is_universe else values

    def __repr__(self) -> str:
        return f"<RunResult {self.verdict}: {self.headline}>"

    def _repr_html_(self) -> str:
        lines = [f"{name} failed: {why}" for name, why in self.failures.items()][:10]
        if self.is_universe:
            tables = [
                self.features.filter(["status", "holds_in", "p_value"]).head(10),
                self.symbols[["verdict", "sharpe", "benchmark_sharpe", "trades", "basis"]],
            ]
        else:
            tables = [self.figures]
            latest = f"Latest of {len(self.windows)} windows. " if len(self.windows) > 1 else ""
            lines += [
                *([self.skill.headline] if self.skill else []),
                f"{latest}{self.windows[-1].shortlist.note} {listing(self.selected)}",
                f"Parameters, fixed or chosen in-sample: {worded_parameters(self.parameters)}",
            ]
        return (
            f"<p><strong>{self.verdict.capitalize()}.</strong> {escape(self.headline)}</p>"
            + "".join(
                t.to_html(max_rows=20, float_format="{:.3g}".format) for t in tables if len(t)
            )
            + "".join(f"<p>{escape(line)}</p>" for line in (*lines, *self.notes))
        )
