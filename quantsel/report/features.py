"""Charts of the features: how the forest uses them, and where they hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from quantsel.selection.plots import STATUS_COLOURS, Chart, chart, label, named_axis

if TYPE_CHECKING:
    from quantsel.selection.evidence import Evidence

MOST_ROWS = 30
MOST_PANELS = 6
MOST_POINTS = 1000
MOST_TICKS = 40


def dependence_charts(evidence: Evidence) -> list[Chart]:
    """SHAP value against feature value for the most used features, confirmed ones first."""
    used = evidence.summary[evidence.summary["mean_abs_shap"] > 0]
    used = used.assign(status=pd.Categorical(used["status"], list(STATUS_COLOURS)))
    used = used.sort_values(["status", "mean_abs_shap"], ascending=[True, False])
    best = used.drop_duplicates("cluster")["status"]
    stride = -(-len(evidence.sample) // MOST_POINTS) or 1
    charts = []
    for name, status in best.head(MOST_PANELS).items():
        values = evidence.sample[name].iloc[::stride]
        numeric = values.dtype.kind in "biuf"
        points = {
            "type": "scatter",
            "mode": "markers",
            "name": status,
            "x": values.astype(float).tolist() if numeric else [label(v, 24) for v in values],
            "y": evidence.sample_shap[name].iloc[::stride].tolist(),
            "marker": {"color": STATUS_COLOURS[status], "size": 4, "opacity": 0.55},
            "hovertemplate": "%{x}: %{y:.3g}<extra></extra>",
        }
        axes = {
            "xaxis": {"title": {"text": label(name, 36)}, "zeroline": False},
            "yaxis": {"title": {"text": "SHAP value"}, "exponentformat": "e"},
        }
        charts.append(chart([points], height=230, **axes))
    return charts


def status_chart(statuses: pd.DataFrame) -> Chart:
    """The first features' statuses (rows) in each window or symbol (columns)."""
    statuses = statuses.head(MOST_ROWS)
    levels = {status: level for level, status in enumerate(STATUS_COLOURS)}
    gap = 2 if statuses.shape[1] <= 60 else 0
    heatmap = {
        "type": "heatmap",
        "z": statuses.map(levels.get).to_numpy(float).tolist(),
        "zmin": 0,
        "zmax": 2,
        "colorscale": [*zip((0, 0.5), STATUS_COLOURS.values(), strict=False), (1, "#e9ecf1")],
        "showscale": False,
        "xgap": gap,
        "ygap": 2,
        "hoverongaps": False,
        "hovertext": [[label(column) for column in statuses]] * len(statuses),
        "hovertemplate": "%{hovertext}<extra></extra>",
    }
    across = named_axis(statuses.columns)
    for part in ("tickvals", "ticktext"):
        across[part] = across[part][:: -(-statuses.shape[1] // MOST_TICKS)]
    return chart(
        [heatmap],
        height=110 + 19 * len(statuses),
        xaxis=across | {"autotickangles": [0, -90], "tickfont": {"size": 11}},
        yaxis=named_axis(statuses.index) | {"autorange": "reversed"},
    )
