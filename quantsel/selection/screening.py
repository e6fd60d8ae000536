"""One screen from start to end: check the input, bin it, and run a rule on an engine."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import check_cv

from quantsel.errors import ConfigError, unknown
from quantsel.selection.copies import merge_copies
from quantsel.selection.engines.choice import build_engine, choose_engine
from quantsel.selection.findings import Findings, collect_findings
from quantsel.selection.inputs import usable_rows
from quantsel.selection.resources import thread_count, thread_pool, threads_that_fit
from quantsel.selection.rules.base import Problem, Rule
from quantsel.selection.rules.classic import ClassicRule
from quantsel.selection.rules.holdout import HoldoutRule
from quantsel.selection.rules.zones import ZonesRule
from quantsel.selection.settings import Settings
from quantsel.selection.table import bin_table
from quantsel.selection.target import Task, encode_target
from quantsel.selection.timeline import Timeline, has_times, read_timeline
from quantsel.selection.trials import run_trials

RULES: dict[str, type[Rule]] = {"holdout": HoldoutRule, "zones": ZonesRule, "classic": ClassicRule}
MIN_ROWS = 10
GPU_THREADS = 4  # each holds a forest's matrices on the card


def screen(
    frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray, settings: Settings, seed: int
) -> Findings:
    engine_name, device = choose_engine(settings)
    always_keep = _flag_columns(frame.columns, settings.always_keep)
    rows = usable_rows(labels, weights, MIN_ROWS)
    holdout = settings.method == "holdout"
    if holdout and not has_times(frame.index):
        rows, weights = merge_copies(frame, labels, weights, rows)
    timeline = read_timeline(
        frame.index, rows, labels, settings.ordered, np.random.default_rng([seed, 2])
    )
    target = encode_target(labels[timeline.rows], weights[timeline.rows], _task(settings), holdout)
    threads = thread_count(settings.n_jobs)
    if device == "cuda" and settings.n_jobs is None:
        threads = min(threads, GPU_THREADS)
    threads = threads_that_fit(threads, engine_name, len(rows), frame.shape[1], len(target.outputs))
    splits = _own_splits(settings.cv, frame, labels, timeline)
    with thread_pool(threads) as pool:
        table = bin_table(frame, timeline.rows, pool)
        columns = np.flatnonzero(table.faults == "")
        if not len(columns):  # all will be rejected, each with its reason, but a forest needs one
            columns = np.arange(1)
        rule = RULES[settings.method](
            Problem(settings, table, target, timeline, columns, splits, seed, pool)
        )
        engine = build_engine(settings, table, target, rule.spec)
        tally = run_trials(rule, engine)
        return collect_findings(rule, rule.outcome(engine.stiff), tally, always_keep)


def _flag_columns(names: pd.Index, wanted: Sequence[str | int]) -> np.ndarray:
    flags = np.zeros(len(names), np.bool_)
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if name in names:
            flags[names.get_loc(name)] = True
        elif isinstance(name, Integral) and 0 <= name < len(names):
            flags[name] = True
        else:
            raise ConfigError(f"always_keep: {unknown('feature', name, names)}")
    return flags


def _task(settings: Settings) -> Task:
    if settings.estimator is None:
        return settings.task
    if not hasattr(settings.estimator, "__sklearn_tags__"):
        raise ConfigError(f"estimator must be a scikit-learn model, not {settings.estimator!r}")
    if is_classifier(settings.estimator):
        return "classification"
    return "regression" if is_regressor(settings.estimator) else settings.task


def _own_splits(
    cv: Any, frame: pd.DataFrame, labels: np.ndarray, timeline: Timeline
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """A caller's folds, as ascending positions on the timeline."""
    if isinstance(cv, Integral):
        return None
    position = np.full(len(frame), -1)
    position[timeline.rows] = np.arange(len(timeline.rows))
    splits = []
    for split in check_cv(cv).split(frame, labels):
        train, test = (np.setdiff1d(position[rows], [-1]) for rows in split)
        if len(test):
            splits.append((train, test))
    if not splits:
        raise ConfigError("cv gave no fold with labelled test rows")
    return splits
