"""Turn a sheet into one row a bar, whether it is long, wide or has no header."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from quantsel.data import header, shapes, vendors
from quantsel.data.fields import NAME_THEM, VALUES, find_trades, read_group
from quantsel.data.names import (
    ADJUSTMENTS,
    OTHER,
    PRICE_COLUMNS,
    Roles,
    find_roles,
    fold,
    may_be_series,
    side_series,
    split_compounds,
)
from quantsel.data.numbers import NumberReader
from quantsel.data.sheet import NoPricesError, Sheet
from quantsel.errors import ConfigError, DataError, unknown

_PRICES = set(PRICE_COLUMNS)
_PARTS = ("year", "month", "day")
_ROLES = ("time", "clock", *_PARTS, "symbol", *VALUES, *ADJUSTMENTS)
_QUOTE_SIDES = ("mid", "bid", "ask", "adj")


def read_bars(
    sheet: Sheet, columns: Mapping[str, str | int | None], fields: Sequence[str] | None
) -> pd.DataFrame:
    """Columns time, symbol (if known) and the values present, indexed by line.

    The other columns that `fields` names, or all if it is None, are kept under marked names.
    """
    header.take_names(sheet, prices=True)
    vendors.name_trades(sheet)
    vendors.decode_values(sheet)
    parts = [header.locate(sheet, at) for role in _PARTS if (at := columns.get(role)) is not None]
    if "time" not in columns:
        header.join_date_parts(sheet, parts or header.named_date_parts(sheet))
    columns = {role: column for role, column in columns.items() if role not in _PARTS}
    if columns.keys() & {"time", "close"} or not (blocks := _blocks(sheet)):
        return _read_block(sheet, columns, fields)
    frames = [_read_block(b, columns, fields).assign(symbol=name) for name, b in blocks.items()]
    sheet.utc_offsets = next(iter(blocks.values())).utc_offsets
    return pd.concat(frames)


def _blocks(sheet: Sheet) -> dict[str, Sheet]:
    """Tables side by side, each with its own dates, as Bloomberg's add-in lays out a sheet."""
    stems = [re.sub(r"[\W_\d]+$", "", name) for name in sheet.names]  # pandas writes Date.1
    time = next(iter(find_roles(stems).get("time", ())), None)
    starts = [p for p, stem in enumerate(stems) if time is not None and stem == stems[time]]
    if len(starts) < 2 or min(np.diff([*starts, len(stems)])) < 2:
        return {}
    if all(sheet.body[p].equals(sheet.body[starts[0]]) for p in starts):
        return {}
    blocks = {}
    for start, stop in pairwise([*starts, len(stems)]):
        names = [stems[start], *sheet.names[start + 1 : stop]]
        # The symbol is the name of a lone column that is not a field, or else the title above.
        own = [name for name in names[1:] if name]
        lone = len(own) == 1 and not find_roles([re.sub(r"\.\d+$", "", own[0])])
        above = [cell for row in sheet.header.values() for cell in row[start:stop] if cell]
        symbol = next(iter(own if lone else above), "")
        if not symbol or symbol in blocks:
            raise DataError(
                f"{sheet.name} has several columns of dates but no symbol above each; "
                "choose one table, as in columns={'time': 0, 'close': 1}"
            )
        body = sheet.body.iloc[:, start:stop].set_axis(range(stop - start), axis=1)
        blocks[symbol] = replace(sheet, body=body, names=names, header={})
    return blocks


def _read_block(
    sheet: Sheet, columns: Mapping[str, str | int | None], fields: Sequence[str] | None
) -> pd.DataFrame:
    named = find_roles(["" if name in sheet.kept else name for name in sheet.names])
    named["symbol"] = [p for p in named.get("symbol", ()) if not header.holds_decimals(sheet, p)]
    if "time" in named and header.holds_dates(sheet, 0):  # "TS" may be a ticker, not a timestamp
        named["time"] = [p for p in named["time"] if not header.holds_decimals(sheet, p)]
    roles = _override(sheet, named, columns)
    time, clock = header.time_columns(sheet, roles)
    if time is None:
        time = _undeclared_time(sheet, roles)
    if clock is None and not sheet.names and _packed_clock_follows(sheet, time):
        clock = time + 1
    stamps = header.take_stamps(sheet, time, clock)
    numbers = NumberReader(sheet)
    spent = {time, clock, *roles.get("symbol", ()), *roles.get("time", ())}
    spare = [p for p in sheet.body.columns if p not in spent]
    left_out = {role for role, column in columns.items() if column is None}
    chosen = {role: roles[role] for role in roles.keys() & ADJUSTMENTS}
    if "close" in columns:
        groups = {"": roles}
    elif sheet.names:
        groups = _named_groups(sheet, roles, spare, numbers, stamps)
        groups = {s: {r: g[r] for r in g if r not in left_out} for s, g in groups.items()}
    else:
        roles = _override(sheet, shapes.roles_by_position(sheet, spare, numbers, stamps), columns)
        groups = {"": roles}
    if len(groups) > 1:
        _refuse_other_dates(sheet, time, groups)
    else:
        groups = {s: find_trades(sheet, group | chosen, stamps) for s, group in groups.items()}
    keys = {time, clock, *roles.get("symbol", ())[:1]}
    if len(groups) > 1:
        taken = keys | {p for group in groups.values() for found in group.values() for p in found}
        sheet.unused |= {
            name: None for p, name in enumerate(sheet.names) if name and p not in taken
        }
    frames = []
    for group in groups.values():
        others = {role.removeprefix(OTHER): p for role, (p, *_) in group.items() if OTHER in role}
        if len(groups) == 1:
            names = sheet.names or [f"column {p}" for p in sheet.body.columns]
            others = {name: p for p, name in enumerate(names) if name and p not in keys}
        values = read_group(sheet, group, others, left_out, fields, numbers)
        bars = pd.DataFrame({"time": stamps, **values}, copy=False)
        if sheet.trades and stamps.iloc[0] > stamps.iloc[-1]:
            bars = bars[::-1]  # or the trades that share a stamp would stay newest first
        frames.append(bars)
    if len(groups) > 1:
        return _stack_symbols(sheet, dict(zip(groups, frames, strict=True)))
    if "symbol" in roles:
        needed = values["close"].notna()
        bars["symbol"] = header.read_symbols(sheet, roles["symbol"][0], stamps, needed)
    elif symbol := next(iter(groups)):
        bars["symbol"] = symbol
    return bars


def _stack_symbols(sheet: Sheet, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Before its listing and on its holidays, a symbol of a wide table has no bar to miss."""
    symbols = pd.Categorical(list(frames)).repeat(len(sheet.body))
    bars = pd.concat(frames.values()).assign(symbol=symbols).dropna(subset="close")
    if empty := sorted(frames.keys() - set(bars["symbol"].unique())):
        sheet.notes.append(f"{sheet.name}: left out, with no prices: {', '.join(empty)}")
    return bars.assign(symbol=bars["symbol"].cat.remove_unused_categories())


def _refuse_other_dates(sheet: Sheet, time: int, groups: dict[str, Roles]) -> None:
    """A column of dates between two symbols' prices belongs to the second."""
    used = [p for g in groups.values() for role in g.keys() & VALUES for p in g[role]]
    for other in range(min(used), max(used)):
        if header.holds_dates(sheet, other):
            differs = sheet.body[other].astype("str") != sheet.body[time].astype("str")
            problem = "is not the row's date; give every table's date column the same name"
            sheet.refuse(sheet.body[other], differs, problem)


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
    busy = {position for role in VALUES for position in roles.get(role, ())}
    leading = [p for p in sheet.body.columns[:2] if p not in busy]
    for position in leading:
        cells = pd.to_numeric(sheet.body[position].iloc[:50], errors="coerce").dropna()
        steady = cells.is_monotonic_increasing or cells.is_monotonic_decreasing
        serials = position == 0 and len(cells) > 9 and steady and cells.between(2e4, 6e4).all()
        if serials or sheet.dialect.date_format or header.holds_date_numbers(sheet, position):
            return int(position)
    error = DataError if busy or not sheet.names else NoPricesError
    raise error(
        f"{sheet.name} has no column of dates; name one with columns={{'time': ...}}, "
        "or three as 'year', 'month' and 'day'"
    )


def _packed_clock_follows(sheet: Sheet, time: int) -> bool:
    """As in 20240131,0930,open,high,low,close: the dates repeat and whole numbers follow."""
    if sheet.body.shape[1] < time + 6 or sheet.body[time].is_unique:
        return False
    after = sheet.body[time + 1].iloc[:50].astype("str")
    return bool(after.str.fullmatch(r"\d{1,6}(\.0)?").all())


def _named_groups(
    sheet: Sheet, roles: Roles, spare: list[int], numbers: NumberReader, stamps: pd.Series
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
    if roles.keys() >= _PRICES:
        return {"": roles}
    if "close" not in roles:
        groups = _group(split_compounds({p: names[p] for p in spare}))
        quotes = {fold(owner): group for owner, group in groups.items()}
        quoted = [side for side in _QUOTE_SIDES if side in quotes]
        # BID.Close beside AAPL.Close is a ticker. A bid with an ask is a quote, and may have
        # two more groups of columns beside it, such as the spread and the trades.
        if quoted and len(quotes) - len(quoted) <= (2 if len(quoted) > 1 else 0):
            side = quoted[0]
            sheet.notes.append(f"{sheet.name}: only the {side} prices are used")
            return {"": {role: roles[role] for role in roles.keys() - _PRICES} | quotes[side]}
        if groups and not closes and not roles.keys() & {"open", "high"}:
            return groups
    valued = [p for p in spare if names[p] and numbers.holds_numbers(p)]
    sides = side_series(names)
    fields = [p for p in valued if p not in sides]
    roles = roles | shapes.roles_by_shape(sheet, roles, fields, numbers, stamps)
    if roles.keys() & {"close", "adj_close"}:
        return {"": roles}
    return _lone_closes(sheet, roles, valued, numbers)


def _lone_closes(
    sheet: Sheet, roles: Roles, valued: list[int], numbers: NumberReader
) -> dict[str, Roles]:
    """Where no column is called a close, each that has no other job holds a symbol's closes."""
    names = sheet.names
    claimed = side_series(names) | {p for role in VALUES for p in roles.get(role, ())}
    closes = [p for p in valued if p not in claimed]
    quotes = [p for side in _QUOTE_SIDES for p in valued if p in claimed and fold(names[p]) == side]
    doubtful = {p for p in claimed if may_be_series(names[p]) and header.holds_decimals(sheet, p)}
    own = shapes.own_prices(valued, numbers) if doubtful or quotes else set()
    if len(more := sorted({*closes, *doubtful & own})) > 1:
        closes = more
    if not closes or len(set(quotes) - own) > 1:  # a bid and an ask that move as one
        closes = quotes[:1]
    fields = {role for role in VALUES if set(roles.get(role, ())) - set(closes)}
    if len(closes) == 1 and fields <= {"volume", "member"}:
        return {"": roles | {"close": closes}}
    if fields or "symbol" in roles or not closes:
        return {"": roles}
    if shapes.may_be_bars(closes, numbers):
        raise DataError(f"{sheet.name}: {names[:12]} look like one symbol's bars; {NAME_THEM}")
    if len({names[p] for p in closes}) < len(closes):
        raise DataError(f"{sheet.name}: two columns name the same symbol in {names[:12]}")
    sheet.notes.append(f"{sheet.name}: each of {len(closes)} columns is read as a symbol's closes")
    return {names[p]: {"close": [p]} for p in closes}


def _fill_merged(row: list[str]) -> list[str]:
    return pd.Series(row).replace("", None).ffill().fillna("").tolist()


def _group(parts: Mapping[int, tuple[str, str]]) -> dict[str, Roles]:
    """Gather (field, owner) columns by owner, keeping the owners that have a close."""
    groups: dict[str, Roles] = {}
    for position, (field, owner) in parts.items():
        for role in [*find_roles([field]).keys() & set(VALUES), OTHER + field]:
            groups.setdefault(owner, {}).setdefault(role, []).append(position)
    return {owner: g for owner, g in groups.items() if owner and g.keys() & {"close", "adj_close"}}
