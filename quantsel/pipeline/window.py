"""Select, search and fit on one training period, then trade the test period after it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from quantsel.errors import DataError
from quantsel.jobs import Executor
from quantsel.labels import Kind, Labels, uniqueness_weights
from quantsel.optimization import SearchResult, optimize
from quantsel.optimization.scoring import Map
from quantsel.panel import row_name, times_of
from quantsel.pipeline.plan import Recipe
from quantsel.progress import step
from quantsel.result import Basis, Window
from quantsel.selection import BorutaShap
from quantsel.splits import Split
from quantsel.trading import Forecaster, Model, fit_model, target_weights, walk_forward_forecasts
from quantsel.trading.calendar import bars_per_year
from quantsel.trading.model import in_threads

MIN_ROWS = 100


@dataclass(frozen=True)
class Table:
    """Prices, features and labels on the same rows."""

    prices: pd.DataFrame
    features: pd.DataFrame
    labels: Labels


@dataclass(frozen=True)
class Outcome:
    """A window's choices, and what they gave on its test period."""

    window: Window
    forecasts: pd.Series
    weights: pd.Series
    all_features_weights: pd.Series | None


@dataclass(frozen=True)
class _Past:
    """A training period. Whatever chooses anything is handed this and nothing later."""

    prices: pd.DataFrame
    X: pd.DataFrame
    y: pd.Series
    ends: pd.Series
    sample_weight: pd.Series | None
    kind: Kind
    horizon: int


def run_window(split: Split, table: Table, recipe: Recipe, map: Map = map) -> Outcome:
    """Choose features, parameters and a model on `split.train`, and apply them to `split.test`."""
    past = _past(table, split.train, recipe)
    selector, features, basis = _select(past, recipe)
    train, test = times_of(split.train), times_of(split.test)
    unseen = table.features.loc[test[0] : test[-1]]

    def trade(names: list[str]) -> tuple[SearchResult, Forecaster, pd.Series, pd.Series]:
        search, forecaster = _tune(past, names, recipe, map)
        forecasts = forecaster.predict(unseen)
        weights = target_weights(recipe.strategy, forecasts, table.prices, search.parameters)
        return search, forecaster, forecasts, weights

    search, forecaster, forecasts, weights = trade(features)
    unscreened = None
    if selector is not None and recipe.compare_all_features:
        with step("Repeating on all features"):
            unscreened = weights if len(features) == past.X.shape[1] else trade(list(past.X))[-1]
    window = Window(
        train_start=train[0],
        train_end=train[-1],
        test_start=test[0],
        test_end=test[-1],
        evidence=None if selector is None else selector.evidence_,
        device=None if selector is None else selector.device_,
        features=features,
        basis=basis,
        search=search,
        forecaster=forecaster,
    )
    return Outcome(window, forecasts, weights, unscreened)


def run_windows(splits: list[Split], table: Table, recipe: Recipe) -> list[Outcome]:
    """Run windows side by side in threads."""
    if len(splits) == 1:  # it may screen or search, which shows progress of its own
        return [run_window(splits[0], table, recipe)]
    work = partial(run_window, table=table, recipe=recipe)
    return in_threads(work, splits, "Windows")


def as_jobs(pool: Executor) -> Map:
    """A `map` that fits each model setting as a job."""

    def map_settings(function: Callable[..., Any], settings: Iterable[Any]) -> Iterable[Any]:
        items = {f"model {number}": item for number, item in enumerate(settings, 1)}
        return pool.map(_apply, items, function, description="Fitting model settings").values()

    return map_settings


def _apply(item: Any, function: Callable[..., Any]) -> Any:
    return function(item)


def _past(table: Table, rows: pd.Index, recipe: Recipe) -> _Past:
    labels, times = table.labels, times_of(rows)
    X = table.features.loc[times[0] : times[-1]]
    y, ends = (part.loc[times[0] : times[-1]] for part in (labels.values, labels.end_time))
    if len(rows) < len(X):  # a purged or unknown label is lost, but its row can still be traded
        y, ends = (part.loc[rows].reindex(X.index) for part in (y, ends))
    period = f"the {len(rows)} training rows from {row_name(times[0])} to {row_name(times[-1])}"
    if len(rows) < MIN_ROWS:
        raise DataError(f"too few rows: {period} are under the {MIN_ROWS} that a run needs")
    if y.min() == y.max():
        raise DataError(f"the {labels.kind.name} label is constant ({y.min():g}) on {period}")
    # A column may exist only because of later bars, as when volume starts in the test period.
    varies = X.max() > X.min()
    if not varies.any():
        raise DataError(f"no feature varies on {period}; they may all still be warming up")
    return _Past(
        prices=table.prices.loc[: times[-1]],
        X=X if varies.all() else X.loc[:, varies],
        y=y,
        ends=ends,
        sample_weight=uniqueness_weights(ends) if recipe.uniqueness else None,
        kind=labels.kind,
        horizon=labels.horizon,
    )


def _select(past: _Past, recipe: Recipe) -> tuple[BorutaShap | None, list[str], Basis]:
    if recipe.selector is None:
        return None, list(past.X), "unscreened"
    always_keep = [name for name in recipe.selector["always_keep"] or () if name in past.X]
    options: dict[str, Any] = recipe.selector | {"always_keep": always_keep}
    selector = BorutaShap(**options, horizon=past.horizon, random_state=recipe.seed)
    selector.fit(past.X, past.y, sample_weight=past.sample_weight)
    kept = {*selector.get_feature_names_out()}
    if selector.confirmed_:
        return selector, [name for name in past.X if name in kept], "confirmed"
    if selector.tentative_:
        kept.update(selector.tentative_)
        return selector, [name for name in past.X if name in kept], "tentative"
    return selector, list(past.X), "all"


def _tune(
    past: _Past, features: list[str], recipe: Recipe, map: Map
) -> tuple[SearchResult, Forecaster]:
    X = past.X if len(features) == past.X.shape[1] else past.X[features]
    shared: dict[str, Any] = {
        "kind": past.kind,
        "sample_weight": past.sample_weight,
        "seed": recipe.seed,
    }
    if past.kind.forecast == "volatility":  # a short window or fold may never meet a weekend
        shared["per_year"] = bars_per_year(past.prices.index, since=times_of(X.index)[0])
    if recipe.search is None:
        search = SearchResult.skipped(recipe.strategy.defaults)
    else:
        forecast = partial(
            _forecast, X, past.y, recipe.model, ends=past.ends, folds=recipe.search.folds, **shared
        )
        search = optimize(
            past.prices,
            forecast,
            recipe.strategy,
            recipe.search,
            terms=recipe.terms,
            seed=recipe.seed,
            map=map,
        )
    with step("Fitting the model"):
        return search, fit_model(X, past.y, recipe.model.with_params(search.model_params), **shared)


def _forecast(
    X: pd.DataFrame, y: pd.Series, model: Model, params: dict[str, Any], **options: Any
) -> pd.Series:
    return walk_forward_forecasts(X, y, model.with_params(params), **options)
