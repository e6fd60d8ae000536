"""The selector's speed: beside its peers, across threads and sizes, and against its floor."""

import argparse
import time
import timeit
import tracemalloc

import numpy as np
import pandas as pd
from contenders import CONTENDERS, confirmed, ours
from markets import Task, noise_task, planted_task
from sklearn.datasets import make_classification

from quantsel.selection.engines.base import MAX_TRAINING_ROWS
from quantsel.selection.engines.native.histogram import fill_histograms
from quantsel.selection.engines.native.main_effects import explain_main_effects
from quantsel.selection.rules.holdout import TRIALS
from quantsel.selection.table import BINS

FOLDS = 5


def madelon_like():
    """Guyon's design for Madelon: clusters on the 32 corners of a cube, labelled at random. Its 5
    dimensions and 15 mixes of them stand among 480 noise columns."""
    design = {"n_informative": 5, "n_redundant": 15, "n_classes": 32, "n_clusters_per_class": 1}
    X, corner = make_classification(
        2_000, 500, class_sep=2, shuffle=False, random_state=0, **design
    )
    rng = np.random.default_rng(0)
    order, labels = rng.permutation(len(X)), rng.permutation(32) % 2
    X = pd.DataFrame(X[order]).add_prefix("x")
    return Task(X, pd.Series(labels[corner[order]]), tuple(X.columns[:20]), tuple(X.columns[20:]))


TASKS = {
    "daily": lambda: planted_task(0, 5, strength=0.15),
    "wide": madelon_like,
    "minute": lambda: planted_task(0, 5, strength=0.03, rows=200_000),
}


def fastest(function, repeat):
    return min(timeit.repeat(function, number=1, repeat=repeat))


def beside_peers(names, tasks):
    for name in names:
        confirmed(name, noise_task(0, 1, rows=600))  # imports and compiling stay off the clock
    for label, task in tasks.items():
        for name in names:
            start = time.perf_counter()
            picks = confirmed(name, task)
            print(
                f"{name:10} {label:7} {time.perf_counter() - start:8.2f} s,"
                f" found {len(picks.intersection(task.relevant))}/{len(task.relevant)},"
                f" false {len(picks.intersection(task.irrelevant))}",
                flush=True,
            )


def unit_costs(columns=64, rows=8_192):
    """Seconds for one histogram update and for one SHAP look-up, with the data in the cache."""
    codes = np.random.default_rng(0).integers(0, BINS, (columns, rows), np.uint8)
    everyone, words = np.arange(rows, dtype=np.uint32), np.ones(rows, np.int64)
    sums, leaves = np.empty((columns + 3, BINS), np.int64), np.ones((1, columns, BINS), np.float32)
    update = fastest(lambda: fill_histograms(codes, np.arange(columns), everyone, words, sums), 50)
    look_up = fastest(lambda: explain_main_effects(codes, leaves), 50)
    return update / codes.size, look_up / codes.size


def threads_and_floor(tasks):
    update, look_up = unit_costs()
    print(f"histogram update {update * 1e9:.2f} ns, SHAP look-up {look_up * 1e9:.2f} ns")
    for label, task in tasks.items():
        one, two = (fastest(lambda n=n, t=task: ours(t.X, t.y, n_jobs=n), 5) for n in (1, 2))
        rows, width = len(task.X), 2 * task.X.shape[1]
        training = min(rows * (FOLDS - 1) / FOLDS, MAX_TRAINING_ROWS)
        floor = TRIALS * width * (FOLDS * training * update + rows * look_up)
        print(
            f"{label:7} one thread {one:.3f} s, two {two:.3f} s ({one / two:.2f}x);"
            f" floor {floor:.3f} s ({one / floor:.1f}x away)"
        )


def panel(symbols=300, dates=2_200, width=200):
    """Families of ten near-copies, half of which move a label ranked within each date."""
    rng, rows = np.random.default_rng(0), symbols * dates
    X = rng.standard_normal((width, rows), np.float32)
    for first in range(0, width, 10):
        X[first : first + 10] += 2 * rng.standard_normal(rows, np.float32)
    index = pd.MultiIndex.from_product([pd.date_range("2000", periods=dates), range(symbols)])
    y = pd.Series(0.01 * X[:100:10].sum(axis=0) + rng.normal(size=rows), index)
    return pd.DataFrame(X.T, index, copy=False), y.groupby(level=0).rank(pct=True)


def report_cost(X, y, **options):
    seconds = fastest(lambda: ours(X, y, **options), 2)
    tracemalloc.start()  # Numba's allocations are traced too
    ours(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1] / 2**30
    tracemalloc.stop()
    print(f"{len(X):>9,} x {X.shape[1]:<6,} {seconds:6.2f} s, {peak:.2f} GiB above the input")


def growth():
    for rows, width in [(100_000, 100), (1_000_000, 100), (2_000, 1_000), (2_000, 10_000)]:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((rows, width), np.float32)
        y = X[:, 0] + np.sign(X[:, 1] * X[:, 2]) + rng.normal(0, 3, rows) > 0
        report_cost(X, y)
    for width in (200, 1_000):
        report_cost(*panel(width=width), horizon=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["quantsel", "classic", "drop-in", "bankai", "article"]
    parser.add_argument("--selectors", nargs="+", choices=CONTENDERS, default=default)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()
    tasks = {label: TASKS[label]() for label in args.tasks}
    beside_peers([name for name in args.selectors if name != "article"], tasks)
    if "article" in args.selectors:  # it would take a quarter of an hour on the minute table
        beside_peers(["article"], {key: task for key, task in tasks.items() if key != "minute"})
    threads_and_floor(tasks)
    growth()
