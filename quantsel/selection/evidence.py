"""What a fitted selector found, as plain tables for plots, reports and jobs."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Evidence:
    """The outcome of one screen. Its size does not grow with the number of rows.

    Attributes
    ----------
    method
        The decision rule.
    score_name
        What the rule's score measures, in words.
    summary
        One row a feature, best first: see `BorutaShap.summary`.
    threshold
        The score that a feature had to beat.
    trial_scores
        Each feature's score in each trial (trials by features); NaN once it has left the table.
    best_shadow
        The best shadow's score in each trial.
    decisions
        Each feature's status after each trial (trials by features).
    correlation
        Rank correlation among the best-ranked features, ordered so that clusters sit together.
    sample, sample_shap
        The features' values and SHAP values on an even sample of rows. With three or more
        classes the SHAP values are those of the last class.
    """

    method: str
    score_name: str
    summary: pd.DataFrame
    threshold: float
    trial_scores: pd.DataFrame
    best_shadow: pd.Series
    decisions: pd.DataFrame
    correlation: pd.DataFrame
    sample: pd.DataFrame
    sample_shap: pd.DataFrame
