"""Charts and tables of what the strategy earned."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quantsel.selection.plots import INK, MUTED, Chart, chart, label

if TYPE_CHECKING:
    from quantsel.result import RunResult

STRATEGY_COLOUR = "#2a62c9"
CURVES = {
    "holdout": {"color": STRATEGY_COLOUR, "width": 2},
    "benchmark": {"color": "#3d4654", "width": 1.1},
    "all_features": {"color": "#e09b1a", "width": 1.1},
    "in_sample": {"color": "#9db7e8", "width": 1.1},
}
STRETCHES = 1000  # about one for each pixel of a chart's width


def thin(curve: pd.Series) -> pd.Series:
    """Keep a long curve's ends and each stretch's high and low, so that no crash is lost."""
    if len(curve) <= 2 * STRETCHES:
        return curve
    width = -(-len(curve) // STRETCHES)
    stretches = np.pad(curve.to_numpy(), (0, -len(curve) % width), "edge").reshape(-1, width)
    starts = np.arange(0, len(curve), width)
    extremes = (starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))
    return curve.iloc[np.unique(np.concatenate([[0, len(curve) - 1], *extremes]))]


def equity_chart(result: RunResult) -> Chart:
    """Equity above drawdown. Every curve meets 1 where the holdout begins."""
    traces, ends = [], []
    for key, performance in reversed(result.performances.items()):
        name, line = "Strategy" if key == "holdout" else label(result.headings[key]), CURVES[key]
        equity = performance.equity
        drawdown = equity / equity.cummax() - 1
        if key == "in_sample" and equity.iloc[-1] > 0:
            equity = equity / equity.iloc[-1]
        ends += [equity.min(), equity.max()]
        style = {"name": name, "legendgroup": key, "line": line, "type": "scatter", "mode": "lines"}
        traces.append(style | _points(equity) | {"yhoverformat": ".3f"})
        below = {"yaxis": "y2", "showlegend": False, "yhoverformat": ".1%"}
        if key == "holdout":
            below |= {"fill": "tozeroy", "fillcolor": "rgba(42,98,201,0.12)"}
        traces.append(style | _points(drawdown) | below | {"line": line | {"width": 1}})
    scale: Chart = {}
    if 0 < 10 * min(ends) < max(ends):
        scale = {"type": "log", "minorloglabels": "complete", "nticks": 7}
    metrics = result.judgement.holdout.metrics
    start, end = metrics["start"].isoformat(), metrics["end"].isoformat()
    shade = {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
    tag = {"yref": "paper", "y": 1, "yanchor": "top", "showarrow": False, "x": start}
    tags = [
        tag
        | {
            "text": f" {result.headings['holdout']}",
            "xanchor": "left",
            "font": {"color": STRATEGY_COLOUR},
        }
    ]
    if result.in_sample is not None:
        tags.append(tag | {"text": "In-sample ", "xanchor": "right", "font": {"color": MUTED}})
    return chart(
        traces,
        height=480,
        hovermode="x unified",
        legend={"traceorder": "reversed"},
        xaxis={"anchor": "y2", "type": "date"},
        yaxis={"domain": [0.3, 1], "title": {"text": "Equity"}, **scale},
        yaxis2={"domain": [0, 0.25], "title": {"text": "Drawdown"}, "tickformat": ".2~%"},
        shapes=[shade | {"fillcolor": "#f1f5fd", "line": {"width": 0}, "layer": "below"}],
        annotations=tags,
    )


def cost_chart(result: RunResult) -> Chart:
    """The holdout's return beyond market exposure as trading gets dearer."""
    costs, paid = result.judgement.costs, result.judgement.holdout.broker.costs
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": (costs["cost"] * 1e4).round(4).tolist(),
        "y": costs["alpha"].tolist(),
        "customdata": costs[["total_return", "sharpe"]].to_numpy().tolist(),
        "line": {"color": STRATEGY_COLOUR},
        "hovertemplate": "%{x} bp: alpha %{y:.1%}<br>return %{customdata[0]:.1%}, "
        "Sharpe %{customdata[1]:.2f}<extra></extra>",
    }
    assumed = float(np.mean(paid.fees + paid.slippage)) * 1e4
    mark = {"type": "line", "x0": assumed, "x1": assumed, "yref": "paper", "y0": 0, "y1": 1}
    tag = {"text": " assumed", "x": assumed, "yref": "paper", "y": 1, "xanchor": "left"}
    return chart(
        [line],
        height=300,
        xaxis={"title": {"text": "Cost a side (basis points)"}},
        yaxis={"title": {"text": "Alpha a year"}, "tickformat": ".2~%", "rangemode": "tozero"},
        shapes=[mark | {"line": {"color": INK, "width": 1, "dash": "dash"}}],
        annotations=[tag | {"showarrow": False}],
    )


def monthly_returns(returns: pd.Series) -> pd.DataFrame:
    """Compounded returns: a row a year, columns 1 to 12, then "year". NaN without bars."""
    times = pd.DatetimeIndex(returns.index)
    growth = (1 + returns).groupby([times.year, times.month]).prod().unstack()
    return growth.reindex(columns=range(1, 13)).assign(year=growth.prod(axis=1)) - 1


def _points(curve: pd.Series) -> Chart:
    curve = thin(curve)
    # A date axis reads numbers as epoch milliseconds, which are far shorter than text.
    times = curve.index.to_numpy("datetime64[ms]").astype("int64")
    return {"x": times.tolist(), "y": [float(f"{value:.5g}") for value in curve]}
