"""The whole pipeline on given prices: features, labels, windows, and the verdict."""

import hashlib
import platform
from itertools import chain
from typing import Any

import pandas as pd

from quantsel.config import Config
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.jobs import executor
from quantsel.jobs.identity import libraries
from quantsel.labels import build_labels
from quantsel.optimization import judge
from quantsel.panel import Panel, is_panel, row_name, times_of
from quantsel.pipeline.plan import Plan, Recipe, split_rows
from quantsel.pipeline.window import Outcome, Table, as_jobs, run_window, run_windows
from quantsel.progress import step
from quantsel.result import RunResult, Window
from quantsel.splits import Split
from quantsel.trading import evaluate

_BATCH_ROWS = 500_000  # training rows in one job, which is some seconds of fitting
_LIBRARIES = "arch numba numpy optuna pandas scikit_learn scipy shap ta ta_lib vectorbt xgboost"


def run_prices(prices: pd.DataFrame, plan: Plan) -> RunResult:
    """Run a plan on prices as `load_prices` returns them."""
    config, recipe = plan.config, plan.recipe(is_panel(prices.index))
    notes = tuple(prices.attrs.get("notes", ()))
    bars = prices.copy(deep=False)
    bars.attrs = {}  # pandas would deep-copy the notes at every step
    labels = build_labels(bars, **plan.label)
    splits = split_rows(config, bars.index, labels.end_time)
    if (start := times_of(splits[0].test)[0]) == times_of(bars.index)[-1]:
        raise DataError(f"too few rows: only {row_name(start)} is left to test; train on less")
    features, descriptions = plan.features.build(Panel.of(bars))
    for name in (recipe.selector or {}).get("always_keep") or ():
        if name not in features:
            raise ConfigError(f"selection.always_keep: {unknown('feature', name, features)}")
    outcomes = _run_windows(splits, Table(bars, features, labels), recipe, config)

    windows = tuple(outcome.window for outcome in outcomes)
    weights = pd.concat([outcome.weights for outcome in outcomes])
    unscreened = [o.all_features_weights for o in outcomes if o.all_features_weights is not None]
    searches = [window.search for window in windows] if recipe.search else []
    with step("Judging the unseen data"):
        judgement = judge(bars, weights, searches, recipe.terms)
    in_sample = windows[0].search.weights
    settings = config.resolved()
    settings["strategy"]["name"] = settings["strategy"]["name"] or recipe.strategy.name
    return RunResult(
        config=settings,
        prices=prices,
        strategy=recipe.strategy.name,
        descriptions=descriptions,
        windows=windows,
        forecasts=pd.concat([outcome.forecasts for outcome in outcomes]),
        weights=weights,
        judgement=judgement,
        in_sample=None if in_sample is None else evaluate(bars, in_sample, recipe.terms),
        all_features=evaluate(bars, pd.concat(unscreened), recipe.terms) if unscreened else None,
        notes=(*notes, *_search_notes(windows)),
        provenance=provenance(prices, config.seed),
        code=plan.code,
    )


def _run_windows(
    splits: list[Split], table: Table, recipe: Recipe, config: Config
) -> list[Outcome]:
    """Windows are jobs. A lone one stays here and sends out its model settings."""
    with executor(**config.jobs.options(), user_code=config.runs_user_code) as pool:
        if len(splits) == 1:
            return [run_window(splits[0], table, recipe, as_jobs(pool))]
        size = 1
        if recipe.selector is None and recipe.search is None:  # one fit is too little for a job
            size = max(1, _BATCH_ROWS // len(splits[-1].train))
        starts = range(0, len(splits), size)
        jobs = {f"window {start + 1}": splits[start : start + size] for start in starts}
        batches = pool.map(run_windows, jobs, table, recipe, description="Windows")
        return list(chain.from_iterable(batches.values()))


def _search_notes(windows: tuple[Window, ...]) -> list[str]:
    failed = [window for window in windows if not window.search.found]
    if len(windows) == 1 or not failed:
        return [window.search.note for window in failed]
    return [
        f"In {len(failed)} of {len(windows)} windows no candidate traded enough to be chosen. "
        f"The first is tested from {row_name(failed[0].test_start)}: {failed[0].search.note}"
    ]


def provenance(prices: pd.DataFrame, seed: int) -> dict[str, Any]:
    """What it takes to tell whether two runs had the same inputs."""
    rows = pd.util.hash_pandas_object(prices).to_numpy()
    installed = libraries()
    return {
        "data_sha256": hashlib.sha256(rows.tobytes()).hexdigest(),
        "rows": len(prices),
        "seed": seed,
        "versions": {
            "python": platform.python_version(),
            **{name: installed.get(name) for name in ("quantsel", *_LIBRARIES.split())},
        },
    }
