"""Average the figures of each date into tables with a column for each (measure, horizon)."""

import numpy as np
import pandas as pd

from quantsel.analysis.factors.cross_sections import MEASURES
from quantsel.analysis.standard_errors import holm, mean_and_error

_WITH_ERRORS = ("rank_ic", "ic", "spread")


def averages(
    figures: np.ndarray, bars: np.ndarray, features: pd.Index, horizons: list[int]
) -> pd.DataFrame:
    """A row a feature, from figures by horizon, measure, feature and date. Quantiles come last."""
    names = [*MEASURES, *range(1, figures.shape[1] - len(MEASURES) + 1)]
    by_horizon = []
    for horizon, block in zip(horizons, figures, strict=True):
        series = dict(zip(names, block, strict=True))
        means = {name: mean_and_error(series[name], horizon, bars) for name in _WITH_ERRORS}
        columns: dict[str | int, np.ndarray] = {}
        for name, found in means.items():
            columns |= {name: found.mean, f"{name}_error": found.error}
        rank_ic, p_value = pd.DataFrame(series["rank_ic"].T, dtype=float), means["rank_ic"].p_value
        columns |= {"p_value": p_value, "raw_p_value": p_value, "dates": rank_ic.count().to_numpy()}
        columns["icir"] = (rank_ic.mean() / rank_ic.std()).to_numpy()
        by_horizon.append(columns | {name: _mean(series[name]) for name in names[len(means) :]})
    table = {
        (name, horizon): columns[name]
        for name in by_horizon[0]
        for horizon, columns in zip(horizons, by_horizon, strict=True)
    }
    return pd.DataFrame(table, features).rename_axis(columns=["measure", "horizon"])


def with_adjusted_p_values(table: pd.DataFrame) -> pd.DataFrame:
    """Allow for every test in the table: each feature, at each horizon, in each group."""
    adjusted = table.columns.get_level_values("measure") == "p_value"
    table.loc[:, adjusted] = holm(table.loc[:, adjusted].to_numpy())
    return table


def _mean(series: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(series, axis=1, dtype=float) / np.isfinite(series).sum(axis=1)
