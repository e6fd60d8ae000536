"""Check that a GPU agrees with the CPU, and time both beside the published recipe.

It needs only the selector's own libraries, XGBoost and CuPy. From the repository's root:
`PYTHONPATH=. python benchmarks/gpu.py`. With `--device cpu` it rehearses without a card.
"""

import argparse
import sys
import time

import numpy as np
import xgboost as xgb

from quantsel import BorutaShap, QuantselError

RELEVANT = ["x0", "x1", "x2"]


def clear_case(rows, width):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width), np.float32)
    return X, X[:, 0] - X[:, 1] + 2 * np.abs(X[:, 2]) + rng.normal(size=rows) > 1.6


def recipe(X, y, device):
    """QuantInsti's twenty trials: shadows made on the host, 100 trees and SHAP on the device."""
    train, test = np.split(X, [int(0.8 * len(X))])
    forest = {"num_parallel_tree": 100, "learning_rate": 1, "reg_lambda": 1e-5, "device": device}
    for trial in range(20):
        rng = np.random.default_rng(trial)
        data = xgb.QuantileDMatrix(np.c_[train, rng.permuted(train, axis=0)], y[: len(train)])
        booster = xgb.train(forest | {"objective": "binary:logistic"}, data, num_boost_round=1)
        booster.predict(xgb.DMatrix(np.c_[test, rng.permuted(test, axis=0)]), pred_contribs=True)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main(device, sizes, width):
    places = {"native CPU": {"engine": "native"}, device: {"engine": "xgboost", "device": device}}
    agree = True
    for method in ("holdout", "zones", "classic"):
        for place, options in places.items():
            selector = BorutaShap(method, alpha=0.01, random_state=0, **options)
            found = selector.fit(*clear_case(10_000, 8)).confirmed_
            # The published rules may add a lucky column on any device.
            agree &= found == RELEVANT if method == "holdout" else found[:3] == RELEVANT
            print(f"{method:8} {place:10} confirms {found}")
    for rows in sizes:
        X, y = clear_case(rows, width)
        times = {place: seconds(BorutaShap(**places[place]).fit, X, y) for place in places}
        times[f"recipe on {device}"] = seconds(recipe, X, y, device)
        print(f"{rows:,} x {width}:", ", ".join(f"{key} {t:.2f} s" for key, t in times.items()))
    return 0 if agree else "the devices disagree"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--columns", type=int, default=100)
    args = parser.parse_args()
    try:
        sys.exit(main(args.device, args.rows, args.columns))
    except QuantselError as error:
        sys.exit(str(error))
