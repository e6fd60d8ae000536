"""From a rule's outcome to the tables that users read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.selection.clusters import find_clusters, rank_correlation
from quantsel.selection.core import Core
from quantsel.selection.evidence import Evidence
from quantsel.selection.explanation import FinalForest
from quantsel.selection.rules.base import (
    CONFIRMED,
    REJECTED,
    STATUS_NAMES,
    TENTATIVE,
    DecisionRule,
    Outcome,
)
from quantsel.selection.settings import Settings
from quantsel.selection.table import Table
from quantsel.selection.tally import Tally
from quantsel.selection.target import Target

Z_95 = 1.959964
FEWEST_COMPARED, MOST_COMPARED = 100, 2000
RELATED = 0.3  # the rank correlation from which a core feature can stand for another


class Findings(NamedTuple):
    evidence: Evidence
    forest: FinalForest
    horizon: int | None


def collect_findings(
    names: pd.Index,
    table: Table,
    target: Target,
    rounds: list[tuple[DecisionRule, Tally]],
    outcome: Outcome,
    core: Core,
    always_keep: np.ndarray,
) -> Findings:
    """Arrays here have an entry for each feature. The given ones are left out at the end."""
    first, tally = rounds[0]
    settings, width = first.settings, table.n_features
    names = pd.Index(names.to_flat_index(), name="feature")
    sources = np.arange(width) if outcome.sources is None else outcome.sources[:width]

    def of_best_test(read: Callable[[DecisionRule, Tally], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(*parts) for parts in rounds], axis=-1)[..., sources]

    faults, score = first.problem.table.faults[sources % first.width], outcome.score[:width]
    usable, offered = faults == "", np.setdiff1d(np.arange(width), table.given)
    decisions = np.where(usable, outcome.decisions[:, :width], REJECTED)
    status, place, adds = decisions[-1], np.full(width, np.nan), np.full(width, np.nan)
    place[core.members], adds[core.members] = np.arange(len(core.members)) + 1, core.adds
    order = np.lexsort((-np.nan_to_num(score, nan=-np.inf), -status, place))
    order = order[np.isin(order, offered)]

    # Comparing all pairs of a very wide table would cost more than screening it.
    count = np.clip((status != REJECTED).sum(), FEWEST_COMPARED, MOST_COMPARED)
    compared = order[: min(count, max(1, usable[order].sum()))]
    compared = np.append(compared, np.setdiff1d(order[(always_keep & usable)[order]], compared))
    correlation = rank_correlation(table, compared)
    cluster = -1 - np.arange(width)
    cluster[compared], drawn = find_clusters(correlation, settings.cluster_correlation)
    selected, reason = _selection(
        settings, names, order, status, core, cluster, always_keep, faults
    )

    effect = np.where(usable, of_best_test(lambda _, tally: tally.effects), np.nan)
    error = tally.rows_held_out**-0.5 if outcome.effect_error is None else outcome.effect_error
    fisher = np.arctanh(effect.clip(-1 + 1e-9, 1 - 1e-9))
    columns = {
        "status": STATUS_NAMES[status],
        "score": score,
        "p_value": outcome.p_value,
        "raw_p_value": outcome.raw_p_value,
        "effect": effect,
        "effect_low": np.tanh(fisher - Z_95 * error[:width]),
        "effect_high": np.tanh(fisher + Z_95 * error[:width]),
        "hits": of_best_test(lambda rule, _: rule.hits),
        "mean_abs_shap": of_best_test(lambda _, tally: tally.mean_abs_shap),
        "test": _test_names(names, table, len(rounds))[sources],
        "core": ~np.isnan(place),
        "adds": adds,
        "stands_for": _stands_for(names, compared, correlation, status, len(core.members)),
        "selected": selected,
        "reason": reason,
    }
    summary = pd.DataFrame({key: value[order] for key, value in columns.items()}, names[order])
    summary.insert(9, "rank", np.arange(len(order)) + 1)
    summary.insert(10, "cluster", pd.factorize(cluster[order])[0] + 1)

    trials = pd.RangeIndex(1, len(first.best_shadow) + 1, name="trial")
    scores = of_best_test(lambda rule, _: np.array(rule.trial_scores))
    shap = of_best_test(lambda _, tally: tally.sample_shap()[1][:, -1])
    sample = table.frame.iloc[:, :width].take(table.rows[tally.sample_shap()[0]])
    shown, candidates = names[compared[drawn]], names[offered]
    evidence = Evidence(
        method=settings.method,
        score_name=first.score_name,
        summary=summary,
        threshold=outcome.threshold,
        trial_scores=pd.DataFrame(scores[:, offered], trials, candidates),
        best_shadow=pd.Series(first.best_shadow, trials, name="best shadow"),
        decisions=pd.DataFrame(STATUS_NAMES[decisions[:, offered]], trials, candidates, object),
        correlation=pd.DataFrame(correlation[np.ix_(drawn, drawn)], shown, shown),
        sample=sample.iloc[:, offered].set_axis(candidates, axis=1),
        sample_shap=pd.DataFrame(shap[:, offered], sample.index, candidates),
    )
    kept = np.union1d(order[selected[order]], table.given)
    modelled = kept if len(kept) else order[:FEWEST_COMPARED]
    forest = FinalForest.of(table, target, modelled, first.problem.seed)
    return Findings(evidence, forest, first.horizon)


def _selection(
    settings: Settings,
    names: pd.Index,
    order: np.ndarray,
    status: np.ndarray,
    core: Core,
    cluster: np.ndarray,
    always_keep: np.ndarray,
    faults: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Which features `transform` keeps, and why if not by their status."""
    selected = always_keep | (status >= (TENTATIVE if settings.keep_tentative else CONFIRMED))
    reason = np.where((faults == "") & always_keep, "always kept", faults).astype(object)
    if settings.core_only:
        outside = selected & ~always_keep & ~np.isin(np.arange(len(names)), core.members)
        selected[outside], reason[outside] = False, "not in the core"
    if settings.one_per_cluster:
        leaders: dict[int, int] = {}
        for feature in [*np.flatnonzero(always_keep), *order[selected[order]]]:
            leader = leaders.setdefault(cluster[feature], feature)
            if leader != feature and not always_keep[feature]:
                selected[feature], reason[feature] = False, f"near-copy of {names[leader]}"
    return selected, reason


def _test_names(names: pd.Index, table: Table, rounds: int) -> np.ndarray:
    partners = (", ".join(map(str, names[spread.columns[1:]])) for spread in table.spreads.kept)
    tests = ["direct"] * len(names) + [f"spread to {listed}" for listed in partners]
    return np.array(tests + [f"{test}, given the core" for test in tests] * (rounds - 1), object)


def _stands_for(
    names: pd.Index, compared: np.ndarray, correlation: np.ndarray, status: np.ndarray, size: int
) -> np.ndarray:
    """For each of the core, which leads `compared`, the confirmed features most like it."""
    listed = np.full(len(names), "", object)
    if size:
        likeness, others = np.abs(correlation[:size, size:]), compared[size:]
        related = (status[others] == CONFIRMED) & (likeness.max(axis=0) >= RELATED)
        for at in range(size):
            nearest = others[related & (likeness.argmax(axis=0) == at)]
            listed[compared[at]] = ", ".join(map(str, names[nearest]))
    return listed
