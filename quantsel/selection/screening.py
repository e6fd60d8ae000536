"""One screen from start to end: check the input, bin it, and run a rule on an engine."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from quantsel.errors import ConfigError, unknown
from quantsel.selection.copies import merge_copies
from quantsel.selection.device_tally import DeviceTally
from quantsel.selection.engines.choice import Choice, array_library, build_engine
from quantsel.selection.findings import Findings, collect_findings
from quantsel.selection.inputs import usable_rows
from quantsel.selection.ordering import read_timeline, split_index
from quantsel.selection.resources import explained_memory_errors, thread_count, thread_pool
from quantsel.selection.rules.base import Problem, Rule
from quantsel.selection.rules.classic import ClassicRule
from quantsel.selection.rules.holdout import HoldoutRule
from quantsel.selection.rules.zones import ZonesRule
from quantsel.selection.settings import Settings
from quantsel.selection.table import bin_table
from quantsel.selection.tally import Tally
from quantsel.selection.target import Task, encode_target
from quantsel.selection.timeline import Timeline
from quantsel.selection.trials import run_trials

RULES: dict[str, type[Rule]] = {"holdout": HoldoutRule, "zones": ZonesRule, "classic": ClassicRule}
MIN_ROWS = 10


def screen(
    frame: pd.DataFrame,
    labels: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    settings: Settings,
    seed: int,
    choice: Choice,
) -> Findings:
    engine_name, device = choice
    always_keep = _flag_columns(frame.columns, settings.always_keep)
    rows = usable_rows(labels, weights, MIN_ROWS)
    holdout = settings.method == "holdout"
    # Rows at different times are different observations, however alike.
    if holdout and (frame.index.has_duplicates or split_index(frame.index[:1])[0] is None):
        rows, weights = merge_copies(frame, labels, weights, rows)
    rng = np.random.default_rng([seed, 2])
    timeline = read_timeline(frame, rows, labels, settings.ordered, rng, strict=holdout)
    target = encode_target(labels[timeline.rows], weights[timeline.rows], _task(settings), holdout)
    threads = thread_count(settings.n_jobs, engine_name, device)
    splits = _own_splits(settings.cv, frame, labels, groups, timeline) if holdout else None
    with explained_memory_errors(device), thread_pool(threads) as pool:
        table = bin_table(frame, timeline.rows, pool)
        columns = np.flatnonzero(table.faults == "")
        if not len(columns):  # all will be rejected, each with its reason, but a forest needs one
            columns = np.arange(1)
        rule = RULES[settings.method](
            Problem(settings, table, target, timeline, columns, splits, seed, pool)
        )
        engine = build_engine(choice, table, target, rule.spec, settings, pool)
        if device == "cuda":
            tally: Tally = DeviceTally(target, rule.blocks, rule.width, array_library(device))
        else:
            tally = Tally(target, rule.blocks, rule.width)
        run_trials(rule, engine, tally)
        return collect_findings(rule, rule.outcome(engine.stiff), tally, always_keep)


def _flag_columns(names: pd.Index, wanted: Sequence[str | int] | None) -> np.ndarray:
    flags = np.zeros(len(names), np.bool_)
    if wanted is None:
        return flags
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if isinstance(name, bool | np.bool_):
            raise ConfigError("always_keep takes names or positions, not a mask")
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
    cv: Any, frame: pd.DataFrame, labels: np.ndarray, groups: np.ndarray | None, timeline: Timeline
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """A caller's folds, as ascending positions on the timeline."""
    if isinstance(cv, Integral):
        return None
    rows, position = timeline.rows, np.full(len(frame), -1)
    position[rows] = np.arange(len(rows))
    try:
        if hasattr(cv, "split"):  # a splitter expects time order; a list means the caller's rows
            found = list(
                cv.split(frame.take(rows), labels[rows], None if groups is None else groups[rows])
            )
        else:
            found = [(position[train], position[test]) for train, test in cv]
    except (ValueError, TypeError, IndexError) as error:
        raise ConfigError(f"cv could not split the rows: {error}") from error
    splits = [(np.setdiff1d(train, [-1]), np.setdiff1d(test, [-1])) for train, test in found]
    if not (splits := [split for split in splits if len(split[1])]):
        raise ConfigError("cv gave no fold with labelled test rows")
    return splits
