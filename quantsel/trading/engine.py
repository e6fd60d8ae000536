"""The compiled loop that trades target weights.

Bands, holding times and stops depend on the account's state, and a stop can follow its entry within
one bar. vectorbt's simulators that allow this compile again in every process, so this loop fills
the orders, and vectorbt reads its records. It calls no compiled code of another file, because
Numba's cache would not notice when that changed.

Each bar goes: financing since the last bar, exits and orders at the open, stops within the bar, and
at the close the decision of what to trade next. Nothing reads a later bar.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from quantsel.trading.market import STUCK_DAYS

RUIN = 1e-6  # share of the starting cash below which the account is closed
DUST = 1e-9  # share of equity too small to trade
WORST_SLIPPAGE = 0.5

_compiled = njit(cache=True, nogil=True)


@_compiled
def _at(rates: Any, bar: int, column: int) -> float:
    """A cell of a time x symbol table, in which a lone row or column stands for all."""
    return rates[min(bar, rates.shape[0] - 1), min(column, rates.shape[1] - 1)]


@_compiled
def _fill_price(held: Any, size: float, price: float) -> float:
    slippage = min(held.slippage + held.impact * np.sqrt(abs(size)), WORST_SLIPPAGE)
    return price * (1 + np.sign(size) * slippage)


@_compiled
def _note(account: Any, held: Any, size: float, price: float, fees: float, orders: Any) -> None:
    if account.orders < len(orders):
        order = orders[account.orders]
        order.column, order.bar = held.column, account.bar
        order.size, order.price, order.fees = size, price, fees
    account.orders += 1


@_compiled
def _fill(account: Any, held: Any, size: float, price: float, orders: Any, trades: Any) -> None:
    """Fill one signed order and book it. A reversal ends one round trip and starts another."""
    before, price = held.size, _fill_price(held, size, price)
    value = abs(size) * price
    account.cash -= size * price + value * held.fee
    account.turnover += value / account.equity
    _note(account, held, size, price, value * held.fee, orders)
    removed = min(abs(size), abs(before)) if before * size < 0 else 0.0
    added = abs(size) - removed
    held.size += size
    held.proceeds += removed * price
    held.fees += removed * price * held.fee
    if before * held.size > 0:
        account.rebalances += 1
    else:
        if before != 0:
            held.closed = account.bar
            if account.closed < len(trades):
                trades[account.closed] = held
            account.closed += 1
        account.trades += held.size != 0
        held.side, held.decided, held.opened = np.sign(size), held.signalled, account.bar
        held.shares = held.outlay = held.proceeds = held.fees = held.financing = 0.0
        held.age, held.peak, held.leaving = 0, price, False
    if added > 0:
        held.entry += (price - held.entry) * min(added / abs(held.size), 1.0)
        held.shares += added
        held.outlay += added * price
        held.fees += added * price * held.fee


@_compiled
def _kept(size: float, goal: float) -> float:
    """The part of a position that its goal leaves in place."""
    if goal * size <= 0:
        return 0.0
    return goal if abs(goal) < abs(size) else size


@_compiled
def _rebalance(account: Any, book: Any, limits: Any, orders: Any, trades: Any) -> None:
    """Trade what is due to its target: sales first, so that they pay for the purchases."""
    equity = account.cash
    for held in book:
        equity += held.size * held.mark
    added, room = 0.0, limits.max_leverage * equity
    credit = room - equity
    for held in book:
        held.goal = held.size
        if held.tradable and (held.due or held.underfilled):
            held.due = held.underfilled = False
            goal = held.target * equity / held.mark
            if goal * held.size <= 0 or abs(goal - held.size) * held.mark > DUST * equity:
                held.goal = goal
        kept = _kept(held.size, held.goal)
        added += abs(held.goal - kept) * held.mark
        if held.idle < STUCK_DAYS:
            room -= abs(kept) * held.mark
        else:  # borrow against it, so that one long halt does not freeze the rest
            credit += max(kept, 0.0) * held.mark
    room, covers, purchases = max(room, 0.0), 0.0, 0.0
    for held in book:
        if held.goal == held.size:
            continue
        kept = _kept(held.size, held.goal)
        if added > room + DUST * equity and held.goal != kept:  # the rest cannot be sold yet
            held.goal = kept + (held.goal - kept) * (room / added if room > DUST * equity else 0.0)
            held.underfilled = held.goal == 0 or not limits.drifts
        price = _fill_price(held, held.goal - held.size, held.mark)
        if limits.drifts and kept == 0:  # as in vectorbt, an entry's share includes its costs
            closing = abs(held.size) * (abs(price - held.mark) + price * held.fee)
            held.goal *= (1 - closing / equity) * held.mark / (price * (1 + held.fee))
        if held.goal < held.size:
            _fill(account, held, held.goal - held.size, held.mark, orders, trades)
            held.goal = held.size
        covers += (min(held.goal, 0.0) - min(held.size, 0.0)) * price * (1 + held.fee)
        purchases += (max(held.goal, 0.0) - max(held.size, 0.0)) * price * (1 + held.fee)
    # Costs come out of every purchase alike, so the order of the columns does not matter.
    budget = max(account.cash + credit - covers, 0.0)
    shortfall = 1 - budget / purchases if purchases > budget else 0.0
    for held in book:
        held.goal -= shortfall * (max(held.goal, 0.0) - max(held.size, 0.0))
        if (held.goal - held.size) * held.mark > DUST * equity or held.size < held.goal == 0:
            _fill(account, held, held.goal - held.size, held.mark, orders, trades)


@register_jitable
def stop_levels(held: Any, limits: Any) -> tuple[Any, Any]:
    """The prices at which a position is closed at a loss and at a profit."""
    side = held.side
    fixed = held.entry * (side - limits.stop_loss)
    trailing = held.peak * (side - limits.trailing_stop)
    return side * np.maximum(fixed, trailing), held.entry * (1 + side * limits.take_profit)


@_compiled
def _stop_price(held: Any, high: float, low: float, limits: Any) -> float:
    """The level that a bar's range touches, or NaN. If it touches both, the loss counts."""
    loss, profit = stop_levels(held, limits)
    worst, best = (low, high) if held.side > 0 else (high, low)
    if held.side * (worst - loss) <= 0:
        return loss
    return profit if held.side * (best - profit) >= 0 else np.nan


@_compiled
def _stand_aside(held: Any, side: float, limits: Any) -> None:
    """After a forced exit, keep off that side. A reversal that is due need not wait."""
    held.due, held.underfilled = held.due and held.target * side < 0, False
    if not held.due:
        held.served, held.stopped, held.age = np.nan, side, -1
    _forget_entry(held, side, limits)


@_compiled
def _forget_entry(held: Any, side: float, limits: Any) -> None:
    """A trade that came from an entry signal is over, and only a new one starts another."""
    if limits.signals and held.latest * side > 0:
        held.latest = 0.0
    if limits.signals and held.target * side > 0:
        held.target = 0.0


@_compiled
def _movable(held: Any, limits: Any) -> bool:
    return held.stopped == 0 and (held.size == 0 or held.age >= limits.min_hold or held.leaving)


@_compiled
def _take_up(held: Any, weight: float, scheduled: bool, bar: int, limits: Any) -> bool:
    """Set a symbol's target at a close, and say whether that calls for an order."""
    before = held.target
    if not (np.isnan(weight) or (limits.signals and weight * held.latest > 0)):
        held.latest = weight
    if scheduled:
        held.target = held.latest
        if held.target * held.stopped <= 0 or held.age >= limits.cooldown:
            held.stopped = 0.0
    if held.size != 0 and (held.leaving or held.outside or held.age >= limits.max_hold):
        held.leaving = True
        _forget_entry(held, held.side, limits)
    if held.outside:
        held.target = 0.0
        _forget_entry(held, held.latest, limits)
    if held.target * before <= 0:
        held.signalled = bar
    if held.target == held.served or not _movable(held, limits):
        return False
    held.due, held.served = True, held.target
    return True


@_compiled
def _apply_band(book: Any, equity: float, limits: Any) -> None:
    """Call off the orders that are within the band, unless their drifts crowd out an entry."""
    added, room = 0.0, limits.max_leverage
    for held in book:
        weight = goal = held.size * held.mark / equity
        far = held.target * weight <= 0 or abs(held.target - weight) > limits.band + DUST
        if held.due and far:
            goal = held.target
        held.goal = goal
        added += abs(goal - _kept(weight, goal))
        room -= abs(_kept(weight, goal)) * (held.idle < STUCK_DAYS)
    if added - max(room, 0.0) <= limits.band + DUST:
        for held in book:
            held.due = held.due and held.goal != held.size * held.mark / equity


@_compiled
def simulate(
    quotes: Any, costs: Any, weights: Any, schedule: Any, bars: Any, state: Any, log: Any
) -> None:
    """Carry `state` (limits, account, book) through the `bars` (first, past the last).

    `log` takes each bar's return, as many orders and round trips as fit, and two time x symbol
    tables unless they are empty: financing paid, with a last column for the account's interest,
    and the trade wanted after each close, as its side times one more than the bar that decided it.
    """
    opens, highs, lows, closes, member, days = quotes
    fees, slippage, impact, borrow_fee, funding, cash_rate, margin_rate = costs
    returns, orders, trades, financing, wanted = log
    limits, account, book = state[0][0], state[1][0], state[2]
    has_stops = min(limits.stop_loss, limits.trailing_stop, limits.take_profit) < np.inf
    width, ruin = len(book), RUIN * limits.cash
    for t in range(bars[0], bars[1]):
        if account.ruined:
            return
        account.bar = t
        balance, worth, paid, due = account.cash, 0.0, 0.0, account.retry
        for s in range(width):
            held = book[s]
            if held.absent:
                balance += held.size * held.mark
                if not np.isnan(closes[t, s]):  # it is back, so its owner does bear the gap
                    held.absent = False
                    _note(account, held, held.size, held.mark, 0.0, orders)
            elif held.size != 0:
                rate = _at(funding, t, s) - (held.size < 0) * _at(borrow_fee, t, s)
                charge = held.size * held.mark * rate
                held.financing += charge
                paid += charge
                if len(financing):
                    financing[t, s] = charge
            held.tradable = not np.isnan(opens[t, s])
            if held.tradable:
                held.mark, held.idle, held.fee = opens[t, s], 0.0, _at(fees, t, s)
                held.slippage, held.impact = _at(slippage, t, s), _at(impact, t, s)
                due |= held.due
            worth += held.size * held.mark
        interest = balance * (_at(cash_rate, t, 0) if balance > 0 else _at(margin_rate, t, 0))
        account.cash += interest - paid
        account.financing += (paid - interest) / account.equity
        account.retry = False

        if account.cash + worth > ruin:
            for s in range(width):  # first, or a purchase at a gap would move the level away
                held = book[s]
                if held.size == 0 or not held.tradable:
                    continue
                gapped = has_stops and _stop_price(held, held.mark, held.mark, limits) > 0
                if gapped or held.leaving:
                    side = held.side
                    _fill(account, held, -held.size, held.mark, orders, trades)
                    _stand_aside(held, side, limits)
                    due |= held.outside
            if due:
                _rebalance(account, book, limits, orders, trades)
            worth = 0.0
            for s in range(width):
                held, has_bar = book[s], not np.isnan(closes[t, s])
                if has_stops and has_bar and held.size != 0:
                    side, level = held.side, _stop_price(held, highs[t, s], lows[t, s], limits)
                    if level > 0 and held.tradable:
                        _fill(account, held, -held.size, level, orders, trades)
                        _stand_aside(held, side, limits)
                    elif level > 0:
                        held.leaving = True
                if has_bar:
                    held.mark, held.age, held.outside = closes[t, s], held.age + 1, not member[t, s]
                    rising = max(held.peak, highs[t, s])
                    held.peak = rising if held.size > 0 else min(held.peak, lows[t, s])
                if not held.tradable and held.size != 0:
                    account.retry |= held.idle < STUCK_DAYS <= held.idle + days[t]
                    if held.idle + days[t] >= STUCK_DAYS and not (has_bar or held.absent):
                        held.absent, held.closed = True, t
                        _note(account, held, -held.size, held.mark, 0.0, orders)
                held.idle += days[t] * (not held.tradable)
                worth += held.size * held.mark

        equity = account.cash + worth
        if equity <= ruin:
            for s in range(width):
                held = book[s]
                if held.absent:
                    held.absent = False
                    _note(account, held, held.size, held.mark, 0.0, orders)
                if held.size != 0:
                    _fill(account, held, -held.size, held.mark, orders, trades)
            interest -= min(account.cash, 0.0)  # the debt is written off: no loss exceeds 100%
            equity = account.cash = max(account.cash, 0.0)
            account.ruined = True
        if len(financing):
            financing[t, width] = -interest
        returns[t], account.equity = equity / account.equity - 1, equity
        if account.ruined:
            return

        changed = False
        for s in range(width):
            changed |= _take_up(book[s], weights[t, s], schedule[t], t, limits)
        everything = schedule[t] if limits.scheduled else changed or limits.band > 0
        for s in range(width):
            held = book[s]
            movable = _movable(held, limits)
            held.due |= everything and not limits.drifts
            held.due &= movable and (held.target != 0 or held.size != 0)
            held.underfilled &= movable
            if len(wanted):
                side = np.sign(held.target if movable else held.size)
                decided = held.decided if side * held.size > 0 else held.signalled
                wanted[t, s] = side * (decided + 1)
        if limits.band > 0:
            _apply_band(book, equity, limits)
