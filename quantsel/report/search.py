"""The parameter surface: how the objective varies over the candidates of one search."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quantsel.report.formats import setting
from quantsel.report.performance import STRATEGY_COLOUR
from quantsel.selection.plots import INK, STATUS_COLOURS, Chart, chart, label, named_axis

if TYPE_CHECKING:
    from quantsel.optimization import SearchResult

MOST_STEPS, RANGES = 24, 8  # a parameter with more values is cut into ranges
_STAR = {"symbol": "star", "size": 15, "color": "#f5b52e", "line": {"color": INK, "width": 1}}


def search_charts(search: SearchResult, objective: str) -> tuple[Chart | None, list[Chart]]:
    """A map over the two parameters that matter most, if two vary, and a profile of each."""
    candidates = search.candidates
    score = candidates["objective"].where(candidates["eligible"])
    steps = {name: _steps(candidates[name]) for name in search.searched}
    steps = {name: step for name, step in steps.items() if len(step.categories) > 1}
    if score.isna().all():
        return None, []
    names = sorted(steps, key=lambda name: -_influence(score, steps[name]))
    chosen = np.flatnonzero(candidates["chosen"])
    profiles = [_profile(score, name, steps[name], chosen, objective) for name in names]
    if len(names) < 2:
        return None, profiles
    return _surface(score, {name: steps[name] for name in names[:2]}, chosen, objective), profiles


def _steps(values: pd.Series) -> pd.Categorical:
    """Each candidate's place along one parameter, named for an axis."""
    if values.dtype.kind not in "iuf":
        texts = values.map(setting)
        return pd.Categorical(texts, categories=texts.unique())
    if values.nunique() > MOST_STEPS:
        ranges = pd.qcut(values.rank(method="dense"), RANGES, labels=False)
        values = values.groupby(ranges).transform("median").map(lambda v: float(f"{v:.3g}"))
    texts = values.map(setting)
    return pd.Categorical(texts, categories=texts.loc[values.sort_values().index].unique())


def _influence(score: pd.Series, step: pd.Categorical) -> float:
    return float(np.nan_to_num(score.groupby(step.codes).transform("mean").var()))


def _axis(name: str, step: pd.Categorical) -> Chart:
    return named_axis(step.categories) | {"title": {"text": label(name, 40)}}


def _star(x: np.ndarray, y: np.ndarray) -> Chart:
    points = {"x": x.tolist(), "y": y.tolist(), "marker": _STAR, "hoverinfo": "skip"}
    return {"type": "scatter", "mode": "markers", "name": "chosen", "cliponaxis": False} | points


def _profile(
    score: pd.Series, name: str, step: pd.Categorical, chosen: np.ndarray, objective: str
) -> Chart:
    groups = score.groupby(step.codes)
    lines = {"best": (groups.max(), STRATEGY_COLOUR)}
    if groups.size().max() > 1:
        lines["median"] = (groups.median(), STATUS_COLOURS["rejected"])
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": kind if len(lines) > 1 else "candidates",
            "x": values.index.tolist(),
            "y": values.tolist(),
            "line": {"color": colour},
            "hovertemplate": "%{y:.3f}",
        }
        for kind, (values, colour) in lines.items()
    ]
    return chart(
        [*traces, _star(step.codes[chosen], score.to_numpy()[chosen])],
        height=260,
        xaxis=_axis(name, step),
        yaxis={"title": {"text": objective}},
    )


def _surface(
    score: pd.Series, steps: dict[str, pd.Categorical], chosen: np.ndarray, objective: str
) -> Chart:
    (x_name, x), (y_name, y) = steps.items()
    heatmap = {
        "type": "heatmap",
        "z": score.groupby([y.codes, x.codes]).max().unstack().round(4).to_numpy().tolist(),
        "colorscale": [[0, "#eef3fc"], [1, "#1d4ba3"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": f"{objective} %{{z:.3f}}<extra></extra>",
    }
    return chart(
        [heatmap, _star(x.codes[chosen], y.codes[chosen])],
        height=max(260, 90 + 18 * len(y.categories)),
        showlegend=False,
        xaxis=_axis(x_name, x) | {"range": [-0.5, len(x.categories) - 0.5]},
        yaxis=_axis(y_name, y) | {"range": [-0.5, len(y.categories) - 0.5]},
    )
