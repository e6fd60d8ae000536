"""The buffer of a ranked book. Each bar depends on the one before, so the loop is compiled."""

import numpy as np
from numba import njit


@njit(cache=True)
def hold_within(
    ranked: np.ndarray, order: np.ndarray, places: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Keep what is held while it ranks within `reach`, and give the other `places` to the best.

    `order` has each row's columns, best first, and `ranked` their scores. Whatever ties with the
    last one taken is taken too, so that names never decide.
    """
    held = np.zeros(order.shape)
    for t in range(len(order)):
        count = 0
        for newcomers in range(2):
            last = np.nan
            for place in range(order.shape[1]):
                column, score = order[t, place], ranked[t, place]
                if not score >= ranked[t, reach[t] - 1] or (count >= places[t] and score != last):
                    break
                if held[t, column] == 0 and (newcomers or (t > 0 and held[t - 1, column] > 0)):
                    held[t, column], count, last = 1.0, count + 1, score
    return held
