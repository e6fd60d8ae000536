"""The loops that NumPy has no quick form of. Only formulas that need them import this."""

import numpy as np

from quantsel.selection.compiled import kernel


@kernel
def copy_cells(source: np.ndarray, places: np.ndarray, target: np.ndarray, to: np.ndarray) -> None:
    """`target[to] = source[places]`, with NaN for whatever is infinite in the target's type."""
    for pair in range(len(places)):
        cell = np.uint64(to[pair])  # Unsigned indices need no test for wrapping round.
        target[cell] = source[np.uint64(places[pair])]
        if abs(target[cell]) == np.inf:
            target[cell] = np.nan


@kernel
def rolling_quantile(values: np.ndarray, window: int, share: float) -> np.ndarray:
    """Keep each column's window sorted. With no branch on the values, columns run side by side."""
    bars, width = values.shape
    result = np.empty_like(values)
    ordered = np.full((window + 1, width), np.inf)  # A missing value is infinite, so it sorts last.
    entering, leaving, below = np.empty(width), np.empty(width), np.empty(width)
    lower = int(share * (window - 1))
    weight, upper = share * (window - 1) - lower, min(lower + 1, window - 1)
    for bar in range(bars):
        for column in range(width):
            new = values[bar, column]
            old = values[bar - window, column] if bar >= window else np.inf
            entering[column] = new if abs(new) < np.inf else np.inf
            leaving[column] = old if abs(old) < np.inf else np.inf
            below[column] = -np.inf
        for place in range(window):
            for column in range(width):
                here, above = ordered[place, column], ordered[place + 1, column]
                kept = here if here < leaving[column] else above
                ordered[place, column] = min(max(below[column], entering[column]), kept)
                below[column] = kept
        for column in range(width):
            low, high = ordered[lower, column], ordered[upper, column]
            whole = ordered[window - 1, column] < np.inf
            result[bar, column] = low + (high - low) * weight if whole else np.nan
    return result


@kernel
def sort_keys(values: np.ndarray, bounds: np.ndarray, width: int, mask: int) -> np.ndarray:
    """A row for each group of `values`: its finite ones, with their places in the `mask` bits.

    Sorting these is twice as quick as `argsort`, and leaves only near ties out of order.
    """
    keys = np.full((len(bounds) - 1, width), np.inf)
    bits, key_bits = values.view(np.int64), keys.view(np.int64)
    for group in range(len(keys)):
        start = bounds[group]
        for place in range(bounds[group + 1] - start):
            if abs(values[start + place]) < np.inf:
                key_bits[group, place] = bits[start + place] & ~mask | place
            else:
                values[start + place] = np.nan
    return keys


@kernel
def ranks_from_keys(
    values: np.ndarray, bounds: np.ndarray, keys: np.ndarray, mask: int, less: float
) -> None:
    """Replace each value by (its rank in its group - `less`) / the group's count."""
    key_bits = keys.view(np.int64)
    ordered, places = np.empty(keys.shape[1]), np.empty(keys.shape[1], np.uint64)
    for group in range(len(keys)):
        count = 0
        while count < keys.shape[1] and keys[group, count] < np.inf:
            place = np.uint64(bounds[group] + (key_bits[group, count] & mask))
            value, slot = values[place], count
            while slot and ordered[slot - 1] > value:  # An insertion sort settles the near ties.
                ordered[slot], places[slot] = ordered[slot - 1], places[slot - 1]
                slot -= 1
            ordered[slot], places[slot] = value, place
            count += 1
        first = 0
        for stop in range(1, count + 1):
            if stop == count or ordered[stop] != ordered[first]:
                rank = ((first + stop + 1) / 2 - less) / count  # Ties share their mean rank.
                while first < stop:
                    values[places[first]] = rank
                    first += 1
