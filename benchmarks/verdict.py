"""How often the full pipeline says "edge", on markets where the truth is known.

    python benchmarks/verdict.py [--noise 100] [--planted 25] [--first-seed 0]

Every run screens the default features, fits XGBoost and searches 200 candidates. Half the noise
markets drift upwards, so that being long pays. A planted market's drift is set by four outside
series, which join the features along with twenty decoys.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from markets import DECOYS, PLANTED, garch_market, persistent_series

import quantsel as qs

NOISE_BARS, PLANTED_BARS = 3_000, 10_000
DRIFT, STRENGTH = 0.05, 0.15  # in standard deviations of a bar's return
GRID = {"threshold": {"low": 0, "high": 0.198, "step": 0.002}, "side": ["long", "long_short"]}


def verdict(
    rng: np.random.Generator, drift: np.ndarray, outside: pd.DataFrame | None = None
) -> str:
    times = pd.bdate_range("1985-01-01", periods=len(drift))
    config = {
        "features": {"outside": [] if outside is None else [{"path": outside.set_axis(times)}]},
        "label": {"kind": "direction", "horizon": 5},
        "optimize": {"grid": GRID},
        "compare_all_features": False,  # it has no say in the verdict
    }
    return qs.run(config, prices=garch_market(rng, drift).set_axis(times)).verdict


def noise(seed: int, drift: float) -> str:
    return verdict(np.random.default_rng([11, seed, bool(drift)]), np.full(NOISE_BARS, drift))


def planted(seed: int) -> str:
    rng = np.random.default_rng([12, seed])
    outside = persistent_series(rng, PLANTED_BARS, [*PLANTED, *DECOYS])
    u_shaped = (outside["u_shaped"].abs() - 0.798) / 0.603
    pair = 1.5 * np.sign(outside["pair_a"] * outside["pair_b"])
    return verdict(rng, STRENGTH * (outside["linear"] + u_shaped + pair).to_numpy(), outside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=int, default=100, help="noise markets in all")
    parser.add_argument("--planted", type=int, default=25, help="planted markets")
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()

    def seeds(count: int) -> range:
        return range(args.first_seed, args.first_seed + count)

    cases = {
        "noise": [delayed(noise)(seed, 0.0) for seed in seeds(args.noise // 2)],
        "noise with drift": [delayed(noise)(seed, DRIFT) for seed in seeds(args.noise // 2)],
        f"planted, strength {STRENGTH}": [delayed(planted)(seed) for seed in seeds(args.planted)],
    }
    print(f"{'Markets':24} {'count':>6} {'edge':>6} {'inconclusive':>13} {'no edge':>8}")
    with Parallel(n_jobs=-1) as parallel:
        for name, jobs in cases.items():
            if jobs:
                found = Counter(parallel(jobs))
                edge, unsure, none = (
                    found[k] / len(jobs) for k in ("edge", "inconclusive", "no edge")
                )
                print(f"{name:24} {len(jobs):6} {edge:6.0%} {unsure:13.0%} {none:8.0%}", flush=True)


if __name__ == "__main__":
    main()
