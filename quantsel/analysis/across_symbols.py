"""Allow for the number of symbols: among many, some look good by luck."""

from typing import Any

import numpy as np
import pandas as pd

from quantsel.analysis.standard_errors import holm
from quantsel.optimization.verdict import level_of_look


def across_symbols(selection: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
    """Say which features hold, and in how many symbols, however the symbols move together.

    Each p-value is already adjusted over its symbol's features. A feature "holds" in a symbol
    where it passes alpha / m, for m symbols, so by Bonferroni's bound the chance of even one
    false pair is at most alpha. A feature that is weak in each symbol but recurs is "likely" if
    it passes Simes's test, which needs the symbols' luck to be independent or to move together.

    Returns
    -------
    DataFrame
        status; holds_in, confirmed_in and screened_in (counts of symbols); p_value (Bonferroni's);
        simes_p_value; median_score; description.
    """
    p_values = selection["p_value"].unstack("symbol").fillna(1.0)
    count = p_values.shape[1]
    adjusted = np.sort(p_values.to_numpy(), axis=1) * count
    simes = (adjusted / np.arange(1, count + 1)).min(axis=1)
    status = np.select([adjusted[:, 0] <= alpha, simes <= alpha], ["holds", "likely"], "unproven")
    by_feature = selection.assign(confirmed=selection["status"] == "confirmed").groupby("feature")
    table = pd.DataFrame({"status": status}, p_values.index).assign(
        holds_in=(adjusted <= alpha).sum(axis=1),
        confirmed_in=by_feature["confirmed"].sum(),
        screened_in=by_feature.size(),
        p_value=adjusted[:, 0].clip(max=1),
        simes_p_value=simes,
        median_score=by_feature["score"].median(),
        description=by_feature["description"].first(),
    )
    order = ["status", "holds_in", "confirmed_in", "median_score"]  # statuses sort by their names
    return table.sort_values(order, ascending=[True, False, False, False])


def screen_universe(selection: pd.DataFrame, settings: dict[str, Any] | None) -> pd.DataFrame:
    """`across_symbols` under a config's selection settings, which are None if it is off."""
    if not settings:
        return pd.DataFrame({"status": pd.Series(dtype=str)}).rename_axis("feature")
    if settings["error_rate"] == "fdr":  # the argument needs familywise p-values: Bonferroni's
        tested = selection.groupby("symbol")["status"].transform("size")
        selection = selection.assign(p_value=(selection["raw_p_value"] * tested).clip(upper=1))
    return across_symbols(selection, settings["alpha"])


def discount_verdicts(symbols: pd.DataFrame) -> pd.DataFrame:
    """Among enough symbols some look like an edge by luck; Holm's correction takes those back."""
    adjusted = holm(symbols["p_value"].to_numpy(float))
    symbols = symbols.assign(verdict_alone=symbols["verdict"], adjusted_p_value=adjusted)
    lucky = (symbols["verdict"] == "edge") & (adjusted > level_of_look(symbols["looks"]))
    symbols.loc[lucky, "verdict"] = "inconclusive"
    symbols.loc[lucky, "reason"] = f"An edge on its own, but luck could give one in {len(symbols)}."
    return symbols
