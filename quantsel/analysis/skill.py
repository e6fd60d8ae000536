"""How good a run's forecasts were on data that they had not seen, whatever trading made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantsel.analysis.standard_errors import mean_and_error
from quantsel.labels import Labels
from quantsel.output import plain_data
from quantsel.panel import Panel, times_of
from quantsel.trading.model import Forecaster
from quantsel.wording import plural

_FEWEST_ROWS = 10
_BOUNDS = {"rank_ic": (-1, 1), "ic": (-1, 1), "auc": (0, 1), "qlike": (0, np.inf)}
# Every measure is one sum over rows divided by another, so one formula gives every interval.
_Ratio = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Skill:
    """The forecasts of the test periods, scored against their labels.

    Attributes
    ----------
    table
        A row for each (measure, forecast). The forecasts are `model`, and where there is one
        `baseline`, `all_features` and `best_feature`. `value` has the 95% interval `low` to `high`.
        `difference` is the model's value less this one, with its own interval.
    headline
        The finding in one sentence.
    baseline, best_feature
        The baseline's name, and the latest training period's best single feature on a panel.
    rows
        How many forecasts were scored.
    """

    table: pd.DataFrame
    headline: str
    baseline: str
    best_feature: str | None
    rows: int

    def summary(self) -> dict[str, Any]:
        """The same in JSON's types. A figure is at `["measures"][measure][forecast]["value"]`."""
        measures: dict[str, Any] = {}
        for (measure, forecast), figures in self.table.iterrows():
            measures.setdefault(measure, {})[forecast] = figures.dropna().to_dict()
        about = {key: value for key, value in vars(self).items() if key != "table"}
        return plain_data(about | {"measures": measures})

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.table.round(4).to_string(na_rep='')}"


class Forecasts(NamedTuple):
    """One test period's forecasts by the model and by its rivals, with the model that made them."""

    table: pd.DataFrame
    model: Forecaster
    best_feature: str | None = None


def side_by_side(
    model: Forecaster,
    made: Mapping[str, pd.Series | None],
    rivals: Mapping[str, Forecaster],
    X: pd.DataFrame,
    prices: Panel,
) -> Forecasts:
    """Put the rivals' forecasts of the rows of `X` beside those that were `made` already."""
    table = {name: one.reindex(X.index) for name, one in made.items() if one is not None}
    table |= {name: rival.predict(X, prices) for name, rival in rivals.items()}
    best = rivals["best_feature"].features[0] if "best_feature" in rivals else None
    return Forecasts(pd.DataFrame(table), model, best)


def measure_skill(periods: Sequence[Forecasts], labels: Labels, prices: Panel) -> Skill:
    """Score consecutive test periods. Each is measured from its own training period's base rate."""
    parts = []
    for period in periods:
        y = labels.values.reindex(period.table.index)
        outcome, end = period.model.outcomes(y, prices), labels.end_time.reindex(y.index)
        part = period.table.assign(outcome=outcome, label=y, end=end)
        parts.append(part.dropna(subset=["outcome", "model"]))
    rows, latest = pd.concat(parts), periods[-1]
    names = list(latest.table)
    bars = prices.times.searchsorted(times_of(rows.index))
    ratios: dict[tuple[str, str], _Ratio] = {}
    if len(rows) >= _FEWEST_ROWS and labels.kind.forecast == "volatility":
        ratios = _volatility_measures(rows, names, labels)
    elif len(rows) >= _FEWEST_ROWS:
        # A short period's own mean holds its later prices, and measured from that, any bet on
        # reversal looks right. So the periods are scored as one.
        groups = bars if latest.model.ranked else np.zeros(len(rows), int)
        ratios = _score_measures(rows, names, labels, groups, latest.model)
    table = _table(ratios, bars, prices.times.searchsorted(rows["end"]))
    baseline = labels.kind.baseline_name
    return Skill(
        table, _headline(table, baseline, latest), baseline, latest.best_feature, len(rows)
    )


def _volatility_measures(
    rows: pd.DataFrame, names: list[str], labels: Labels
) -> dict[tuple[str, str], _Ratio]:
    outcome = rows["outcome"].to_numpy()
    losses = pd.DataFrame(
        {name: labels.kind.loss(outcome, rows[name].to_numpy()) for name in names}
    )
    scored = np.isfinite(losses).all(axis=1).to_numpy()
    loss = {name: np.where(scored, losses[name], 0) for name in names}
    return {("qlike", name): (loss[name], scored * 1.0) for name in names} | {
        ("qlike_ratio", name): (loss[name], loss["baseline"])
        for name in names
        if name != "baseline"
    }


def _score_measures(
    rows: pd.DataFrame, names: list[str], labels: Labels, groups: np.ndarray, model: Forecaster
) -> dict[tuple[str, str], _Ratio]:
    """Correlations are taken within `groups`: the dates of a wide panel, or else all rows."""
    values = rows[[*names, "outcome"]].fillna(0).reset_index(drop=True)
    ranks = values.groupby(groups).rank()
    # Each date counts once, however many symbols it has.
    share = 1 / np.bincount(groups)[groups] if model.ranked else np.ones(len(rows))
    ratios: dict[tuple[str, str], _Ratio] = {}
    for measure, table in (("rank_ic", ranks), ("ic", values)):
        within = table.groupby(groups)
        deviation = within.transform("std", ddof=0)
        z = ((table - within.transform("mean")) / deviation.where(deviation > 1e-12)).fillna(0)
        ratios |= {
            (measure, name): (share * (z[name] * z["outcome"]).to_numpy(), share) for name in names
        }
    if labels.has_classes:
        label = rows["label"].to_numpy()
        ratios |= {("auc", name): _auc(values[name], label, groups) for name in names}
    outcome = values["outcome"].to_numpy()
    # A factor is in units of its own, so only its order means anything.
    scores = {name: values[name].to_numpy() for name in names[model.factor :]}
    for name, score in scores.items():
        ratios["r2", name] = (outcome**2 - labels.kind.loss(outcome, score), outcome**2)
    return ratios | {("calibration", n): (score * outcome, score**2) for n, score in scores.items()}


def _auc(score: pd.Series, label: np.ndarray, groups: np.ndarray) -> _Ratio:
    """The chance that a row of the highest class outscores one of the lowest, from rank sums."""
    either = (label == label.max()) | (label == label.min())
    high = pd.Series(label == label.max(), dtype=float).where(either)
    within, base = score.where(either).groupby(groups), high.groupby(groups).transform("mean")
    place = (within.rank() - 0.5) / within.transform("count") - 0.5
    pairs = (base * (1 - base)).where(either)
    return (place * (high - base) + pairs / 2).fillna(0).to_numpy(), pairs.fillna(0).to_numpy()


def _table(
    ratios: Mapping[tuple[str, str], _Ratio], bars: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    """Rows are summed by date first, so that symbols that move together count once."""
    dates, date_of = np.unique(bars, return_inverse=True)

    def interval(above: np.ndarray, below: np.ndarray) -> list[float]:
        above, below = np.bincount(date_of, above), np.bincount(date_of, below)
        if not below.any():
            return [np.nan] * 3
        value, overlap = above.sum() / below.sum(), max(round(np.mean(ends - bars)) - 1, 1)
        margin = mean_and_error((above - value * below) / below.mean(), overlap, dates).margin
        return [value, float(value - margin), float(value + margin)]

    figures = []
    for (measure, name), (above, below) in ratios.items():
        own = ratios.get((measure, "model"))
        paired = name != "model" and own and np.array_equal(own[1], below)
        difference = interval(own[0] - above, below) if own and paired else [np.nan] * 3
        bounded = np.clip(interval(above, below), *_BOUNDS.get(measure, (-np.inf, np.inf)))
        figures.append([*bounded, *difference])
    index = pd.MultiIndex.from_tuples(list(ratios), names=["measure", "forecast"])
    columns = ["value", "low", "high", "difference", "difference_low", "difference_high"]
    return pd.DataFrame(figures, index, columns, dtype=float)


def _headline(table: pd.DataFrame, baseline: str, latest: Forecasts) -> str:
    first = table.iloc[0] if len(table) else None
    if first is None or first[["value", "low"]].isna().any():
        return "Too few labels of the unseen data are known to score the forecasts."
    source = f"from {plural(len(latest.model.features), 'feature')}"
    if latest.model.factor:
        source = f"from {latest.model.features[0]} alone"
    if ("qlike_ratio", "model") in table.index:
        gain, high, low = 1 - table.loc[("qlike_ratio", "model"), ["value", "low", "high"]]
        finding = "beat" if low > 0 else "lose to" if high < 0 else "are not clearly better than"
        if gain < 0:
            gain, low, high, side = -gain, -high, -low, "higher"
        else:
            side = "lower"
        return (
            f"On unseen data the volatility forecasts, {source}, {finding} {baseline}: their QLIKE "
            f"loss is {gain:.1%} {side} (95% interval {low:z.1%} to {high:z.1%})."
        )
    value, low, high = first[["value", "low", "high"]]
    finding = "point the wrong way" if high < 0 else "show no clear skill"
    # A correlation still uses the holdout's own means. Calibration does not, so it must agree.
    if low > 0 and (latest.model.ranked or table["low"].get(("calibration", "model"), 1) > 0):
        finding = "show skill"
    return (
        f"On unseen data the forecasts, {source}, {finding}: their rank IC is {value:.3f} "
        f"(95% interval {low:.3f} to {high:.3f})."
    )
