"""Report every feature that looks ahead, where `build_features` stops at the first."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.errors import PluginError
from quantsel.features.factory import audit_cuts, builtin_features, listed
from quantsel.features.user import is_recipe, user_features
from quantsel.lookahead import find_leaks
from quantsel.panel import check_prices
from quantsel.progress import step


def audit_features(
    prices: pd.DataFrame,
    function: str | Path | Callable[..., Any] | Sequence[Any] | None = None,
    *,
    cuts: int | None = None,
    plugins: Sequence[Any] = (),
    **options: Any,
) -> pd.DataFrame:
    """Recompute features on truncated prices, and list each column that changes.

    An empty table means that none did. Otherwise each row has the feature's `first_bad_row`, the
    `cut` that showed it, and the `reason` in words.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    function
        Your features, in any form that `plugins` takes. Given this, no preset is implied.
    cuts
        How many cut points to spread over the history. More find rarer leaks.
    plugins, **options
        As for `build_features`.
    """
    check_prices(prices, "features")
    recipes: list[Callable[[pd.DataFrame], pd.DataFrame]] = []
    # Ranks and outside series take no later price by construction.
    options = {key: value for key, value in options.items() if key not in ("ranks", "outside")}
    if function is None or options:
        recipes.append(partial(builtin_features, **options))
    for plugin in listed(function) + listed(plugins):
        if not is_recipe(plugin):
            raise PluginError(
                "finished columns cannot be recomputed; pass their function, or use flag_suspects"
            )
        recipes += [one.recipe(prices) for one in user_features(plugin)]
    leaks = []
    with step("Auditing features", len(recipes)) as advance:
        for recipe in recipes:
            leaks += find_leaks(recipe, prices, cuts=audit_cuts(prices) if cuts is None else cuts)
            advance()
    return pd.DataFrame(
        [(leak.first_bad_row, leak.cut, leak.reason) for leak in leaks],
        index=pd.Index([leak.column for leak in leaks], name="feature"),
        columns=["first_bad_row", "cut", "reason"],
    )
