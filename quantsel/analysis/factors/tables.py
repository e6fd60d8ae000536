"""Average the figures of each date into tables with a column for each (measure, horizon)."""

import numpy as np
import pandas as pd

from quantsel.analysis.factors.cross_sections import MEASURES
from quantsel.analysis.standard_errors import holm, mean_and_error

_WITH_ERRORS = ("rank_ic", "ic", "spread")
Averages = dict[str | int, np.ndarray]  # for each measure or quantile, features by horizons


def averages(figures: np.ndarray, bars: np.ndarray, horizons: list[int]) -> Averages:
    """From figures by feature, horizon, measure and date."""
    names: list[str | int] = [*MEASURES, *range(1, figures.shape[2] - len(MEASURES) + 1)]
    series = dict(zip(names, np.moveaxis(figures, 2, 0), strict=True))
    found: Averages = {}
    with np.errstate(all="ignore"):
        for name in _WITH_ERRORS:
            means = [mean_and_error(series[name][:, at], h, bars) for at, h in enumerate(horizons)]
            found[name] = np.transpose([one.mean for one in means])
            found[f"{name}_error"] = np.transpose([one.error for one in means])
            if name == "rank_ic":
                p_values = np.transpose([one.p_value for one in means])
        dates = np.isfinite(series["rank_ic"]).sum(axis=-1)
        variance = (
            _mean((series["rank_ic"] - found["rank_ic"][..., None]) ** 2) * dates / (dates - 1)
        )
        icir = found["rank_ic"] / np.sqrt(variance)
        found |= {"p_value": p_values, "raw_p_value": p_values, "dates": dates, "icir": icir}
        return found | {name: _mean(series[name]) for name in names if name not in found}


def joined(groups: list[Averages], index: pd.Index, horizons: list[int]) -> pd.DataFrame:
    """The groups one under another. `p_value` allows for every test in the table."""
    columns = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
    columns["p_value"] = holm(columns["raw_p_value"])
    table = {
        (name, horizon): values[:, at]
        for name, values in columns.items()
        for at, horizon in enumerate(horizons)
    }
    return pd.DataFrame(table, index).rename_axis(columns=["measure", "horizon"])


def _mean(series: np.ndarray) -> np.ndarray:
    """Unlike `nanmean`, it gives no warning for a feature that has no dates."""
    return np.nansum(series, axis=-1, dtype=float) / np.isfinite(series).sum(axis=-1)
