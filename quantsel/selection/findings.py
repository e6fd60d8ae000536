"""From a rule's outcome to the tables that users read."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.selection.clusters import find_clusters, rank_correlation
from quantsel.selection.evidence import Evidence
from quantsel.selection.rules.base import (
    CONFIRMED,
    REJECTED,
    STATUS_NAMES,
    TENTATIVE,
    Outcome,
    Rule,
)
from quantsel.selection.tally import Tally
from quantsel.selection.target import Target

Z_95 = 1.959964
FEWEST_COMPARED, MOST_COMPARED = 100, 2000


class Findings(NamedTuple):
    evidence: Evidence
    shap: np.ndarray  # for the rows of `evidence.sample`: rows, outputs, features
    target: Target
    horizon: int | None


def collect_findings(
    rule: Rule, outcome: Outcome, tally: Tally, always_keep: np.ndarray
) -> Findings:
    table, settings = rule.problem.table, rule.settings
    names = pd.Index(table.frame.columns.to_flat_index(), name="feature")
    faults = table.faults
    usable = faults == ""
    decisions = np.where(usable, outcome.decisions, REJECTED)
    status = decisions[-1]
    order = np.lexsort((-np.nan_to_num(outcome.score, nan=-np.inf), -status))

    # Comparing all pairs of a very wide table would cost more than screening it.
    count = np.clip((status != REJECTED).sum(), FEWEST_COMPARED, MOST_COMPARED)
    compared = order[: min(count, max(1, usable.sum()))]
    compared = np.append(compared, np.setdiff1d(np.flatnonzero(always_keep & usable), compared))
    correlation = rank_correlation(table, compared)
    cluster = -1 - np.arange(len(names))
    cluster[compared], drawn = find_clusters(correlation, settings.cluster_correlation)

    selected = always_keep | (status >= (TENTATIVE if settings.keep_tentative else CONFIRMED))
    reason = np.where(usable & always_keep, "always kept", faults).astype(object)
    if settings.one_per_cluster:
        leaders: dict[int, int] = {}
        for feature in [*np.flatnonzero(always_keep), *order[selected[order]]]:
            leader = leaders.setdefault(cluster[feature], feature)
            if leader != feature and not always_keep[feature]:
                selected[feature], reason[feature] = False, f"near-copy of {names[leader]}"

    effect = np.where(usable, tally.effects, np.nan)
    error = tally.rows_held_out**-0.5 if outcome.effect_error is None else outcome.effect_error
    fisher = np.arctanh(effect.clip(-1 + 1e-9, 1 - 1e-9))
    columns = {
        "status": STATUS_NAMES[status],
        "score": outcome.score,
        "p_value": outcome.p_value,
        "raw_p_value": outcome.raw_p_value,
        "effect": effect,
        "effect_low": np.tanh(fisher - Z_95 * error),
        "effect_high": np.tanh(fisher + Z_95 * error),
        "hits": rule.hits,
        "mean_abs_shap": tally.mean_abs_shap,
        "rank": np.argsort(order) + 1,
        "cluster": pd.factorize(cluster[order])[0][np.argsort(order)] + 1,
        "selected": selected,
        "reason": reason,
    }
    trials = pd.RangeIndex(1, len(rule.best_shadow) + 1, name="trial")
    shown = names[compared[drawn]]
    rows, shap = tally.sample_shap()
    sample = table.frame.iloc[table.rows[rows]]
    evidence = Evidence(
        method=settings.method,
        score_name=rule.score_name,
        summary=pd.DataFrame({key: value[order] for key, value in columns.items()}, names[order]),
        threshold=outcome.threshold,
        trial_scores=pd.DataFrame(np.array(rule.trial_scores), trials, names),
        best_shadow=pd.Series(rule.best_shadow, trials, name="best shadow"),
        decisions=pd.DataFrame(STATUS_NAMES[decisions], trials, names, dtype=object),
        correlation=pd.DataFrame(correlation[np.ix_(drawn, drawn)], shown, shown),
        sample=sample.set_axis(names, axis=1),
        sample_shap=pd.DataFrame(shap[:, -1], sample.index, names),
    )
    return Findings(evidence, shap, rule.problem.target, rule.horizon)
