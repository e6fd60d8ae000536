"""Rows that are not independent, in ways that the index may or may not show."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.model_selection import GroupKFold, train_test_split

from quantsel.errors import DataError
from quantsel.selection import screening
from tests.selection.tables import fit, random_walk, slow_series

NAMES = list("abcdefgh")


def panel(seed, symbols=10, times=200, memory=0.9, effect=0.0):
    """Slow features and 5-bar labels, each half common to the symbols, stacked by symbol."""
    rng = np.random.default_rng(seed)

    def draw():
        label = np.convolve(rng.normal(size=times + 4), np.ones(5), "valid")
        return slow_series(rng, times, NAMES, memory).assign(y=label).reset_index(drop=True)

    market = draw()
    table = pd.concat({s: market + draw() for s in range(symbols)}, names=["symbol_id", "date_id"])
    return table[NAMES], table["y"] + effect * table["a"]


def grouped(seed, count=40, effect=0.0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(count, size=1200)
    values = rng.normal(size=(count, 9))[groups] + 0.5 * rng.normal(size=(1200, 9))
    return values[:, 1:], values[:, 0] + effect * values[:, 1], None, groups


def as_columns(X, y):
    order = np.random.default_rng(0).permutation(len(X))
    return X.iloc[order].reset_index(), y.to_numpy()[order]


def as_eras(X, y):
    return [
        part.rename(lambda date: f"era{date}", level=1).rename_axis([None, None]) for part in (X, y)
    ]


def as_ordered_categories(X, y):
    words = [f"week {chr(500 - date)}" for date in range(200)]
    dates = pd.Categorical.from_codes(X.index.get_level_values(1), words, ordered=True)
    index = pd.MultiIndex.from_arrays(
        [dates, X.index.get_level_values(0)], names=["time", "symbol"]
    )
    return X.set_axis(index), y.set_axis(index)


@pytest.mark.parametrize("form", [lambda *pair: pair, as_eras, as_ordered_categories])
def test_counted_time_screens_as_dates_do(form):
    X, y = panel(0, effect=0.8)
    dated = (part.rename(lambda date: pd.Timestamp(date, unit="D"), level=1) for part in (X, y))
    pd.testing.assert_frame_equal(fit(*form(X, y)).summary(), fit(*dated).summary())


def symbols_that_differ(seed):
    X, y = panel(seed, symbols=40, times=80, memory=0.5)
    levels = 3 * np.random.default_rng([1, seed]).normal(size=(40, 9)).repeat(80, axis=0)
    return X + levels[:, 1:], y + levels[:, 0]


def groups_across_time(seed):
    X, y, _, groups = grouped(seed)
    return pd.DataFrame(X, pd.date_range("2000", periods=len(X))), y, None, groups


NOISE = {
    "ids as columns": lambda seed: as_columns(*panel(seed)),
    "eras alone": lambda seed: [p.droplevel(0).rename_axis("era") for p in panel(seed)],
    "interleaved array": lambda seed: [p.sort_index(level=1).to_numpy() for p in panel(seed)],
    "forty groups": grouped,
    "ten groups": lambda seed: grouped(seed, 10),
    "groups across time": groups_across_time,
    "symbols that differ": symbols_that_differ,
}


@pytest.mark.parametrize("make", NOISE.values(), ids=NOISE)
def test_dependent_noise_rarely_fools_it(make):
    # A true rate of 5% passes this 997 times in 1,000.
    assert sum(bool(fit(*make(seed)).confirmed_) for seed in range(20)) <= 4


def test_real_effects_are_still_found_among_dependent_rows():
    assert "a" in fit(*as_columns(*panel(0, effect=1.5))).confirmed_
    for cv in (5, GroupKFold(5)):
        assert fit(*grouped(0, 100, effect=1), cv=cv, alpha=0.01).confirmed_ == ["x0"]


def test_a_difference_between_symbols_is_one_observation_a_symbol():
    def confirmed(symbols):
        rng = np.random.default_rng(0)
        X, y = panel(0, symbols, times=12_000 // symbols, memory=0.5)
        size, luck = rng.normal(size=(2, symbols)).repeat(12_000 // symbols, axis=1)
        return fit(X.assign(size=size), y + 3 * (size + luck), alpha=0.01).confirmed_

    assert (confirmed(5), confirmed(80)) == ([], ["size"])


def test_a_relative_label_says_nothing_of_the_market():
    X, y = panel(0, times=600, effect=0.5)
    date, symbol = (X.index.get_level_values(level) for level in (1, 0))
    listed = symbol < 3 + 7 * (date // 20 % 2)  # ranks have a higher mean on thin dates
    X, y = X.assign(thin=date // 20 % 2)[listed], y[listed].groupby("date_id").rank(pct=True)
    assert fit(X, y, alpha=0.01).confirmed_ == ["a"]


def test_a_huge_table_of_overlapping_labels_is_thinned(monkeypatch):
    monkeypatch.setattr(screening, "THINNED_CELLS", 100)
    selector = fit(*panel(0, times=900, effect=1), horizon=5, alpha=0.01)
    assert (selector.confirmed_, selector.horizon_) == (["a"], 5)
    assert not (selector.evidence_.sample.index.get_level_values("date_id") % 3).any()


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_array_of_overlapping_labels_is_refused(seed):
    X, y = (part.to_numpy() for part in random_walk(seed))
    X, _, y, _ = train_test_split(X, y > 0, random_state=seed)
    with pytest.raises(DataError, match=r"was shuffled.*ordered=False"):
        fit(X, y)
    assert fit(X, y, ordered=False).confirmed_  # which is the mistake that the refusal prevents


@pytest.mark.parametrize(("memory", "kept"), [(0.0, 1.0), (0.9, 1.0), (0.98, 0.98)])
def test_a_stacked_array_is_refused_unless_its_dates_are_given(memory, kept):
    X, y = panel(0, times=500, memory=memory)
    rows = np.random.default_rng(0).random(len(X)) < kept
    X, y, dates = X.to_numpy()[rows], y.to_numpy()[rows], X.index.get_level_values(1)[rows]
    with pytest.raises(DataError, match=r"stacked end to end.*groups="):
        fit(X, y)
    assert fit(X, y, groups=dates, alpha=0.01).confirmed_ == []


@pytest.mark.parametrize(
    "load",
    [
        lambda: datasets.load_breast_cancer(return_X_y=True),
        lambda: datasets.load_digits(return_X_y=True),
        lambda: datasets.make_friedman1(1000, random_state=0),
        lambda: datasets.make_swiss_roll(1000, random_state=0),
    ],
    ids=["cancer", "digits", "friedman", "swiss roll"],
)
def test_independent_rows_are_not_refused(load):
    X, _, y, _ = train_test_split(*load(), random_state=0)
    assert fit(X, y, n_trials=1).confirmed_


def test_a_season_in_an_array_is_not_taken_for_a_stack():
    rng = np.random.default_rng(0)
    season = np.tile(rng.normal(size=24), 200)
    X = season[:, None] + rng.normal(size=(4800, 3))
    assert len(fit(X, season + rng.normal(size=4800)).confirmed_) == 3
