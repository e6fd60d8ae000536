"""From a config to a result, and if asked, a run folder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from quantsel.config import Config, load_config
from quantsel.config.sections import Data
from quantsel.data import load_prices, price_files
from quantsel.errors import ConfigError, DataError
from quantsel.jobs import kept_results
from quantsel.output import check_target
from quantsel.panel import is_panel
from quantsel.pipeline.folder import save_run
from quantsel.pipeline.plan import Plan, compile_for_workers, prepare, read_prices
from quantsel.pipeline.study import run_prices
from quantsel.progress import step
from quantsel.result import RunResult

if TYPE_CHECKING:
    from quantsel.universe import UniverseResult


def run(
    config: str | Path | Mapping[str, Any] | Config,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    prices: Any = None,
) -> RunResult | UniverseResult:
    """Screen features, fit a model, choose parameters, and judge them on data that none saw.

    Parameters
    ----------
    config
        A YAML file or a dict of the same settings. In a dict, features, labels and strategies may
        be functions.
    out
        A folder for the report, the tables and the model. Without it nothing is written.
    overwrite
        Replace an earlier run in that folder.
    prices
        Anything that `load_prices` takes, in place of the config's `data` section.
    """
    config = load_config(config)
    if out is not None:
        check_target(out, overwrite)
    if prices is not None:
        config = config.model_copy(update={"data": None})
    plan = prepare(config)
    failures: dict[str, str] = {}
    with step("Loading prices"):
        if prices is not None:
            prices = load_prices(prices)
        elif config.universe and config.data:
            prices, failures = _read_universe(config.data)
        else:
            prices = read_prices(config.data)
    if config.universe or config.walk_forward:
        compile_for_workers(config)
    with kept_results():  # a failure to save must not lose the finished jobs
        if config.universe:
            universe = _run_universe(prices, plan, failures)
            return universe if out is None else universe.save(out, overwrite)
        result = run_prices(prices, plan)
        return result if out is None else save_run(result, out, overwrite)


def _run_universe(prices: pd.DataFrame, plan: Plan, failures: dict[str, str]) -> UniverseResult:
    from quantsel.universe import run_universe

    if not is_panel(prices.index):
        raise ConfigError("universe: true needs several symbols, but the prices have one")
    benchmark = plan.label["benchmark"]
    if isinstance(benchmark, str) and benchmark in prices.index.unique(1):
        plan = replace(plan, label=plan.label | {"benchmark": prices.xs(benchmark, level=1)})
        prices = prices.drop(benchmark, level=1)
    return run_universe(prices, plan, failures)


def _read_universe(data: Data) -> tuple[pd.DataFrame, dict[str, str]]:
    """The symbols that load, and why each of the others does not."""
    sources = _by_symbol(data)
    try:
        # Named one by one, an empty file fails; as part of a folder it would only be skipped.
        named = len(sources) > 1 and not data.symbols
        return read_prices(_only(data, sources) if named else data), {}
    except DataError as error:
        failures = {}
        for symbol, source in sources.items():
            try:
                read_prices(_only(data, {symbol: source}))
            except DataError as failure:
                failures[symbol] = str(failure)
        good = {symbol: source for symbol, source in sources.items() if symbol not in failures}
        if not failures or not good:
            raise error
    prices = read_prices(_only(data, good))
    if not is_panel(prices.index):
        prices = pd.concat({next(iter(good)): prices}, names=["symbol"]).swaplevel()
    return prices, failures


def _by_symbol(data: Data) -> dict[str, Any]:
    wanted = [data.symbols] if isinstance(data.symbols, str) else data.symbols or []
    if not data.path:
        return dict.fromkeys(wanted)
    files: dict[str, Any]
    if isinstance(data.path, dict):
        files = data.path
    else:
        paths = data.path if isinstance(data.path, list) else [data.path]
        files = {name: file for path in paths for name, file in price_files(path).items()}
    return {name: file for name, file in files.items() if name in wanted or not wanted}


def _only(data: Data, sources: dict[str, Any]) -> Data:
    files = {"path": sources, "symbols": None}
    return data.model_copy(update=files if data.path else {"symbols": list(sources)})
