"""Figures, names and parameters as text, for the terminal and for a notebook cell."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

_FIGURES = {
    "total_return": ("Total return", ",.1%"),
    "annual_return": ("Annual return", ",.1%"),
    "volatility": ("Volatility", ".1%"),
    "sharpe": ("Sharpe ratio", ".2f"),
    "max_drawdown": ("Max drawdown", ".1%"),
    "trades": ("Round trips", ",d"),
    "turnover": ("Turnover a year", ",.1f"),
}


def figures_table(backtests: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """The main figures as text, with a column for each backtest."""
    return pd.DataFrame(
        {
            heading: {
                "From": str(metrics["start"])[:10],
                "To": str(metrics["end"])[:10],
                **{
                    name: format(metrics[key], form) if key in metrics else ""
                    for key, (name, form) in _FIGURES.items()
                },
            }
            for heading, metrics in backtests.items()
        }
    )


def listing(names: list[Any], limit: int = 20) -> str:
    """The first names, and how many follow."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def worded_parameters(parameters: Mapping[str, Any]) -> str:
    """Parameters on one line."""
    shown = {k: f"{v:g}" if isinstance(v, float) else v for k, v in parameters.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "none"


def plural(count: int, noun: str) -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalised(text: str) -> str:
    """Text with a capital first letter and no leading "the", as a heading. Tickers keep theirs."""
    text = text.removeprefix("the ")
    return text[:1].upper() + text[1:]
