"""Factor diagnostics of a run's forecast and core, on bars that chose neither."""

import pandas as pd

from quantsel.analysis.factors import Diagnostics
from quantsel.analysis.factors.diagnostics import HORIZONS, QUANTILES
from quantsel.dataset import Dataset
from quantsel.study import Window

FORECAST = "(forecast)"
_MOST_FEATURES = 7


def holdout_diagnostics(data: Dataset, first: Window, forecasts: pd.Series) -> Diagnostics | None:
    """Set up the diagnostics, which cost nothing more until they are read.

    The core is the first window's, since a later one was chosen on earlier test periods. If there
    is none, a model of few features stands in for it.
    """
    holdout = data.prices.between(first.start)
    if data.labels.kind.forecast != "score" or holdout.member.sum(axis=1).max() < 2:
        return None
    core = list(first.evidence.summary.query("core").index) if first.evidence else []
    if not core and len(first.features) <= _MOST_FEATURES:
        core = first.features
    features = data.X.loc[first.start :][core[:_MOST_FEATURES]].copy()  # so that X can be freed
    features.insert(0, FORECAST, forecasts.reindex(features.index))
    horizons = {data.labels.horizon, *(h for h in HORIZONS if h + 1 < len(holdout.times))}
    diagnostics = Diagnostics(features, holdout, sorted(horizons), QUANTILES)
    diagnostics.main_horizon = data.labels.horizon
    return diagnostics
