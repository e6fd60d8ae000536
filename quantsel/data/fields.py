"""Read one symbol's columns, or a long table's: its bars, their adjustments and other fields."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from quantsel.data.names import (
    ADJUSTMENTS,
    FIELDS,
    OTHER,
    PRICE_COLUMNS,
    SIZE_NAMES,
    Roles,
    find_adjustments,
    fold,
    same_name,
)
from quantsel.data.numbers import NumberReader
from quantsel.data.sheet import Sheet
from quantsel.data.spacing import are_ticks
from quantsel.errors import DataError

VALUES = (*FIELDS, "adj_close", "adj_volume", "member")
NAME_THEM = "name them with columns, as in columns={'close': ...}"
_PRICES = set(PRICE_COLUMNS)
_SIDES = {"side", "isbuyermaker", "buyermaker", "takerside", "aggressor", "buysell", "tradeid"}


def find_trades(sheet: Sheet, roles: Roles, stamps: pd.Series) -> Roles:
    """Mark a sheet of trades as one, and take their size for the volume."""
    keys = [fold(name) for name in sheet.names]
    if "close" not in roles or roles.keys() & {"open", "high", "low"}:
        return roles
    if keys and "close" in keys[roles["close"][0]]:
        return roles
    sizes = roles.get("volume") or [keys.index(key) for key in SIZE_NAMES if key in keys]
    symbols = sheet.body[roles["symbol"][0]] if "symbol" in roles else None
    if (sizes or _SIDES.intersection(keys)) and are_ticks(stamps, symbols):
        sheet.trades = True
        return roles | {"volume": sizes[:1]} if sizes else roles
    return roles


def read_group(
    sheet: Sheet,
    roles: Roles,
    others: dict[str, int],
    left_out: set[str],
    fields: Sequence[str] | None,
    numbers: NumberReader,
) -> dict[str, pd.Series]:
    """The columns by role, and those of `others` that `fields` lists; if it is None, all."""
    values = _read_values(sheet, roles, numbers)
    used = {column.name for column in values.values()}
    free = {name: p for name, p in others.items() if p not in used and name not in sheet.kept}
    carriers = find_adjustments(free) | {r: roles[r][0] for r in roles.keys() & ADJUSTMENTS}
    for role in carriers.keys() - left_out:
        with suppress(DataError):  # words under such a name carry no adjustment
            values[role] = numbers.read(carriers[role])
    sheet.present.update(others)
    for name, position in others.items():
        wanted = position not in used if fields is None else name in fields
        if wanted and name not in (*FIELDS, "member", "time", "symbol"):
            values[OTHER + name] = numbers.read_any(position)
        elif position not in used:
            sheet.unused[name] = next((r for r, p in carriers.items() if p == position), None)
    return values


def _read_values(sheet: Sheet, roles: Roles, numbers: NumberReader) -> dict[str, pd.Series]:
    fields: dict[str, pd.Series] = {}
    for role in VALUES:
        if role == "volume" and role in roles:
            fields[role] = _best_volume([numbers.read(p) for p in roles[role]], fields.get("close"))
        elif role in roles:
            fields[role] = (numbers.read_flags if role == "member" else numbers.read)(
                roles[role][0]
            )
        if role in _PRICES and len(found := roles.get(role, [])) > 1:
            twins = same_name(sheet.names[found[0]], sheet.names[found[1]])
            if twins and not numbers.read(found[1]).equals(fields[role]):
                raise DataError(
                    f"{sheet.name}: columns {found[0]} and {found[1]} are both called "
                    f"{sheet.label(found[0])}; choose with columns={{{role!r}: {found[0]}}}"
                )
    if "close" not in fields and "adj_close" not in fields:
        raise DataError(f"{sheet.name} has no close among {sheet.names[:12]}; {NAME_THEM}")
    if "close" not in fields:
        if "adj_volume" in fields:
            fields["volume"] = fields.pop("adj_volume")
        # Beside an adjusted close alone, raw opens would show false gaps.
        kept = {"close": fields.pop("adj_close")}
        if fields.keys() & _PRICES:
            sheet.notes.append(f"{sheet.name}: only an adjusted close, so no open, high or low")
        return kept | {role: fields[role] for role in fields.keys() & {"volume", "member"}}
    return fields


def _best_volume(volumes: list[pd.Series], close: pd.Series | None) -> pd.Series:
    """The first with anything in it (MetaTrader's is often zero), in units rather than money."""
    first, *others = [volume for volume in volumes if (volume > 0).any()] or volumes
    if (
        others
        and close is not None
        and (first / (others[0] * close)).between(0.8, 1.2).mean() > 0.9
    ):
        return others[0]
    return first
