"""The compiled loop that turns target weights into vectorbt orders.

Bands, holding times and stops depend on the account's state, and a stop can follow its entry within
one bar. vectorbt's simulators that allow this compile again in every process, so this loop fills
the orders, in records that vectorbt reads. It calls no compiled code of another file, because
Numba's cache would not notice when that changed.
"""

from typing import Any

import numpy as np
from numba import njit

RUIN = 1e-6  # share of the starting cash below which the account is closed
DUST = 1e-9  # share of equity too small to trade

POSITION = np.dtype(
    [
        ("size", "f8"),
        ("entry", "f8"),  # average fill price
        ("age", "i8"),  # the symbol's closes since the position was opened, or after a stop's bar
        ("mark", "f8"),  # latest price
        ("latest", "f8"),  # latest weight given, which a schedule may not have taken up yet
        ("target", "f8"),
        ("served", "f8"),  # the target at the last rebalance that could trade this symbol
        ("goal", "f8"),  # the size that the current rebalance aims at
        ("stopped", "f8"),  # the side that a stop closed, while it may not be taken again
        ("free", "?"),  # may trade on this bar
    ],
    align=True,
)
ACCOUNT = np.dtype([("cash", "f8"), ("bar", "i8"), ("orders", "i8"), ("exits", "i8")])


@njit(cache=True)
def _execute(
    account: Any, held: Any, column: int, size: float, price: float, rules: Any, records: Any
) -> None:
    """Fill one signed order and book it."""
    before, price = held.size, price * (1 + np.sign(size) * rules.slippage)
    paid = abs(size) * price
    account.cash -= size * price + paid * rules.fees
    held.size += size
    if before * held.size <= 0:
        held.entry, held.age = price, 0
    elif before * size > 0:
        held.entry = (held.entry * abs(before) + paid) / abs(held.size)
    account.exits += before * size < 0
    if account.orders < len(records):
        record = records[account.orders]
        record["id"], record["col"], record["idx"] = account.orders, column, account.bar
        record["size"], record["price"] = abs(size), price
        record["fees"], record["side"] = paid * rules.fees, size < 0
    account.orders += 1


@njit(cache=True)
def _aim(book: Any, equity: float, band: float) -> tuple[float, float]:
    """Set each goal; return the exposure that the goals add, and the room that there is for it."""
    added, room = 0.0, equity
    for held in book:
        held.goal = held.size
        if held.free:
            goal = held.target * equity / held.mark
            if goal * held.size <= 0 or abs(goal - held.size) * held.mark > (band + DUST) * equity:
                held.goal = goal
        kept = _kept(held)
        added += abs(held.goal - kept) * held.mark
        room -= abs(kept) * held.mark
    return added, max(room, 0.0)


@njit(cache=True)
def _kept(held: Any) -> float:
    """The part of a position that its goal leaves in place."""
    if held.goal * held.size <= 0:
        return 0.0
    return held.goal if abs(held.goal) < abs(held.size) else held.size


@njit(cache=True)
def _rebalance(account: Any, book: Any, rules: Any, records: Any) -> None:
    """Trade the free symbols to their targets: sales first, so that they pay for the purchases."""
    equity = _equity(account, book)
    added, room = _aim(book, equity, rules.band)
    if added - room > (rules.band + DUST) * equity:  # small drifts add up and crowd out an entry
        added, room = _aim(book, equity, 0.0)
    covers, purchases = 0.0, 0.0
    for column, held in enumerate(book):
        if added > room + DUST * equity:  # the rest is tied up in symbols that cannot trade yet
            held.goal = _kept(held) + (held.goal - _kept(held)) * room / added
        if held.free:
            held.served = held.target
        if held.goal < held.size:
            _execute(account, held, column, held.goal - held.size, held.mark, rules, records)
            held.goal = held.size
        covers += (min(held.goal, 0.0) - min(held.size, 0.0)) * held.mark
        purchases += (max(held.goal, 0.0) - max(held.size, 0.0)) * held.mark
    # Costs come out of every purchase alike, so the order of the columns does not matter.
    budget = max(account.cash / ((1 + rules.slippage) * (1 + rules.fees)) - covers, 0.0)
    shortfall = 1 - budget / purchases if purchases > budget else 0.0
    for column, held in enumerate(book):
        held.goal -= shortfall * (max(held.goal, 0.0) - max(held.size, 0.0))
        if (held.goal - held.size) * held.mark > DUST * equity or held.size < held.goal == 0:
            _execute(account, held, column, held.goal - held.size, held.mark, rules, records)


@njit(cache=True)
def _stop_out(account: Any, book: Any, highs: Any, lows: Any, rules: Any, records: Any) -> None:
    """Close what these prices stop. A gap fills at the open, and a tie goes to the loss."""
    for column, held in enumerate(book):
        side = np.sign(held.size)
        if side == 0 or np.isnan(highs[column]):
            continue
        loss = held.entry * (1 - side * rules.stop_loss)
        profit = held.entry * (1 + side * rules.take_profit)
        worst, best = (lows[column], highs[column]) if side > 0 else (highs[column], lows[column])
        if side * (held.mark - loss) <= 0 or side * (held.mark - profit) >= 0:
            price = held.mark
        elif side * (worst - loss) <= 0:
            price = loss
        elif side * (best - profit) >= 0:
            price = profit
        else:
            continue
        _execute(account, held, column, -held.size, price, rules, records)
        held.served, held.stopped, held.age = np.nan, side, -1
        held.free = held.target * side < 0  # a reversal need not wait for the next bar


@njit(cache=True)
def _equity(account: Any, book: Any) -> float:
    """What the account is worth at the latest prices."""
    equity = account.cash
    for held in book:
        equity += held.size * held.mark
    return equity


@njit(cache=True)
def _liquidate(account: Any, book: Any, rules: Any, records: Any) -> None:
    """Close everything. Shorts are bought in no higher than the price that leaves zero equity."""
    owed = 0.0
    for column, held in enumerate(book):
        if held.size > 0:
            _execute(account, held, column, -held.size, held.mark, rules, records)
        owed -= held.size * held.mark * (1 + rules.slippage) * (1 + rules.fees)
    payable = min(1.0, max(account.cash / owed, DUST)) if owed > 0 else 1.0
    for column, held in enumerate(book):
        if held.size < 0:
            _execute(account, held, column, -held.size, held.mark * payable, rules, records)


@njit(cache=True, nogil=True)
def simulate(
    quotes: Any, weights: Any, schedule: Any, rules: Any, returns: Any, records: Any
) -> tuple[int, int]:
    """Trade `weights` (time x symbol) and return the numbers of orders and of trades.

    Each bar's return goes into `returns`, which starts as zeros, and as many orders as fit go into
    `records`. Trades are counted as vectorbt does: one for each reduction, and each open position.
    """
    opens, highs, lows, closes, last_bars = quotes
    length, width = weights.shape
    book, account = np.zeros(width, POSITION), np.zeros(1, ACCOUNT)[0]
    account.cash = previous = rules.cash
    has_stops = min(rules.stop_loss, rules.take_profit) < np.inf
    ruin = RUIN * rules.cash
    for t in range(1, length):
        account.bar = t
        due = schedule[t] if rules.scheduled else rules.band > 0
        for s in range(width):
            held = book[s]
            if not np.isnan(weights[t - 1, s]):
                held.latest = weights[t - 1, s]
            if schedule[t]:
                held.target = held.latest
                if held.target * held.stopped <= 0 or held.age >= rules.cooldown:
                    held.stopped = 0.0
            held.free = False
            if not np.isnan(opens[t, s]):
                held.mark = opens[t, s]
                held.free = not held.stopped and (held.size == 0 or held.age >= rules.min_hold)
            due |= held.free and held.target != held.served

        if _equity(account, book) > ruin:
            if has_stops:  # first, or a purchase at the gap would move the level out of reach
                _stop_out(account, book, opens[t], opens[t], rules, records)
            if due:
                _rebalance(account, book, rules, records)
            if has_stops:
                _stop_out(account, book, highs[t], lows[t], rules, records)
            for s in range(width):
                if not np.isnan(closes[t, s]):
                    book[s].mark, book[s].age = closes[t, s], book[s].age + 1
            for s in range(width):
                delisted = t == last_bars[s] < length - 1 and book[s].size != 0
                if delisted and _equity(account, book) > ruin:
                    _execute(account, book[s], s, -book[s].size, book[s].mark, rules, records)

        equity = _equity(account, book)
        if equity <= ruin:
            _liquidate(account, book, rules, records)
            returns[t] = max(account.cash, 0.0) / previous - 1
            break
        returns[t], previous = equity / previous - 1, equity

    still_open = 0
    for held in book:
        still_open += held.size != 0
    return account.orders, account.exits + still_open
