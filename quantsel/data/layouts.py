"""Turn a sheet into one row a bar, whether it is long, wide or has no header."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantsel.data import header
from quantsel.data.names import FIELDS, find_roles, fold, is_side_series, same_name, split_compound
from quantsel.data.numbers import NumberReader
from quantsel.data.sheet import Sheet
from quantsel.errors import ConfigError, DataError, unknown

_VALUES = (*FIELDS, "adj_close")
_ROLES = ("time", "clock", "symbol", *_VALUES)
_QUOTE_SIDES = ("mid", "bid", "ask", "adj")
_NAME_THEM = "name them with columns, as in columns={'close': ...}"
Roles = dict[str, list[int]]


def read_bars(sheet: Sheet, columns: Mapping[str, str | int | None]) -> pd.DataFrame:
    """Columns time, symbol (if known) and the fields present, indexed by line."""
    header.take_names(sheet, prices=True)
    roles = _override(sheet, find_roles(sheet.names), columns)
    time, clock = header.time_columns(sheet, roles)
    if time is None:
        time = _undeclared_time(sheet, roles)
    if clock is None and not sheet.names and _packed_clock_follows(sheet, time):
        clock = time + 1
    stamps = header.take_stamps(sheet, time, clock)
    numbers = NumberReader(sheet)
    spent = {time, clock, *roles.get("symbol", ()), *roles.get("time", ())}
    spare = [p for p in sheet.body.columns if p not in spent]
    if "close" in columns:
        groups = {"": roles}
    elif sheet.names:
        groups = _named_groups(sheet, roles, spare, numbers)
    else:
        roles = _override(sheet, _roles_by_position(sheet, spare, numbers, stamps), columns)
        groups = {"": roles}
    frames = []
    for symbol, group in groups.items():
        bars = pd.DataFrame({"time": stamps, **_read_fields(sheet, group, numbers)}, copy=False)
        if len(groups) > 1:
            # Before its listing and on its holidays, a symbol of a wide table has no bar to miss.
            bars = bars.assign(symbol=symbol).dropna(subset="close")
            if bars.empty:
                sheet.notes.append(f"{sheet.name}: {symbol} has no prices and is left out")
        elif "symbol" in roles:
            bars["symbol"] = header.read_symbols(
                sheet, roles["symbol"][0], stamps, bars["close"].notna()
            )
        elif symbol:
            bars["symbol"] = symbol
        frames.append(bars)
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def _override(sheet: Sheet, roles: Roles, columns: Mapping[str, str | int | None]) -> Roles:
    chosen = {}
    for role, column in columns.items():
        if role not in _ROLES:
            raise ConfigError(f"columns: {unknown('role', role, _ROLES)}")
        chosen[role] = [] if column is None else [header.locate(sheet, column)]
    taken = {position for found in chosen.values() for position in found}
    free = {role: [p for p in found if p not in taken] for role, found in roles.items()}
    return {role: found for role, found in (free | chosen).items() if found}


def _undeclared_time(sheet: Sheet, roles: Roles) -> int:
    """Numbers count as dates only in a leading column that has no other job."""
    busy = {position for role in _VALUES for position in roles.get(role, ())}
    leading = [p for p in sheet.body.columns[:2] if p not in busy]
    for position in leading:
        cells = pd.to_numeric(sheet.body[position].iloc[:50], errors="coerce").dropna()
        steady = cells.is_monotonic_increasing or cells.is_monotonic_decreasing
        serials = position == 0 and len(cells) > 9 and steady and cells.between(2e4, 6e4).all()
        if serials or sheet.dialect.date_format or header.holds_date_numbers(sheet, position):
            return int(position)
    raise DataError(f"{sheet.name} has no column of dates; name one with columns={{'time': ...}}")


def _packed_clock_follows(sheet: Sheet, time: int) -> bool:
    """As in 20240131,0930,open,high,low,close: the dates repeat and whole numbers follow."""
    if sheet.body.shape[1] < time + 6 or sheet.body[time].is_unique:
        return False
    after = sheet.body[time + 1].iloc[:50].astype("str")
    return bool(after.str.fullmatch(r"\d{1,6}(\.0)?").all())


def _read_fields(sheet: Sheet, roles: Roles, numbers: NumberReader) -> dict[str, pd.Series]:
    fields: dict[str, pd.Series] = {}
    for role in _VALUES:
        if role == "volume" and role in roles:
            fields[role] = _best_volume([numbers.read(p) for p in roles[role]], fields.get("close"))
        elif role in roles:
            fields[role] = numbers.read(roles[role][0])
        if role in ("open", "high", "low", "close") and len(found := roles.get(role, [])) > 1:
            twins = same_name(sheet.names[found[0]], sheet.names[found[1]])
            if twins and not numbers.read(found[1]).equals(fields[role]):
                raise DataError(
                    f"{sheet.name}: columns {found[0]} and {found[1]} are both called "
                    f"{sheet.label(found[0])}; choose with columns={{{role!r}: {found[0]}}}"
                )
    if "close" not in fields and "adj_close" not in fields:
        raise DataError(f"{sheet.name} has no close among {sheet.names[:12]}; {_NAME_THEM}")
    if "close" not in fields:
        # Beside an adjusted close alone, raw opens would show false gaps.
        kept = {"close": fields.pop("adj_close")}
        if fields.keys() - {"volume"}:
            sheet.notes.append(f"{sheet.name}: only an adjusted close, so no open, high or low")
        return kept | {role: fields[role] for role in fields.keys() & {"volume"}}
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


def _named_groups(
    sheet: Sheet, roles: Roles, spare: list[int], numbers: NumberReader
) -> dict[str, Roles]:
    """The columns of each symbol; the key is empty where the header names none."""
    names = sheet.names
    closes = roles.get("close", roles.get("adj_close", []))
    for row in reversed(sheet.header.values()):
        labels = _fill_merged(row)
        # The other header line has the symbols; or the fields, when the names are symbols.
        pairs = {p: (names[p], labels[p]) if closes else (labels[p], names[p]) for p in spare}
        if len(groups := _group(pairs)) > 1:
            return groups
    if "close" in roles:
        return {"": roles}
    compounds = {p: parts for p in spare if (parts := split_compound(names[p]))}
    groups = _group(compounds)
    sides = {fold(owner): group for owner, group in groups.items()}
    if side := next((side for side in _QUOTE_SIDES if side in sides), None):
        sheet.notes.append(f"{sheet.name}: the {side} prices are used")
        return {"": roles | sides[side]}
    if groups and not closes and not roles.keys() & {"open", "high"}:
        return groups
    valued = [p for p in spare if names[p] and not is_side_series(names[p])]
    valued = [p for p in valued if numbers.holds_numbers(p)]
    claimed = {p for role in _VALUES for p in roles.get(role, ())}
    others = [p for p in valued if p not in claimed]
    if len(others) == 1 and roles.keys() & set(_VALUES) <= {"volume"}:
        return {"": roles | {"close": others}}
    if closes or "symbol" in roles or not others or claimed:
        return {"": roles}
    _refuse_unnamed_bars(sheet, valued, numbers)
    if len({names[p] for p in valued}) < len(valued):
        raise DataError(f"{sheet.name}: two columns name the same symbol in {names[:12]}")
    sheet.notes.append(f"{sheet.name}: each of {len(valued)} columns is read as a symbol's closes")
    return {names[p]: {"close": [p]} for p in valued}


def _fill_merged(row: list[str]) -> list[str]:
    return pd.Series(row).replace("", None).ffill().fillna("").tolist()


def _group(parts: Mapping[int, tuple[str, str]]) -> dict[str, Roles]:
    """Gather (field, owner) columns by owner, keeping the owners that have a close."""
    groups: dict[str, Roles] = {}
    for position, (field, owner) in parts.items():
        for role in find_roles([field]).keys() & set(_VALUES):
            groups.setdefault(owner, {}).setdefault(role, []).append(position)
    return {owner: g for owner, g in groups.items() if owner and g.keys() & {"close", "adj_close"}}


def _range_columns(values: np.ndarray) -> tuple[int, int] | None:
    """The columns that are the highest and the lowest of nearly every row."""
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values):
        return None
    tops = (values == values.max(axis=1, keepdims=True)).mean(axis=0)
    bottoms = (values == values.min(axis=1, keepdims=True)).mean(axis=0)
    if min(tops[1], bottoms[2]) > 0.75:
        return 1, 2
    found = min(tops.max(), bottoms.max()) > 0.9 and tops.argmax() != bottoms.argmax()
    return (int(tops.argmax()), int(bottoms.argmax())) if found else None


def _refuse_unnamed_bars(sheet: Sheet, valued: list[int], numbers: NumberReader) -> None:
    """A header in an unknown language must not turn one symbol's bars into four symbols."""
    if not 4 <= len(valued) <= 12:
        return
    table = np.column_stack([numbers.read(p) for p in valued])
    for first in range(len(valued) - 3):
        four = table[:, first : first + 4]
        if bounds := _range_columns(four):
            a, b = np.delete(four, bounds, axis=1).T[:2]
            # An open and a close keep changing places; two symbols' prices seldom cross.
            if np.mean(np.diff(a > b)) > 0.15:
                raise DataError(
                    f"{sheet.name}: {sheet.names[:12]} look like one symbol's bars; {_NAME_THEM}"
                )


def _roles_by_position(
    sheet: Sheet, spare: list[int], numbers: NumberReader, stamps: pd.Series
) -> Roles:
    """With no header: a close alone, or four prices and a volume, if their values bear that out."""
    filled = [p for p in spare if sheet.body[p].notna().any() and (sheet.body[p] != "").any()]
    valued = [p for p in filled if numbers.holds_numbers(p)]
    roles = {"symbol": filled[:1]} if filled[:1] != valued[:1] else {}
    if len(valued) == 1:
        return roles | {"close": valued}
    unclear = DataError(
        f"{sheet.name} has no header and its columns are not open, high, low, close, volume; "
        "give their positions from 0, as in columns={'time': 0, 'close': 1}"
    )
    if len(valued) < 4:
        raise unclear
    table = np.column_stack([numbers.read(p) for p in valued[:5]])[stamps.argsort()]
    if (bounds := _range_columns(table[:, :4])) is None:
        raise unclear
    first, last = (i for i in range(4) if i not in bounds)
    opens, closes = table[:, first], table[:, last]
    overnight, two_bars = np.abs(opens[1:] - closes[:-1]), np.abs(closes[1:] - opens[:-1])
    if len(table) > 20 and (overnight > two_bars).sum() > 1.5 * (overnight < two_bars).sum() + 5:
        raise unclear  # the close comes before the open
    with np.errstate(all="ignore"):
        fifth = np.abs(np.diff(np.log(table[:, 4:] / table[:, [last]]), axis=0))
    fifth = fifth[np.isfinite(fifth)]
    if len(valued) > 5 and len(fifth) and np.median(fifth) < 0.01 and np.ptp(table[:, 4]):
        raise unclear  # the fifth follows the price: an adjusted close or a VWAP, not a volume
    order = {"open": first, "high": bounds[0], "low": bounds[1], "close": last, "volume": 4}
    sheet.notes.append(f"{sheet.name} has no header; column {valued[last]} is read as the close")
    return roles | {role: [valued[i]] for role, i in order.items() if i < len(valued)}
