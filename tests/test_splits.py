import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError
from quantsel.labels import KINDS, build_labels, make_labels
from quantsel.panel import times_of
from quantsel.splits import purged_folds, time_split, walk_forward
from tests.markets import ragged_panel, random_bars, replace_after


def test_the_cut_and_the_purge_are_exact():
    index = random_bars(100).index
    train, test = time_split(index, train_size=0.8, horizon=5)
    assert train.equals(index[:74])
    assert test.equals(index[80:])
    assert time_split(index, 0.29).test[0] == index[29]
    assert time_split(pd.RangeIndex(100), horizon=1).train[-1] == 77


def test_the_holdout_may_start_on_a_date():
    for index in (random_bars().index, random_bars().index.tz_localize("Asia/Tokyo")):
        assert str(time_split(index, "2016-01-02").test[0].date()) == "2016-01-04"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.parametrize("exact", [False, True])
def test_no_training_label_depends_on_the_holdout(kind, horizon, exact):
    prices = ragged_panel(seed=horizon)
    labels = build_labels(prices, kind, horizon=horizon)
    end_time = labels.end_time if exact else None
    train, test = time_split(prices.index, horizon=horizon, end_time=end_time)
    others = make_labels(replace_after(prices, test[0][0]), kind, horizon=horizon)
    pd.testing.assert_series_equal(others.loc[train], labels.values.loc[train])
    assert times_of(train).max() < times_of(test).min()


def test_a_halt_across_the_cut_is_purged_by_the_symbols_own_bars():
    prices = ragged_panel(100, 2, ragged=False)
    days = prices.index.unique("time")
    prices = prices.drop([(day, "S1") for day in days[50:90]])
    train = time_split(prices.index, horizon=5).train.to_frame()
    assert train.groupby(level="symbol")["time"].max().to_dict() == {"S0": days[73], "S1": days[43]}


def test_end_times_keep_exactly_the_labels_known_before_the_cut():
    prices = random_bars()
    end_time = build_labels(prices, "triple_barrier", horizon=30, barrier=0.4).end_time
    train, test = time_split(prices.index, end_time=end_time)
    assert train.equals(end_time.index[end_time < test[0]])
    assert train[-1] > time_split(prices.index, horizon=30).train[-1]


def test_folds_expand_tile_and_are_purged():
    index = random_bars(100).index
    folds = purged_folds(index, folds=2, min_train=0.5, horizon=3)
    assert [(len(train), len(test)) for train, test in folds] == [(46, 25), (71, 25)]
    assert folds[0].test.append(folds[1].test).equals(index[50:])


def test_walk_forward_in_bars():
    index = random_bars(100).index
    rolling = walk_forward(index, train=40, test=25, horizon=2)
    assert [list(index.get_indexer([a[0], a[-1], b[0], b[-1]])) for a, b in rolling] == [
        [0, 36, 40, 64],
        [25, 61, 65, 89],
        [50, 86, 90, 99],
    ]
    expanding = walk_forward(index, train=40, test=25, horizon=2, expanding=True)
    assert [len(train) for train, _ in expanding] == [37, 62, 87]


def test_walk_forward_in_calendar_time():
    index = random_bars(1200, freq="D").index
    splits = walk_forward(index, train="2Y", test="6M")
    assert [(str(a[0].date()), str(b[0].date())) for a, b in splits] == [
        ("2015-01-01", "2017-01-01"),
        ("2015-07-01", "2017-07-01"),
        ("2016-01-01", "2018-01-01"),
    ]


@pytest.mark.parametrize(
    "sizes", [("1Y", "3M"), (150, "90D"), ("26W", 70), (200, 50), ("99B", "1Y")]
)
def test_later_prices_move_no_earlier_window(sizes):
    index, (train, test) = ragged_panel(900).index, sizes
    whole = walk_forward(index, train=train, test=test)
    joined = whole[0].test.append([split.test for split in whole[1:]])
    assert joined.equals(index[-len(joined) :])
    for stop in np.random.default_rng(0).integers(len(index) // 2, len(index), 4):
        part = walk_forward(index[:stop], train=train, test=test)
        for early, late in zip(part, whole, strict=False):
            assert early.train.equals(late.train)
            assert early.test.equals(late.test[: len(early.test)])


def test_windows_cross_daylight_saving_and_long_closures():
    hours = pd.date_range("2021-03-01 02:00", periods=900, freq="h", tz="America/New_York")
    assert len(walk_forward(hours, train="10D", test="1D")) == 28
    days = random_bars(1500).index.delete(slice(400, 1100))
    assert all(len(a) > 50 and len(b) for a, b in walk_forward(days, train="1Y", test="6M"))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda i: time_split(i, 80), ConfigError, "between 0 and 1"),
        (lambda i: time_split(i, "soon"), ConfigError, "a share or a date"),
        (lambda i: time_split(i, "2050-01-01"), DataError, "none is left to test"),
        (lambda i: time_split(i, horizon=-1), ConfigError, "horizon"),
        (lambda i: time_split(i[:6]), DataError, "too few rows"),
        (lambda i: time_split(i[::-1]), DataError, "oldest first"),
        (lambda i: time_split(i.repeat(2)), DataError, "repeats a row"),
        (lambda i: time_split(i.to_frame()), DataError, "takes an index"),
        (lambda i: purged_folds(i, folds=0), ConfigError, "folds"),
        (lambda i: purged_folds(i, folds=400), DataError, "too few rows"),
        (lambda i: walk_forward(i), DataError, "3Y leaves nothing to test"),
        (lambda i: walk_forward(i, train="6m"), ConfigError, "such as 3Y"),
        (lambda i: walk_forward(i, train="1Y", test=0), ConfigError, "such as 3Y"),
        (lambda i: walk_forward(i, train="1Y", test="0D"), ConfigError, "such as 3Y"),
        (lambda i: walk_forward(i, train="99999Y"), ConfigError, "beyond the calendar"),
        (lambda i: walk_forward(i, train="1Y", test="1min"), ConfigError, "over 10000 windows"),
        (lambda i: walk_forward(pd.RangeIndex(99)), ConfigError, "number of bars"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(random_bars().index)


def test_an_ambiguous_date_and_a_wrong_end_time_are_refused():
    index = pd.date_range("2014", "2016")
    with pytest.raises(ConfigError, match="like 2020-01-31"):
        time_split(index, "01/09/2015")
    with pytest.raises(DataError, match="end_time must be a Series"):
        time_split(index, end_time=list(index))
