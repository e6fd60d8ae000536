"""Tables with nothing to predict whose rows are not what they seem, or whose signal is given."""

import numpy as np
import pandas as pd
from hard_noise import continuous, features, forward_return, noise, panel
from markets import Task, complete_rows, garch_market, persistent_series, with_direction_label

NAMES = [f"x{number}" for number in range(20)]


def bare(X, y):
    """As NumPy leaves a table: no times, and row numbers that say nothing."""
    return noise(X.reset_index(drop=True), y.reset_index(drop=True))


def shuffled_array(rng):
    task = continuous(rng)
    order = rng.permutation(len(task.X))
    return bare(task.X.iloc[order], task.y.iloc[order])


def stacked_ragged_array(rng):
    task = panel(rng)
    return bare(task.X.sort_index(level="symbol"), task.y.sort_index(level="symbol"))


def slow_panel(rng, symbols=20, times=300, horizon=5):
    """Slow features and overlapping labels, each half common to all the symbols."""

    def draw():
        label = pd.Series(rng.normal(size=times + horizon)).rolling(horizon).sum()
        return persistent_series(rng, times, NAMES).assign(y=label.to_numpy()[horizon:])

    market = draw()
    parts = {symbol: market + draw() for symbol in range(symbols)}
    table = pd.concat(parts, names=["symbol_id", "date_id"])
    return table.drop(columns="y"), table["y"]


def stacked_array(rng):
    return bare(*slow_panel(rng))


def interleaved_array(rng):
    return bare(*(part.sort_index(level="date_id") for part in slow_panel(rng)))


def date_id_index(rng):
    return noise(*slow_panel(rng))


def date_id_columns(rng):
    X, y = slow_panel(rng)
    return bare(X.reset_index(), y)


def eras_without_symbols(rng):
    X, y = slow_panel(rng)
    order = rng.permutation(len(X))
    eras = pd.Index([f"era{date}" for date in X.index.get_level_values("date_id")[order]])
    return noise(X.iloc[order].set_axis(eras), y.iloc[order].set_axis(eras))


def grouped(rng, count, rows=3_000):
    groups = rng.integers(count, size=rows)
    values = rng.normal(size=(count, 21))[groups] + 0.5 * rng.normal(size=(rows, 21))
    X = pd.DataFrame(values[:, 1:], columns=NAMES)
    return Task(X, pd.Series(values[:, 0]), (), tuple(NAMES), groups=groups)


def forty_groups(rng):
    return grouped(rng, 40)


def ten_groups(rng):
    return grouped(rng, 10)


def symbols_that_differ(rng, symbols=50):
    """Each symbol has its own level of every feature and of the label, unrelated to each other."""
    X, y = slow_panel(rng, symbols, times=200)
    levels = 2 * rng.normal(size=(symbols, 21))[X.index.get_level_values("symbol_id")]
    return noise(X + levels[:, 1:], y + levels[:, 0])


def ranks_within_dates(rng, symbols=30, rows=500):
    """A relative label on a ragged panel of unrelated markets."""
    parts = {}
    for symbol in range(symbols):
        bars = garch_market(rng, np.zeros(rows))
        X, y = complete_rows(features(bars).iloc[:, ::2], forward_return(bars))
        parts[symbol] = X.assign(y=y)[rng.integers(200) * (symbol % 2) :]
    table = pd.concat(parts, names=["symbol", "time"])
    return noise(table.drop(columns="y"), table["y"].groupby("time").rank(pct=True))


def copies_of_the_given(rng, rows=3_000):
    """The label is a curve of the given column, and the others are copies of it or noise."""
    X = persistent_series(rng, rows, ["given", *NAMES]).set_axis(
        pd.date_range("2000", periods=rows)
    )
    for name, size in zip(NAMES, np.geomspace(0.02, 2, 8), strict=False):
        X[name] = X["given"] + size * X[name]
    X = X.assign(exact=X["given"], skewed=np.exp(X["given"]), squared=X["x4"] ** 2)
    y = X["given"] + np.sin(2 * X["given"]) + 0.3 * rng.normal(size=rows)
    return Task(X, y, (), tuple(X.columns[1:]), options={"given": ["given"]})


def given_a_price_level(rng):
    bars = garch_market(rng, np.zeros(3_000))
    X, y = with_direction_label(bars, features(bars), 5)
    return Task(X, y, (), tuple(X.columns.drop("close")), options={"given": ["close"]})


def thousand_columns(rng, rows=2_000):
    X = persistent_series(rng, rows, [f"x{number}" for number in range(1_000)])
    return noise(*complete_rows(X, forward_return(garch_market(rng, np.zeros(rows)))))


CASES = (
    shuffled_array,
    stacked_array,
    stacked_ragged_array,
    interleaved_array,
    date_id_index,
    date_id_columns,
    eras_without_symbols,
    forty_groups,
    ten_groups,
    symbols_that_differ,
    ranks_within_dates,
    copies_of_the_given,
    given_a_price_level,
    thousand_columns,
)
