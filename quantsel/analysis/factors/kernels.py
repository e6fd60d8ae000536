"""One feature's figures on each date. Date d holds the rows from `bounds[d]` to `bounds[d + 1]`.

Ranks come in as (rank - 1/2) / count within the date, and are NaN where the value is missing.
Results are written to arrays that start as NaN, and a figure that is undefined stays so.
"""

import numpy as np

from quantsel.selection.compiled import kernel

TOP, BOTTOM = 1, -1


@kernel
def sort_into_quantiles(
    ranks: np.ndarray, bounds: np.ndarray, quantiles: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's quantile (-1 if none), and whether that is its date's TOP, BOTTOM or neither.

    Ties stay together, which can leave a quantile empty, so the top is the highest that is not.
    """
    buckets, sides = np.full(len(ranks), -1, np.int8), np.zeros(len(ranks), np.int8)
    for date in range(len(bounds) - 1):
        rows, lowest, highest = _rows(bounds, date), quantiles, -1
        for row in rows:
            if not np.isnan(ranks[row]):
                bucket = int(ranks[row] * quantiles + 1e-9)  # a rank on an edge must not round down
                buckets[row], lowest, highest = bucket, min(lowest, bucket), max(highest, bucket)
        if lowest < highest:
            for row in rows:
                sides[row] = TOP * (buckets[row] == highest) + BOTTOM * (buckets[row] == lowest)
        else:  # a feature that is the same for all sorts nothing
            buckets[bounds[date] : bounds[date + 1]] = -1
    return buckets, sides


@kernel
def against_returns(
    values: np.ndarray,
    ranks: np.ndarray,
    buckets: np.ndarray,
    returns: np.ndarray,
    return_ranks: np.ndarray,
    bounds: np.ndarray,
    ic: np.ndarray,
    rank_ic: np.ndarray,
    spread: np.ndarray,
    by_quantile: np.ndarray,
) -> None:
    """Correlations and quantile returns, over the rows that have both a value and a return."""
    width = np.diff(bounds).max()
    x, y, x_rank, y_rank, scratch = np.empty((5, width))
    totals, sizes = np.empty(len(by_quantile)), np.empty(len(by_quantile))
    for date in range(len(bounds) - 1):
        pairs = with_value = with_return = 0
        lowest, highest = len(totals) - 1, 0
        totals[:], sizes[:] = 0, 0
        for row in _rows(bounds, date):
            bucket, known = buckets[row], not np.isnan(returns[row])
            with_return += known
            if bucket >= 0:
                with_value += 1
                lowest, highest = min(lowest, bucket), max(highest, bucket)
                if known:
                    x[pairs], x_rank[pairs] = values[row], ranks[row]
                    y[pairs], y_rank[pairs] = returns[row], return_ranks[row]
                    totals[bucket] += returns[row]
                    sizes[bucket] += 1
                    pairs += 1
        if pairs < with_value:
            _rank_again(x_rank[:pairs], scratch[:with_value])
        if pairs < with_return:
            _rank_again(y_rank[:pairs], scratch[:with_return])
        rank_ic[date] = _correlation(x_rank[:pairs], y_rank[:pairs])
        ic[date] = _correlation(x[:pairs], y[:pairs])
        spread[date] = totals[highest] / sizes[highest] - totals[lowest] / sizes[lowest]
        mean = totals.sum() / pairs
        for quantile in range(len(totals)):
            by_quantile[quantile, date] = totals[quantile] / sizes[quantile] - mean


@kernel
def against_earlier(
    ranks: np.ndarray,
    sides: np.ndarray,
    symbols: np.ndarray,
    bounds: np.ndarray,
    dates: np.ndarray,
    earlier_dates: np.ndarray,
    turnover: np.ndarray,
    autocorrelation: np.ndarray,
) -> None:
    """How far the order on each of `dates` has moved since its partner in `earlier_dates`."""
    now, then = np.empty((2, np.diff(bounds).max()))
    row_of = np.full(symbols.max() + 1, -1)
    for place, date in enumerate(dates):
        first = bounds[earlier_dates[place]]
        for row in _rows(bounds, earlier_dates[place]):
            row_of[symbols[row]] = row
        pairs = top = bottom = still_top = still_bottom = 0
        for row in _rows(bounds, date):
            side, before = sides[row], row_of[symbols[row]]
            top += side == TOP
            bottom += side == BOTTOM
            if before >= first and not np.isnan(ranks[row] + ranks[before]):
                now[pairs], then[pairs] = ranks[row], ranks[before]
                pairs += 1
                still_top += side + sides[before] == 2 * TOP
                still_bottom += side + sides[before] == 2 * BOTTOM
        turnover[date] = 1 - (still_top / top + still_bottom / bottom) / 2
        autocorrelation[date] = _correlation(now[:pairs], then[:pairs])


@kernel
def _rows(bounds: np.ndarray, date: int) -> range:
    """Unsigned positions spare each look-up the check for a negative one."""
    return range(np.uint64(bounds[date]), np.uint64(bounds[date + 1]))


@kernel
def _rank_again(ranks: np.ndarray, slots: np.ndarray) -> None:
    """Rank what is left of a date's ranks by counting, which saves a second sort.

    With a slot for each value that was ranked, only tied ranks share one.
    """
    slots[:] = 0
    for rank in ranks:
        slots[np.uint32(rank * len(slots) + 0.25)] += 1
    below = 0.0
    for slot, tied in enumerate(slots):
        slots[slot] = below + tied / 2
        below += tied
    for place, rank in enumerate(ranks):
        ranks[place] = slots[np.uint32(rank * len(slots) + 0.25)]


@kernel
def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's, or NaN if either is constant."""
    sum_x = sum_y = xx = yy = xy = 0.0
    for place in range(len(x)):
        # Measured from one of the values, the sums keep their digits, and a constant gives zero.
        dx, dy = x[place] - x[0], y[place] - y[0]
        sum_x, sum_y, xx, yy, xy = sum_x + dx, sum_y + dy, xx + dx * dx, yy + dy * dy, xy + dx * dy
    count = len(x)
    return (xy - sum_x * sum_y / count) / np.sqrt((xx - sum_x**2 / count) * (yy - sum_y**2 / count))
