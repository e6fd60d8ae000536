"""Numbers and times as a reader wants them. A missing value is a dash."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real
from pathlib import PurePath
from typing import Any

import pandas as pd

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"


def number(value: float | None, spec: str = ",.2f") -> str:
    """Format a number, with a true minus sign and never a negative zero."""
    if value is None or not isfinite(value):
        return DASH
    text = format(float(value), "z" + spec)
    return MINUS + text[1:] if text.startswith("-") else text


def percent(value: float | None) -> str:
    """A share as a percentage. Returns compounded from a few lucky minutes are capped."""
    return "> 1,000,000%" if value is not None and value > 1e4 else number(value, ",.1%")


def probability(value: float | None) -> str:
    """A p-value, without more digits than it can have."""
    return "< 0.001" if value is not None and value < 0.001 else number(value, ".3f")


def basis_points(cost: float | None) -> str:
    """A cost as hundredths of a percent."""
    if cost == float("inf"):
        return "> 500 bp"
    return DASH if cost is None or not isfinite(cost) else f"{number(cost * 1e4, '.3g')} bp"


def money(amount: float) -> str:
    """A rough amount, to two digits."""
    return number(float(f"{amount:.2g}"), ",.0f")


def moment(time: pd.Timestamp) -> str:
    """A date, with as much of the time of day as it has."""
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def setting(value: Any) -> str:
    """A parameter's value or a price: six significant digits, and no exponent for large ones."""
    if value is None or value != value:  # a table holds None as NaN
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, Real):
        return str(value)
    return number(float(value), ",.0f" if abs(float(value)) >= 1e5 else ",.6g")


def settings(values: Mapping[str, Any]) -> str:
    """Named parameters on one line."""
    return ", ".join(f"{name} = {setting(value)}" for name, value in values.items())


def short_name(source: object) -> str:
    """A name, or a path without its folders."""
    return PurePath(str(source)).name
