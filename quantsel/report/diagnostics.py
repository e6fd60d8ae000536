"""What the pages show of factor diagnostics: the values that diagnostic_parts.html takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from quantsel.analysis.factors import Diagnostics
from quantsel.analysis.factors.charts import CHARTS, MOST_LINES, MOST_MAPPED, group_map

MOST_ROWS = 500


def diagnostics_view(
    found: Diagnostics, descriptions: Mapping[str, str], by: Sequence[str] = (), sort: bool = True
) -> dict[str, Any]:
    """A table, charts and a map for each of `by`. With `sort`, the strongest features lead."""
    names, horizon = list(found.strongest() if sort else found.features), found.main_horizon
    return {
        "diagnostics": found,
        "horizon": horizon,
        "rows": found.summary().loc[names[:MOST_ROWS]].to_dict("index"),
        "descriptions": descriptions,
        "charts": [draw(found, names[:MOST_LINES], horizon) for draw in CHARTS.values()],
        "maps": {name: group_map(found, names[:MOST_MAPPED], horizon, name) for name in by},
    }
