"""Time the default features against `ta`, and each preset on a million bars.

Run from the repository's root: python benchmarks/features.py
"""

import time
import warnings
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd
import ta

from quantsel.features import build_features
from quantsel.features.registry import Preset


def minute_bars(count):
    rng = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 5e-4, count)))
    opening = np.r_[100, close[:-1]]
    wicks = np.exp(np.abs(rng.normal(0, 2e-4, (2, count))))
    bars = {
        "open": opening,
        "high": np.maximum(opening, close) * wicks[0],
        "low": np.minimum(opening, close) / wicks[1],
        "close": close,
        "volume": rng.lognormal(8, 1, count),
    }
    return pd.DataFrame(bars, pd.date_range("2020", periods=count, freq="min", name="time"))


def timed(function):
    start = time.perf_counter()
    columns = function().shape[1]
    return time.perf_counter() - start, columns


def main():
    prices = minute_bars(100_000)
    build_features(prices.iloc[:500])  # Leave imports out of the timings, as they are for ta.
    ours, columns = sorted(timed(partial(build_features, prices)) for _ in range(3))[1]
    with warnings.catch_warnings(action="ignore"):
        plain = prices.reset_index(drop=True)
        theirs, width = timed(partial(ta.add_all_ta_features, plain, *prices.columns))
    print("100,000 bars")
    print(f"  ta.add_all_ta_features {theirs:7.2f} s  {width - prices.shape[1]} columns")
    print(f"  build_features         {ours:7.2f} s  {columns} columns  {theirs / ours:.0f}x faster")

    prices = minute_bars(1_000_000)
    print("1,000,000 bars")
    for preset in get_args(Preset):
        if preset != "none":
            seconds, columns = timed(partial(build_features, prices, preset=preset))
            print(f"  {preset:22} {seconds:7.2f} s  {columns} columns")


if __name__ == "__main__":
    main()
