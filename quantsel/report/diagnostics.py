"""What the pages show of factor diagnostics: the values that diagnostic_parts.html takes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quantsel.analysis.factors.charts import chart_of

if TYPE_CHECKING:
    from quantsel.analysis.factors import Diagnostics
    from quantsel.result import RunResult

MOST_ROWS = 500
_CHARTS = ("rank_ic", "spread", "quantiles", "decay", "turnover")


def diagnostics_view(
    diagnostics: Diagnostics,
    descriptions: Mapping[str, str],
    by: Sequence[str] = (),
    horizon: int | None = None,
    features: Sequence[Hashable] | None = None,
) -> dict[str, Any]:
    """A table, charts and maps. Without `features`, the strongest come first."""
    horizon = diagnostics.horizon(horizon)
    order = diagnostics.strongest(horizon)[:MOST_ROWS] if features is None else features
    return {
        "diagnostics": diagnostics,
        "horizon": horizon,
        "rows": diagnostics.summary().loc[order].to_dict("index"),
        "descriptions": descriptions,
        "charts": [chart_of(diagnostics, kind, features, horizon) for kind in _CHARTS],
        "maps": {name: chart_of(diagnostics, name, features, horizon) for name in by},
    }


def holdout_view(result: RunResult) -> dict[str, Any]:
    """A run's forecast and core, at its label's horizon."""
    found, horizon = result.diagnostics, result.config["label"]["horizon"]
    return diagnostics_view(found, result.descriptions, (), horizon, list(found.features))
