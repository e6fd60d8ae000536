"""Recognise bars by their values, where a file has no header or one with unknown names."""

from itertools import combinations

import numpy as np
import pandas as pd

from quantsel.data.names import FIELDS, Roles, is_average
from quantsel.data.numbers import NumberReader
from quantsel.data.sheet import Sheet
from quantsel.data.spacing import are_ticks
from quantsel.errors import DataError

_MOST_COLUMNS, _FEWEST_ROWS = 16, 20
# From bar to bar, a price's ratio to the close changes by less than 1%, and a volume's by over 10%.
_LIKE_A_PRICE, _LIKE_A_VOLUME = 0.01, 0.1
_SHADOW = 0.03  # a bar's prices are usually within this share of each other
_WIDEST_RANGE = 6  # in usual moves of the close; a bar's range is about two


def roles_by_position(
    sheet: Sheet, spare: list[int], numbers: NumberReader, stamps: pd.Series
) -> Roles:
    """With no header: a close alone, or four prices and a volume, if their values bear that out."""
    filled = [p for p in spare if sheet.body[p].notna().any() and (sheet.body[p] != "").any()]
    valued = [p for p in filled if numbers.holds_numbers(p)]
    roles = {"symbol": filled[:1]} if filled[:1] != valued[:1] else {}
    if len(valued) == 1:
        return roles | {"close": valued}
    if len(valued) == 2 and not roles and are_ticks(stamps):  # trades, as Kraken gives them
        price, size = _values(sheet, valued, numbers, stamps, roles).T
        if _wander(size, 1.0) > _LIKE_A_VOLUME and not _wander(price, 1.0) > _LIKE_A_VOLUME:
            return roles | {"close": valued[:1], "volume": valued[1:]}
    unclear = DataError(
        f"{sheet.name} has no header and its columns are not open, high, low, close, volume; "
        "give their positions from 0, as in columns={'time': 0, 'close': 1}"
    )
    if len(valued) < 4:
        raise unclear
    table = _values(sheet, valued[:6], numbers, stamps, roles)
    if (order := _bar_order(table[:, :4])) is None:
        raise unclear
    opens, closes = table[:, order[0]], table[:, order[3]]
    if len(valued) > 5 and _is_mean_price(table[:, 4], table[:, order], len(valued) > 6):
        del valued[4]
        table = np.delete(table, 4, axis=1)
    overnight, two_bars = np.abs(opens[1:] - closes[:-1]), np.abs(closes[1:] - opens[:-1])
    late_opens = (overnight > two_bars).sum() > 1.5 * (overnight < two_bars).sum() + 5
    if (len(table) > _FEWEST_ROWS and late_opens) or (
        len(valued) > 5 and _wander(table[:, 4], closes) < _LIKE_A_PRICE
    ):
        raise unclear
    found = [valued[i] for i in order] + valued[4:5]
    sheet.notes.append(f"{sheet.name} has no header; column {found[3]} is read as the close")
    return roles | {role: [p] for role, p in zip(FIELDS, found, strict=False)}


def roles_by_shape(
    sheet: Sheet, roles: Roles, valued: list[int], numbers: NumberReader, stamps: pd.Series
) -> Roles:
    """The roles that unknown names leave open, if four neighbouring columns can only be bars."""
    if not 4 <= len(valued) <= _MOST_COLUMNS:
        return {}
    try:
        table = _values(sheet, valued, numbers, stamps, roles)
    except DataError:  # in a column that may not be needed; if it is, reading it says so
        return {}
    named = {p: role for role, positions in roles.items() for p in positions}
    readings = []
    for first in range(len(valued) - 3):
        if (order := _bar_order(table[:, first : first + 4])) is None:
            continue
        for turn in (order, [order[3], *order[1:3], order[0]]):
            found = {role: valued[first + i] for role, i in zip(FIELDS, turn, strict=False)}
            agrees = all(
                roles[role][0] == p
                if role in roles
                else p not in named and not is_average(sheet.names[p])
                for role, p in found.items()
            )
            if agrees and _trades_like_bars(table[:, first:][:, turn], roles):
                readings.append((found, first + 4))
    if len(readings) != 1:
        return {}
    found, after = readings[0]
    if "close" not in roles and after < len(valued) and valued[after] not in named:
        wander = _wander(table[:, after], table[:, valued.index(found["close"])])
        if wander < _LIKE_A_PRICE:
            return {}  # perhaps an adjusted close, which must not be passed over
        if wander > _LIKE_A_VOLUME and (table[:, after] >= 0).mean() > 0.5:
            found["volume"] = valued[after]
    new = {role: p for role, p in found.items() if role not in roles}
    words = ", ".join(f"{sheet.label(p)} as the {role}" for role, p in new.items())
    sheet.notes.append(f"{sheet.name}: going by their values, read {words}; see columns")
    return {role: [p] for role, p in new.items()}


def may_be_bars(valued: list[int], numbers: NumberReader) -> bool:
    """Whether columns that would otherwise be several symbols' closes could be one's bars."""
    if len(valued) > _MOST_COLUMNS:
        return False
    table = np.column_stack([numbers.read(p) for p in valued])
    volumes = (np.all(x % 1 == 0) and _wander(x, 1.0) > 1.5 * _LIKE_A_VOLUME for x in table.T)
    if len(table) >= _FEWEST_ROWS and any(volumes):
        return True
    for chosen in combinations(range(len(valued)), 4):
        if chosen[3] - chosen[0] > 4:  # a volume may stand among them, but no more
            continue
        four = table[:, chosen]
        # An open and a close keep changing places; two symbols' prices seldom cross.
        order = _bar_order(four)
        if order and len(four) > 1 and np.diff(four[:, order[0]] > four[:, order[3]]).mean() > 0.15:
            return True
    return False


def own_prices(valued: list[int], numbers: NumberReader) -> set[int]:
    """The columns that move like a price, and do not shadow another as a low or an ask does."""
    table = pd.DataFrame({p: numbers.read(p) for p in valued})
    positive = table.loc[:, ~(table <= 0).any()]
    steady = [p for p, x in positive.items() if _wander(x.dropna().to_numpy(), 1) < _LIKE_A_VOLUME]
    if len(valued) > _MOST_COLUMNS:
        return set(steady)
    near = {p: (table.div(table[p], axis=0) - 1).abs().median() < _SHADOW for p in steady}
    return {p for p in steady if near[p].sum() == 1}


def _values(
    sheet: Sheet, positions: list[int], numbers: NumberReader, stamps: pd.Series, roles: Roles
) -> np.ndarray:
    """The columns' numbers, symbol by symbol and oldest first."""
    symbols = [pd.factorize(sheet.body[p])[0] for p in roles.get("symbol", [])[:1]]
    return np.column_stack([numbers.read(p) for p in positions])[np.lexsort([stamps, *symbols])]


def _bar_order(four: np.ndarray) -> list[int] | None:
    """Open, high, low and close among four columns, taking the open to precede the close."""
    four = four[np.isfinite(four).all(axis=1)]
    if not len(four):
        return None
    tops = (four == four.max(axis=1, keepdims=True)).mean(axis=0)
    bottoms = (four == four.min(axis=1, keepdims=True)).mean(axis=0)
    high, low = int(tops.argmax()), int(bottoms.argmax())
    if min(tops[1], bottoms[2]) > 0.75:
        high, low = 1, 2
    elif min(tops[high], bottoms[low]) <= 0.9 or high == low:
        return None
    first, last = (i for i in range(4) if i not in (high, low))
    bars = four[:, [first, high, low, last]]
    # A volume also lies above or below every price, but nowhere near it.
    near = np.median(bars[:, 1] - bars[:, 2]) <= np.median(np.abs(bars[:, 3])) / 2
    return [first, high, low, last] if near or _has_a_bars_range(bars) else None


def _is_mean_price(values: np.ndarray, bars: np.ndarray, like_kraken: bool) -> bool:
    """Whether the column after the prices is a VWAP, and not a volume or an adjusted close.

    An adjusted close can lie within the bars too, but it is never above the close, and it is not
    followed by both a volume and a count of trades, as Kraken's VWAP is.
    """
    _, high, low, close = bars.T
    within = ((values <= high * 1.0001) & (values >= low / 1.0001))[values > 0]
    return bool(within.any() and within.mean() > 0.9 and (like_kraken or (values > close).any()))


def _has_a_bars_range(bars: np.ndarray) -> bool:
    moves = np.abs(np.diff(bars[:, 3]))
    return bool(np.median(bars[:, 1] - bars[:, 2]) * len(moves) < _WIDEST_RANGE * moves.sum())


def _trades_like_bars(bars: np.ndarray, roles: Roles) -> bool:
    """Bands are wider than a range, and an average price lies further from the last close."""
    bars = bars[np.isfinite(bars).all(axis=1)]
    if len(bars) < _FEWEST_ROWS or not _has_a_bars_range(bars):
        return False
    opens, closes = bars[:, 0], bars[:, 3]
    overnight, body = np.median(np.abs(opens[1:] - closes[:-1])), np.median(np.abs(closes - opens))
    return roles.keys() >= {"open", "close"} or bool(overnight < 0.8 * body)


def _wander(values: np.ndarray, closes: np.ndarray | float) -> float:
    """The usual change in a column's ratio to the close, when it moves. NaN for a constant."""
    with np.errstate(all="ignore"):
        changes = np.abs(np.diff(np.log(values / closes)))
        changes = changes[np.isfinite(changes) & (np.diff(values) != 0)]
    return float(np.median(changes)) if len(changes) else np.nan
