"""Time the diagnostics of Alpha158 against alphalens-reloaded's of one feature, and as panels grow.

Run from the repository's root:

    python benchmarks/analyze.py speed [--prices FILE] [--alphalens PYTHON] [--by FIELD]
    python benchmarks/analyze.py scaling
    python benchmarks/analyze.py coverage [--seeds 200]

PYTHON is an interpreter that has alphalens-reloaded and pyarrow. Without a file of prices, a panel
of 300 symbols and 2,500 days is simulated.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

HORIZONS = (1, 5, 20)


@contextmanager
def timed(name):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:48} {wall:6.2f} s  {cpu:6.2f} s of CPU", file=sys.stderr)


def random_walks(symbols, days, seed=0):
    """Fat-tailed stocks with a common market, in ten industries. Nothing can be predicted."""
    rng, shape = np.random.default_rng(seed), (days, symbols)
    market = rng.standard_t(4, (days, 1)) * rng.uniform(0.5, 1.5, symbols)
    close = np.exp(0.01 * (market + rng.standard_t(4, shape)).cumsum(axis=0))
    opening = np.r_[close[:1], close[:-1]] * np.exp(rng.normal(0, 0.003, shape))
    bars = {
        "open": opening,
        "high": np.maximum(opening, close) * (1 + 0.01 * rng.random(shape)),
        "low": np.minimum(opening, close) * (1 - 0.01 * rng.random(shape)),
        "close": close,
        "volume": rng.lognormal(12, 0.5, shape),
        "industry": np.tile(np.arange(symbols) % 10, days),
    }
    levels = [pd.bdate_range("2010", periods=days), [f"S{n:04}" for n in range(symbols)]]
    index = pd.MultiIndex.from_product(levels, names=["time", "symbol"])
    return pd.DataFrame({name: values.ravel() for name, values in bars.items()}, index)


def speed(args):
    import quantsel as qs
    from quantsel.features import FeatureSet

    fields = [args.by] if args.by else None
    if args.prices:
        prices = qs.load_prices(args.prices, bad_bars="drop", fields=fields)
    else:
        prices = random_walks(300, 2500)
    panel = qs.Panel.of(prices)
    members = panel.member[panel.cells]
    X = FeatureSet.of(preset="alpha158").build(panel, rows=members, dtype=np.float32)[0]
    qs.analyze(X.iloc[:, :1], prices).summary()  # leave imports and compiling out
    print(f"{panel.shape[1]} symbols, {panel.shape[0]} days, {len(X):,} rows of members")
    with timed(f"quantsel, {X.shape[1]} features"):
        found = qs.analyze(X, prices, HORIZONS)
        found.summary()
    for by in ["year", *(fields or ())]:
        with timed(f"  and by {by}"):
            found.summary(by)
    tracemalloc.start()
    qs.analyze(X, prices, HORIZONS).summary()
    print(f"  peak memory beyond its input: {tracemalloc.get_traced_memory()[1] >> 20} MiB")
    tracemalloc.stop()
    if args.alphalens:
        # Alphalens keeps only the dates that have a return at every horizon.
        rank_ic = pd.concat([found.by_date("rank_ic", h)["ROC5"] for h in HORIZONS], axis=1)
        print(f"  rank IC of ROC5: {rank_ic.dropna().mean().round(4).tolist()}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "input.parquet"
            prices[["open"]].assign(factor=X["ROC5"].astype(float)).to_parquet(file)
            subprocess.run([args.alphalens, __file__, "alphalens", "--prices", file], check=True)


def alphalens(args):
    """The same figures from alphalens, less the Pearson IC and the errors, and with no plots."""
    from alphalens import performance, utils

    table = pd.read_parquet(args.prices)
    factor, next_opens = table["factor"].dropna(), table["open"].unstack().shift(-1).iloc[:-1]
    quiet = warnings.catch_warnings(action="ignore")
    with timed("alphalens-reloaded, 1 feature"), quiet, redirect_stdout(None):
        data = utils.get_clean_factor_and_forward_returns(
            factor, next_opens, periods=HORIZONS, max_loss=1, filter_zscore=None
        )
        rank_ic = performance.factor_information_coefficient(data)
        performance.mean_return_by_quantile(data, by_date=True)
        for horizon in HORIZONS:
            performance.factor_rank_autocorrelation(data, horizon)
            for quantile in (1, 5):
                performance.quantile_turnover(data["factor_quantile"], quantile, horizon)
    print(f"  rank IC of ROC5: {rank_ic.mean().round(4).tolist()}")


def scaling(args):
    import quantsel as qs

    for symbols in (10, 300, 3000):  # the first takes the imports and the compiling
        prices, rng = random_walks(symbols, 500), np.random.default_rng(0)
        X = pd.DataFrame(rng.random((40, len(prices)), np.float32).T, prices.index)
        with timed(f"{symbols} symbols, 500 days, 40 features"):
            qs.analyze(X, prices, HORIZONS).summary()


def coverage(args):
    """Momentum and reversal at many windows, on stocks whose returns are independent of them."""
    import quantsel as qs

    for days in (250, 1000):
        inside, naive, fooled = [], [], 0
        for seed in range(args.seeds):
            prices = random_walks(50, days + 250, seed)[["close"]]
            close = prices["close"].unstack()
            X = {w: (close / close.shift(w)).iloc[250:] for w in (1, 3, 5, 10, 20, 60, 120, 250)}
            found = qs.analyze(X, prices, HORIZONS)
            inside.append(found.decay("raw_p_value") > 0.05)
            naive.append(found.decay("icir").abs() * found.decay("dates") ** 0.5 < 1.96)
            fooled += bool(found.significant)
        print(f"{days} days: a false finding in {fooled} of {args.seeds} panels")
        for name, hits in (("95% intervals cover", inside), ("a plain t-test's", naive)):
            print(f"  {name:20} by horizon: {pd.concat(hits).mean().round(3).to_dict()}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (speed, scaling, coverage, alphalens)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("job", choices=jobs, nargs="?", default="speed")
    parser.add_argument("--prices", type=Path)
    parser.add_argument("--alphalens", metavar="PYTHON")
    parser.add_argument("--by", metavar="FIELD")
    parser.add_argument("--seeds", type=int, default=50)
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
