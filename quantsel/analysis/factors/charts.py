"""Charts of diagnostics, as plain dictionaries that a page can embed without importing Plotly."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantsel.selection.plots import DIVERGING, Chart, chart, label, named_axis
from quantsel.wording import plural

if TYPE_CHECKING:
    from quantsel.analysis.factors.diagnostics import Diagnostics

COLOURS = ("#2a62c9", "#e09b1a", "#12876f", "#c2483d", "#7557c7", "#3aa6c4", "#8a6a4f", "#667085")
MOST_LINES = len(COLOURS)
MOST_MAPPED = 20
MOST_MAPPED_GROUPS = 40
MOST_POINTS = 1000


def _rank_ic(diagnostics: Diagnostics, names: list[Hashable], horizon: int) -> Chart:
    totals = diagnostics.by_date("rank_ic", horizon)[names].cumsum()
    return _over_time(totals, f"Cumulative rank IC, {plural(horizon, 'bar')}", ".1f")


def _spread(diagnostics: Diagnostics, names: list[Hashable], horizon: int) -> Chart:
    def total(spreads: pd.Series) -> pd.Series:
        # Holding periods overlap, so each date adds only the share that the one before left out.
        bars = pd.Series(diagnostics.bars, diagnostics.times)[spreads.notna()]
        return (spreads * bars.diff().fillna(1).clip(upper=horizon) / horizon).cumsum()

    totals = diagnostics.by_date("spread", horizon)[names].apply(total)
    return _over_time(totals, "Top less bottom quantile, summed", ".0%")


def _quantiles(diagnostics: Diagnostics, names: list[Hashable], horizon: int) -> Chart:
    returns = diagnostics.quantile_returns(horizon).loc[names].T
    title = f"Return over the mean, {plural(horizon, 'bar')}"
    return _by_step(returns, "Quantile, lowest values first", title, ".2%")


def _decay(diagnostics: Diagnostics, names: list[Hashable], _: int) -> Chart:
    spec = _by_step(diagnostics.decay().loc[names].T, "Horizon, in bars", "Rank IC", ".3f")
    errors = diagnostics.decay("rank_ic_error").loc[names].to_numpy().tolist()
    for trace, own in zip(spec["data"], errors, strict=True):
        trace["error_y"] = {"array": own, "thickness": 1, "width": 3}
    return spec


def _turnover(diagnostics: Diagnostics, names: list[Hashable], _: int) -> Chart:
    turnover = diagnostics.decay("turnover").loc[names].T
    return _by_step(turnover, "Horizon, in bars", "Top and bottom quantiles replaced", ".0%")


def group_map(diagnostics: Diagnostics, names: list[Hashable], horizon: int, by: str) -> Chart:
    """The rank IC of each feature (rows) in the groups that measure it best (columns)."""
    means, errors = (
        diagnostics.decay(measure, by)[horizon].unstack(0).loc[names]
        for measure in ("rank_ic", "rank_ic_error")
    )
    shown = means.columns.isin(errors.median().sort_values().index[:MOST_MAPPED_GROUPS])
    means, errors = means.loc[:, shown], errors.loc[:, shown]
    heatmap = {
        "type": "heatmap",
        "z": means.round(4).to_numpy().tolist(),
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        "xgap": 2,
        "ygap": 2,
        "hoverongaps": False,
        "hovertext": [
            [f"{label(name)}<br>{label(key)}<br>error {error:.3f}" for key, error in row.items()]
            for name, row in errors.iterrows()
        ],
        "hovertemplate": "%{hovertext}<br>rank IC %{z:.3f}<extra></extra>",
    }
    return chart(
        [heatmap],
        height=130 + 22 * len(names),
        xaxis=named_axis(means.columns) | {"autotickangles": [0, -90]},
        yaxis=named_axis(names) | {"autorange": "reversed"},
    )


def _over_time(totals: pd.DataFrame, title: str, form: str) -> Chart:
    totals = totals.ffill().iloc[np.unique(np.linspace(0, len(totals) - 1, MOST_POINTS, dtype=int))]
    times = totals.index.tz_localize(None).astype(str).tolist()
    return _lines(totals, times, title, form, "lines")


def _by_step(table: pd.DataFrame, across: str, title: str, form: str) -> Chart:
    axis = named_axis(table.index) | {"title": {"text": across}}
    return _lines(table, list(range(len(table))), title, form, "lines+markers", xaxis=axis)


def _lines(
    table: pd.DataFrame, x: list[Any], title: str, form: str, mode: str, **layout: Any
) -> Chart:
    traces = [
        {
            "type": "scatter",
            "mode": mode,
            "name": label(name, 28),
            "x": x,
            "y": np.round(values.to_numpy(), 6).tolist(),
            "line": {"color": colour, "width": 1.5},
        }
        for (name, values), colour in zip(table.items(), cycle(COLOURS))
    ]
    yaxis = {"title": {"text": title}, "tickformat": form, "rangemode": "tozero"}
    return chart(
        traces, height=300 + 12 * min(len(traces), 20), showlegend=True, yaxis=yaxis, **layout
    )


CHARTS: dict[str, Callable[[Diagnostics, list[Hashable], int], Chart]] = {
    "rank_ic": _rank_ic,
    "spread": _spread,
    "quantiles": _quantiles,
    "decay": _decay,
    "turnover": _turnover,
}
