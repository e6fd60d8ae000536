"""Check that a GPU agrees with the CPU, and time both beside the published recipe.

It needs only the selector's own libraries, XGBoost and CuPy. From the repository's root:
`PYTHONPATH=. python benchmarks/gpu.py`.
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


def recipe(X, y):
    """QuantInsti's twenty trials: shadows made on the host, 100 trees and SHAP on the card."""
    train, test = np.split(X, [int(0.8 * len(X))])
    forest = {"num_parallel_tree": 100, "learning_rate": 1, "reg_lambda": 1e-5, "device": "cuda"}
    for trial in range(20):
        rng = np.random.default_rng(trial)
        data = xgb.QuantileDMatrix(np.c_[train, rng.permuted(train, axis=0)], y[: len(train)])
        booster = xgb.train(forest | {"objective": "binary:logistic"}, data, num_boost_round=1)
        booster.predict(xgb.DMatrix(np.c_[test, rng.permuted(test, axis=0)]), pred_contribs=True)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def agrees(method):
    X, y = clear_case(10_000, 8)
    cpu, gpu = (BorutaShap(method, random_state=0, device=d).fit(X, y) for d in ("cpu", "cuda"))
    gap = (cpu.summary()["score"] - gpu.summary()["score"]).abs().max()
    print(f"{method}: CPU {cpu.confirmed_}, GPU {gpu.confirmed_}, scores within {gap:.1g}")
    if method == "zones":  # XGBoost bins differently on a card, which moves the lucky columns
        return cpu.confirmed_[:3] == gpu.confirmed_[:3] == RELEVANT
    return cpu.confirmed_ == gpu.confirmed_


def main(sizes, width, recipe_rows):
    agree = [agrees(method) for method in ("holdout", "zones", "classic")]
    for rows in sizes:
        X, y = clear_case(rows, width)
        times = {
            device: min(seconds(BorutaShap(device=device).fit, X, y) for _ in range(3))
            for device in ("cpu", "cuda")
        }
        if rows == recipe_rows:
            times["xgboost on cuda"] = seconds(
                BorutaShap(engine="xgboost", device="cuda").fit, X, y
            )
            times["zones on cuda"] = seconds(BorutaShap("zones", device="cuda").fit, X, y)
            times["recipe on cuda"] = seconds(recipe, X, y)
        print(f"{rows:,} x {width}:", ", ".join(f"{key} {t:.2f} s" for key, t in times.items()))
    return 0 if all(agree) else "the devices disagree"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**4, 10**5, 10**6, 5 * 10**6])
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--recipe-rows", type=int, default=10**6, help="0 leaves the recipe out")
    args = parser.parse_args()
    try:
        sys.exit(main(args.rows, args.columns, args.recipe_rows))
    except QuantselError as error:
        sys.exit(str(error))
