"""Run XGBoost's boosting rounds without taking the GIL between them.

A round on a few years of daily bars lasts a fraction of a millisecond. Called from Python, each one
waits for whichever thread is busy in pandas, and fits that run side by side barely overlap.
"""

import ctypes
from typing import Any

import xgboost
from numba import njit

_CELLS_BETWEEN_INTERRUPTS = 50_000_000  # some tenths of a second

# What `Booster.update` calls, from XGBoost's C API: (booster, round, matrix), and 0 on success.
_UPDATE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)(
    ("XGBoosterUpdateOneIter", ctypes.CDLL(xgboost.build_info()["libxgboost"]))
)


def train(settings: dict[str, Any], data: Any, rounds: int) -> xgboost.Booster:
    """Give the trees that `xgboost.train` would."""
    booster: Any = xgboost.Booster(settings, [data])
    stride = 1 + _CELLS_BETWEEN_INTERRUPTS // (data.num_row() * data.num_col())
    done = 0
    while done < rounds:
        booster.update(data, done)  # this also repeats a round that failed, to raise its error
        stop = min(done + stride, rounds)
        done = _update(_UPDATE, booster.handle.value, data.handle.value, done + 1, stop)
    return booster.reset()  # frees what training cached


@njit(cache=True, nogil=True)
def _update(update: Any, booster: int, data: int, start: int, stop: int) -> int:
    """Run rounds up to `stop`, and return the first that was not completed."""
    for number in range(start, stop):
        if update(booster, number, data):
            return number
    return stop
