"""The loop over windows: fit a System on each past, trade what follows, and judge it all once."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from quantsel.analysis.skill import Forecasts, measure_skill, side_by_side
from quantsel.config import Config
from quantsel.dataset import Dataset
from quantsel.errors import DataError
from quantsel.jobs import Executor
from quantsel.optimization import judge
from quantsel.optimization.scoring import Map
from quantsel.panel import row_name, times_of
from quantsel.pipeline.holdout_factors import holdout_diagnostics
from quantsel.progress import step
from quantsel.splits import Split, time_split, walk_forward
from quantsel.study import Study, Window
from quantsel.system import System
from quantsel.trading import evaluate
from quantsel.trading.model import in_threads

_BATCH_ROWS = 500_000  # training rows in one job, which is some seconds of fitting


class Period(NamedTuple):
    """The first bar to learn from, and the first and last to test on."""

    train_start: pd.Timestamp
    test_start: pd.Timestamp
    test_end: pd.Timestamp


class Tested(NamedTuple):
    """A window's choices, and what they gave on its test period."""

    window: Window
    forecasts: pd.Series
    weights: pd.Series
    unscreened: "Tested | None" = None
    compared: Forecasts | None = None


def split_rows(config: Config, index: pd.Index, end_time: pd.Series | None = None) -> list[Split]:
    """The single cut, or the walk-forward windows."""
    if config.walk_forward:
        return walk_forward(index, **config.walk_forward.options(), end_time=end_time)
    return [time_split(index, **config.split.options(), end_time=end_time)]


def run_study(prices: pd.DataFrame, system: System, jobs: Executor | None = None) -> Study:
    """Run one account. Its windows are jobs; a lone window sends out its model settings."""
    data, terms = system.prepare(prices), system.config.backtest
    splits = split_rows(system.config, data.X.index, data.labels.end_time)
    periods = [Period(times_of(train[:1])[0], *times_of(test[[0, -1]])) for train, test in splits]
    if periods[0].test_start == periods[-1].test_end:
        only = row_name(periods[0].test_start)
        raise DataError(f"too few rows: only {only} is left to test; train on less")
    size = 1
    if not (system.config.selection or system.searches):  # one fit is too little for a job
        size = max(1, _BATCH_ROWS // len(splits[-1].train))
    batches = {f"window {at + 1}": periods[at : at + size] for at in range(0, len(periods), size)}
    if jobs is None:
        tested = [one for batch in batches.values() for one in _test_all(batch, data, system)]
    elif len(periods) == 1:
        tested = [_test(periods[0], data, system, partial(_map_as_jobs, jobs))]
    else:
        done = jobs.map(_test_all, batches, data, system, description="Windows")
        tested = list(chain(*done.values()))

    windows = tuple(one.window for one in tested)
    forecasts = pd.concat([one.forecasts for one in tested])
    weights = pd.concat([one.weights for one in tested])
    searches = [window.search for window in windows] if system.searches else []
    with step("Judging the unseen data"):
        judgement = judge(data.prices, weights, searches, terms)
    in_sample = windows[0].search.weights
    unscreened = [one.unscreened.weights for one in tested if one.unscreened]
    return Study(
        prices=prices,
        descriptions=data.descriptions,
        windows=windows,
        forecasts=forecasts,
        weights=weights,
        skill=measure_skill([t.compared for t in tested if t.compared], data.labels, data.prices),
        diagnostics=holdout_diagnostics(data, windows[0], forecasts),
        judgement=judgement,
        in_sample=None if in_sample is None else evaluate(data.prices, in_sample, terms),
        all_features=evaluate(data.prices, pd.concat(unscreened), terms) if unscreened else None,
        notes=tuple(_search_notes(windows)),
    )


def _test(period: Period, data: Dataset, system: System, map: Map = map) -> Tested:
    """Fit on the purged past, which is all that the System is handed, and trade what follows."""
    past = data.past(period.train_start, period.test_start)
    training = system.training(past)
    prices = data.prices.between(None, period.test_end)
    X = data.X.loc[period.test_start : period.test_end]

    def trade(system: System) -> Tested:
        fit = vars(system.fit(past, map, training).fitted) | {"start": period.test_start}
        system.fitted = window = Window(**fit, test_end=period.test_end)
        forecasts = system.forecast(prices, X)
        return Tested(window, forecasts, system.weights(prices, forecasts))

    tested, unscreened = trade(system.with_settings()), None
    if system.config.selection and system.config.compare_all_features:
        with step("Repeating on all features"):
            same = tested.window.basis == "all"
            unscreened = tested if same else trade(system.with_settings(selection=False))
    compared = side_by_side(
        tested.window.forecaster,
        {"model": tested.forecasts, "all_features": unscreened and unscreened.forecasts},
        training.rivals(),
        X,
        prices,
    )
    return tested._replace(unscreened=unscreened, compared=compared)


def _test_all(periods: list[Period], data: Dataset, system: System) -> list[Tested]:
    if len(periods) == 1:  # it may screen or search, which shows progress of its own
        return [_test(periods[0], data, system)]
    return in_threads(partial(_test, data=data, system=system), periods, "Windows")


def _map_as_jobs(jobs: Executor, function: Callable[..., Any], settings: Iterable[Any]) -> Any:
    items = {f"model {number}": item for number, item in enumerate(settings, 1)}
    return jobs.map(_apply, items, function, description="Fitting model settings").values()


def _apply(item: Any, function: Callable[..., Any]) -> Any:
    return function(item)


def _search_notes(windows: tuple[Window, ...]) -> list[str]:
    failed = [window for window in windows if not window.search.found]
    if len(windows) == 1 or not failed:
        return [window.search.note for window in failed]
    return [
        f"In {len(failed)} of {len(windows)} windows no candidate traded enough to be chosen. "
        f"The first is tested from {row_name(failed[0].test_start)}: {failed[0].search.note}"
    ]
