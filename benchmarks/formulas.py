"""Time Alpha158 beside KunQuant, 1,000 formulas, and ten times the symbols.

Run from the repository's root: python benchmarks/formulas.py [PRICES] [--screen]
PRICES is any panel that load_prices reads. Without it, random walks stand in. The comparison needs
`pip install KunQuant` and a C++ compiler.
"""

import argparse
import importlib.util
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from kunquant_alpha158 import FIELDS, kunquant

import quantsel as qs
from quantsel.features import FeatureSet, rank_within_dates
from quantsel.panel import Panel

SHAPES = [
    "rank(mean({x}, {w}) / {x})",
    "std({x}, {w}) / mean({x}, {w})",
    "zscore(correlation({x}, delay(volume, 1), {w}))",
    "ts_rank({x}, {w}) - rank(delta({x}, {w}) / {x})",
]
WINDOWS = list(range(3, 53))
THOUSAND = {f"f{k}": {"formula": text, "x": FIELDS, "w": WINDOWS} for k, text in enumerate(SHAPES)}


def random_panel(symbols, bars=1500):
    rng = np.random.default_rng(0)
    close = 100 * np.exp(rng.normal(0, 0.02, (bars, symbols)).cumsum(axis=0)).ravel()
    opening, wick = close * rng.lognormal(0, 0.01, close.size), rng.uniform(1, 1.01, close.size)
    high, low = np.maximum(opening, close) * wick, np.minimum(opening, close) / wick
    levels = [pd.bdate_range("2010", periods=bars), [f"S{k:04}" for k in range(symbols)]]
    index = pd.MultiIndex.from_product(levels, names=["time", "symbol"])
    columns = [opening, high, low, close, rng.lognormal(13, 0.5, close.size)]
    return pd.DataFrame(dict(zip(FIELDS, columns, strict=True)), index)


def load(path):
    return random_panel(200) if path is None else qs.load_prices(path, bad_bars="drop")


def timed(name, work, repeats=3):
    """Print and return the best wall time, so that compiling is off the clock."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    print(f"{name:36} {min(runs)[0]:6.2f} s  {min(runs)[1]:6.2f} s of CPU", flush=True)
    return min(runs)[0]


def thousand_formulas(path, screen):
    panel = Panel.of(load(path))
    members, start = panel.member[panel.cells], time.perf_counter()
    X, _ = FeatureSet.of(preset="none", formulas=THOUSAND).build(panel, members, dtype=np.float32)

    def report(name):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{name:36} {time.perf_counter() - start:6.2f} s  {peak:6.2f} GiB at the peak")

    report(f"1,000 formulas on {len(X):,} rows")
    if screen:
        y = qs.make_labels(panel.frame, "excess_return", horizon=5)[members]
        train = slice(0, int(0.8 * len(X)))
        qs.BorutaShap(horizon=5, random_state=0).fit(X.iloc[train], y.iloc[train])
        report("  built and screened")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", nargs="?")
    parser.add_argument("--screen", action="store_true", help="also screen the 1,000 formulas")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn")) as process:  # for a peak of its own
        process.submit(thousand_formulas, options.prices, options.screen).result()

    prices = load(options.prices)[FIELDS]
    ours = timed("Alpha158", partial(qs.build_features, prices, preset="alpha158"))
    if importlib.util.find_spec("KunQuant"):
        theirs = timed("Alpha158 by KunQuant", kunquant(prices.unstack()))
        print(f"  {theirs / ours:.1f} times as long")
    for preset in ("factors", "default"):
        timed(f"The {preset} preset", partial(qs.build_features, prices, preset=preset))

    index = random_panel(260, 2500).index
    table = pd.DataFrame(np.random.default_rng(0).random((200, len(index)), "f4").T, index)
    timed("Ranks by date of 650,000 x 200", partial(rank_within_dates, table))
    build = partial(qs.build_features, preset=["alpha158", "factors"])
    few, many = (
        timed(f"Both sets, {n} symbols", partial(build, random_panel(n))) for n in (60, 600)
    )
    print(f"  {many / few:.1f} times as long")


if __name__ == "__main__":
    main()
