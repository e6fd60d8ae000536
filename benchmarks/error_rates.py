"""How often each selector is fooled by noise, and how often it finds planted signals."""

import argparse
from functools import partial

import numpy as np
from contenders import CONTENDERS, confirmed
from hard_noise import CASES
from markets import noise_task, planted_task, volatility_task

LINES = {
    "noise": {
        f"{kind}, h={horizon}": partial(noise_task, horizon=horizon, levels=kind == "raw ta")
        for kind in ("scale-free", "raw ta")
        for horizon in (1, 5, 20)
    },
    "hard": {
        case.__name__: lambda seed, case=case: case(np.random.default_rng([4, seed]))
        for case in CASES
    },
    "power": {
        f"strength {strength}, h={horizon}": partial(
            planted_task, horizon=horizon, strength=strength
        )
        for strength in (0.08, 0.15)
        for horizon in (1, 5)
    },
    "volatility": {"volatility": volatility_task},
}


def measure(name, make, seeds):
    found, false = [], []
    for seed in seeds:
        task = make(seed)
        picks = confirmed(name, task)
        found.append([feature in picks for feature in task.relevant])
        false.append(len(picks.intersection(task.irrelevant)))
    shares = zip(task.relevant, np.mean(found, axis=0), strict=True)
    fooled = f"fooled {np.count_nonzero(false)}/{len(seeds)}, {np.mean(false):.1f} false a market"
    return "; ".join([fooled, *(f"{feature} {share:.1%}" for feature, share in shares)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--selectors", nargs="+", choices=CONTENDERS, default=["quantsel"])
    parser.add_argument("--measures", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--only", default="", help="run the lines whose names hold this text")
    parser.add_argument("--markets", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.markets)
    for group in args.measures:
        for line, make in LINES[group].items():
            for name in args.selectors if args.only in line else []:
                print(f"{name:17} {line:20} {measure(name, make, seeds)}", flush=True)
