"""How often the full pipeline says "edge", on markets where the truth is known.

    python benchmarks/verdict.py [--noise 100] [--planted 25] [--first-seed 0] [--jobs 1]

Every run screens the default features, fits XGBoost and searches 200 candidates. A noise market is
flat, or rises in proportion to its volatility, or rises steadily: there, volatility targeting
really does raise the Sharpe ratio, with no view on direction. A planted market's drift is set by
four outside series, which join the features along with twenty decoys.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from markets import garch_market, planted_market

import quantsel as qs

NOISE_BARS, PLANTED_BARS = 3_000, 10_000
DRIFT, STRENGTH = 0.05, 0.15  # in standard deviations of a bar's return
STEADY_RISE = 0.2 / 261
GRIDS = {
    "direction": {
        "threshold": {"low": 0, "high": 0.198, "step": 0.002},
        "side": ["long", "long_short"],
    },
    "volatility": {"target": {"low": 0.05, "high": 0.248, "step": 0.002}, "smoothing": [1, 5]},
}


def verdict(bars: pd.DataFrame, *outside: pd.DataFrame, label: str = "direction") -> str:
    times = pd.bdate_range("1985-01-01", periods=len(bars))
    config = {
        "features": {"outside": [{"path": table.set_axis(times)} for table in outside]},
        "label": {"kind": label, "horizon": 5},
        "optimize": {"grid": GRIDS[label]},
        "compare_all_features": False,  # it has no say in the verdict
    }
    return qs.run(config, prices=bars.set_axis(times)).verdict


def noise(seed: int, drift: float = 0.0) -> str:
    rng = np.random.default_rng([11, seed, bool(drift)])
    return verdict(garch_market(rng, np.full(NOISE_BARS, drift)))


def steady_rise(seed: int) -> str:
    bars = garch_market(np.random.default_rng([13, seed]), np.zeros(NOISE_BARS))
    trend = np.exp(STEADY_RISE * np.arange(NOISE_BARS))
    prices = bars.drop(columns="volume").mul(trend, axis=0).join(bars["volume"])
    return verdict(prices, label="volatility")


def planted(seed: int) -> str:
    return verdict(*planted_market(np.random.default_rng([12, seed]), PLANTED_BARS, STRENGTH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=int, default=100, help="noise markets of each kind")
    parser.add_argument("--planted", type=int, default=25, help="planted markets")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    args = parser.parse_args()

    cases = {
        f"planted, strength {STRENGTH}": (planted, args.planted),
        "steady rise, volatility label": (steady_rise, args.noise),
        "noise with drift": (partial(noise, drift=DRIFT), args.noise),
        "noise": (noise, args.noise),
    }
    print(f"{'Markets':30} {'count':>6} {'edge':>6} {'inconclusive':>13} {'no edge':>8}")
    with Parallel(n_jobs=args.jobs) as parallel:
        for name, (market, count) in cases.items():
            if count:
                found = Counter(
                    parallel(delayed(market)(args.first_seed + i) for i in range(count))
                )
                edge, unsure, none = (found[k] / count for k in ("edge", "inconclusive", "no edge"))
                print(f"{name:30} {count:6} {edge:6.0%} {unsure:13.0%} {none:8.0%}", flush=True)


if __name__ == "__main__":
    main()
