"""Report every feature that looks ahead, where `build_features` stops at the first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.features.factory import FeatureSet, listed
from quantsel.lookahead import Recipe


def audit_features(
    prices: pd.DataFrame,
    function: str | Path | Recipe | Sequence[Any] | None = None,
    *,
    cuts: int | None = None,
    plugins: Sequence[Any] = (),
    **options: Any,
) -> pd.DataFrame:
    """Recompute features on truncated prices, and list each column that changes.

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

    Returns
    -------
    DataFrame
        For each leak, the `first_bad_row`, the `cut` that showed it, and the `reason` in words.

    Examples
    --------
    >>> import quantsel as qs
    >>> def tomorrow(bars): return bars["close"].shift(-1)
    >>> list(qs.audit_features(qs.sample_prices(), tomorrow).index)
    ['tomorrow']
    """
    if function is not None:
        options.setdefault("preset", "none")
    return FeatureSet.of(plugins=listed(function) + listed(plugins), **options).audit(prices, cuts)
