"""Time `load_prices` beside `pandas.read_csv` with dates parsed: python benchmarks/loading.py"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from quantsel.data import load_prices

ROWS = 1_000_000


def minute_bars(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    open_, close = (100 * np.exp(rng.normal(0, 2e-4, 2 * rows).cumsum())).reshape(rows, 2).T
    bars = {
        "Open": open_,
        "High": np.maximum(open_, close) + 0.01,
        "Low": np.minimum(open_, close) - 0.01,
        "Close": close,
        "Volume": rng.integers(1, 10**6, rows),
    }
    times = pd.date_range("2020", periods=rows, freq="min", name="Date")
    return pd.DataFrame(bars, times).round(4)


def best_times(*jobs: Callable[[], object]) -> np.ndarray:
    """The least wall and CPU seconds of each job, over rounds in which they take turns."""
    times = np.empty((5, len(jobs), 2))
    for round_ in times:
        for slot, job in zip(round_, jobs, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            slot[:] = time.perf_counter() - wall, time.process_time() - cpu
    return times.min(axis=0)


def main() -> None:
    bars = minute_bars(ROWS)
    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    print(f"{ROWS:,} rows, seconds         quantsel   pandas   ratio   ratio of CPU time")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bars.csv"
        for name, style in {"plain": {}, "European (pandas is told how)": european}.items():
            bars.to_csv(path, **style)
            np.testing.assert_allclose(load_prices(path), bars)
            ours, theirs = best_times(
                partial(load_prices, path),
                partial(pd.read_csv, path, parse_dates=["Date"], **style),
            )
            wall, cpu = ours / theirs
            print(f"{name:<30} {ours[0]:8.3f} {theirs[0]:8.3f} {wall:7.2f} {cpu:7.2f}")


if __name__ == "__main__":
    main()
