"""Run the pipeline once for each symbol, as independent jobs."""

import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from quantsel.config.sections import Jobs
from quantsel.errors import DataError
from quantsel.jobs import executor
from quantsel.panel import each_symbol
from quantsel.pipeline.folder import save_run
from quantsel.pipeline.plan import Plan
from quantsel.pipeline.study import provenance, run_prices
from quantsel.result import RunResult
from quantsel.universe.result import UniverseResult
from quantsel.universe.statistics import discount_verdicts, screen_universe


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
    items = {symbol: (symbol, bars) for symbol, bars in tables.items()}
    # Where a job runs is no part of what it computes, so a killed run may resume elsewhere.
    anywhere = replace(plan, config=plan.config.model_copy(update={"jobs": Jobs()}))
    with executor(**plan.config.jobs.options(), user_code=plan.config.runs_user_code) as jobs:
        studies, lost = jobs.attempt(_study, items, anywhere, description="Symbols")
    if not studies:
        symbol, reason = next(iter(lost.items()))
        raise DataError(f"all {len(lost)} symbols failed, the first being {symbol}: {reason}")

    config = plan.config.resolved()
    selection = pd.concat({name: s.selection for name, s in studies.items()}, names=["symbol"])
    symbols = pd.DataFrame.from_dict({name: s.row for name, s in studies.items()}, orient="index")
    symbols["folder"] = _folder_names(studies)
    notes = [f"{name}: {note}" for name, study in studies.items() for note in study.notes]
    if config["selection"] and config["selection"]["method"] != "holdout":
        notes.insert(0, "Only selection.method holdout holds its error rate on market data.")
    return UniverseResult(
        features=screen_universe(selection, config["selection"]),
        symbols=discount_verdicts(symbols.rename_axis("symbol")),
        failures={**(failures or {}), **lost},
        selection=selection,
        returns=pd.concat({name: s.returns for name, s in studies.items()}, axis=1, sort=True),
        trades=pd.concat([s.trades.assign(symbol=name) for name, s in studies.items()]),
        config=config,
        notes=(*prices.attrs.get("notes", ()), *notes),
        provenance=provenance(prices, plan.config.seed),
        archives={name: study.archive for name, study in studies.items()},
    )


@dataclass(frozen=True)
class _Study:
    """The part of a symbol's result that is worth sending back and keeping."""

    row: dict[str, Any]
    selection: pd.DataFrame
    returns: pd.Series
    trades: pd.DataFrame
    notes: tuple[str, ...]
    archive: bytes


def _study(item: tuple[str, pd.DataFrame], plan: Plan) -> _Study:
    symbol, prices = item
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
    archive = _archive(result, symbol)
    return _Study(row, result.selection, result.returns, result.trades, result.notes, archive)


def _archive(result: RunResult, symbol: str) -> bytes:
    """The symbol's own run folder, zipped: a worker may not share a disk with the caller."""
    data = result.config["data"] and result.config["data"] | {"symbols": [symbol]}
    alone = replace(
        result,
        config=result.config | {"data": data, "universe": False},
        provenance=result.provenance | {"universe_symbol": symbol},
    )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        save_run(alone, folder)
        return Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()


def _folder_names(symbols: Iterable[str]) -> list[str]:
    """A name for each symbol that any file system takes, whether or not it tells case apart."""
    names: dict[str, str] = {}
    for symbol in symbols:
        name = re.sub(r"[^\w.^-]|^[.-]|\.$", "_", symbol)[:60] or "_"
        while name.casefold() in names:
            name += "_"
        names[name.casefold()] = name
    return list(names.values())
