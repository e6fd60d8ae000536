"""Prices at which no one could have traded."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import bar_length, doubtful_jumps, load_prices
from quantsel.errors import DataError


def notes(prices):
    return " | ".join(prices.attrs["notes"])


def with_copied_opens(bars, rows=slice(1, None)):
    opens = bars["open"].copy()
    opens.iloc[rows] = bars["close"].shift().iloc[rows]
    return bars.assign(
        open=opens, high=np.fmax(bars["high"], opens), low=np.fmin(bars["low"], opens)
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_stretch_of_copied_opens_is_missing_and_odd_ones_stay(make_bars, seed):
    bars = with_copied_opens(make_bars(600, seed=seed), [20, 50, 51, *range(200, 400), 500])
    prices = load_prices(bars.assign(adj_close=bars["close"] * np.linspace(0.5, 1, 600)))
    np.testing.assert_array_equal(np.flatnonzero(prices["open"].isna()), range(200, 400))
    assert "copy the previous close" in prices.attrs["notes"][0]
    assert_frame_equal(load_prices(prices[5:]), prices[5:])


def test_copies_that_were_moved_into_their_bar_are_missing_too(make_bars):
    bars = with_copied_opens(make_bars(300))
    moved = bars.index[100:200:5]
    bars.loc[moved, ["open", "low"]] = bars.loc[moved, ["low", "low"]].to_numpy() * 0.99
    assert load_prices(bars)["open"][1:].isna().all()


@pytest.mark.parametrize("freq", ["D", "h", "15min"])
def test_a_market_that_never_shuts_keeps_its_opens(make_bars, freq):
    bars = with_copied_opens(make_bars(400, freq=freq))
    assert_frame_equal(load_prices(bars), bars)


def test_currencies_that_move_over_weekends_keep_their_opens(make_bars):
    bars = make_bars(400)
    bars = with_copied_opens(bars, np.flatnonzero(bars.index.day_of_week > 0))
    assert_frame_equal(load_prices(bars), bars)


def test_within_a_session_only_its_first_open_can_be_stale(make_bars):
    bars = make_bars(24 * 60, freq="h").between_time("10:00", "15:00")
    sound = with_copied_opens(bars, np.flatnonzero(bars.index.hour > 10))
    assert_frame_equal(load_prices(sound), sound)
    opens = load_prices(with_copied_opens(bars))["open"][1:]
    np.testing.assert_array_equal(opens.isna(), opens.index.hour == 10)


def test_a_stock_that_moves_by_ticks_keeps_its_opens():
    rng = np.random.default_rng(0)
    gaps = rng.choice([-1, 0, 1], 2000, p=[0.2, 0.6, 0.2])
    close = 900 + np.cumsum(gaps + (body := rng.integers(-3, 4, 2000)))
    bars = pd.DataFrame(
        {"open": close - body, "close": close}, pd.bdate_range("2010", periods=2000)
    )
    assert load_prices(bars / 100)["open"].notna().all()


@pytest.mark.parametrize(
    "pair",
    [("h", "4h"), ("h", "2h"), ("10min", "15min"), ("h", "D"), ("B", "W-MON"), ("W", "MS")],
)
def test_any_two_bar_lengths_are_refused(make_bars, pair):
    frames = {"FAST": make_bars(400, freq=pair[0]), "SLOW": make_bars(100, freq=pair[1])}
    with pytest.raises(DataError, match=r"SLOW has a bar every .* and FAST one every"):
        load_prices(frames)


def test_a_stretch_of_longer_bars_is_refused_unless_all_symbols_have_it(make_bars):
    hours = make_bars(900, freq="h")
    mixed = pd.concat([hours[:400:4], hours[400:]])
    with pytest.raises(DataError, match=r"around B .* a bar every 0 days 04:00:00"):
        load_prices({"A": hours, "B": mixed})
    assert len(load_prices({"A": mixed, "B": mixed})) == 1200


@pytest.mark.parametrize("kept", [0.5, 0.1, 0.02])
@pytest.mark.parametrize("freq", ["min", "B"])
def test_thin_trading_is_not_another_bar_length(make_bars, kept, freq):
    bars = make_bars(3000, freq=freq)
    thin = {str(seed): bars.sample(frac=kept, random_state=seed) for seed in range(5)}
    assert load_prices({"A": bars, **thin}).index.levshape == (3000, 6)


def test_bar_length(make_bars):
    for freq, length in {"5min": "5min", "B": "1D", "W": "7D", "BME": "30D", "QS": "91D"}.items():
        bars = make_bars(freq=freq)
        assert bar_length(bars.index.delete([7, 20, 21])) == pd.Timedelta(length)
        assert bar_length(load_prices({"A": bars, "B": bars}).index) == pd.Timedelta(length)
    sessions = make_bars(600, freq="4h").between_time("8:00", "12:00")
    assert bar_length(sessions.index) == pd.Timedelta("4h")
    assert bar_length(sessions.index[:1]) is None


@pytest.fixture
def steady(make_bars):
    volume = np.random.default_rng(1).lognormal(12, 0.3, 120)
    return make_bars(120).assign(volume=volume)


def unadjusted(bars, shares, row=60):
    raw = bars.copy()
    raw.iloc[:row] *= [shares] * 4 + [1 / shares]
    return raw


@pytest.mark.parametrize("shares", [1.5, 2, 2.5, 3, 4, 7, 20, 100, 1 / 2, 1 / 10, 1 / 100])
def test_a_clear_split_is_repaired_and_said_first(steady, shares):
    raw = unadjusted(steady, shares)
    prices = load_prices({"A": raw.drop(raw.index[5:20]), "B": steady})
    assert_frame_equal(prices.xs("A", level=1), steady.drop(raw.index[5:20]))
    assert_frame_equal(prices.xs("B", level=1), steady)
    assert prices.attrs["notes"][0] == "unadjusted splits repaired: 1 (A 2023-03-27)"
    assert doubtful_jumps(prices).empty
    assert_frame_equal(load_prices(raw, adjust=False), raw)
    assert len(doubtful_jumps(raw)) == 1


def test_a_split_on_the_last_bar_or_in_resampled_bars(steady):
    assert_frame_equal(load_prices(unadjusted(steady, 4, row=119)), steady)
    weekly = load_prices(unadjusted(steady, 4, row=62), resample="1W")
    assert_frame_equal(weekly, load_prices(steady, resample="1W"))


@pytest.mark.parametrize("at_the_open", [True, False])
def test_a_real_crash_stays_and_is_not_in_doubt(steady, at_the_open):
    crash = unadjusted(steady, 2)
    crash.iloc[60] *= [1, 1.1, 0.85, 1, 15] if at_the_open else [2, 2, 1, 1, 1]
    prices = load_prices(crash)
    assert_frame_equal(prices, crash)
    assert doubtful_jumps(prices).empty


def test_a_jump_that_volume_does_not_bear_out_stays_in_doubt(steady):
    raw = unadjusted(steady, 4).assign(volume=steady["volume"])
    for bars in (raw, raw[["close"]]):
        assert_frame_equal(load_prices(bars), bars)
    prices = load_prices({"A": steady, "B": raw})
    assert prices.attrs["notes"][0].startswith("jumps that look like unadjusted splits: 1")
    ((time, symbol, ratio),) = doubtful_jumps(prices).to_numpy()
    assert (time, symbol) == (raw.index[60], "B")
    assert ratio == raw["close"].iloc[60] / raw["close"].iloc[59]


@pytest.mark.parametrize("shares", [5 / 4, 4 / 3, 1.7, 2.25])
def test_a_gap_that_trading_takes_no_notice_of_is_in_doubt(steady, shares):
    raw = unadjusted(steady, shares)
    assert_frame_equal(load_prices(raw), raw)
    assert list(doubtful_jumps(raw)["time"]) == [raw.index[60]]
    assert doubtful_jumps(raw[["close"]]).empty
    raw.iloc[60, 4] *= 10
    assert doubtful_jumps(raw).empty


def test_a_split_within_a_weekly_bar_is_in_doubt(steady):
    weeks = load_prices(unadjusted(steady, 3, row=62), resample="1W", adjust=False)
    assert list(doubtful_jumps(weeks)["time"]) == [steady.index[60]]


def test_resampling_does_not_let_a_long_bar_overrun_the_others(make_bars):
    frames = {"A": make_bars(240, freq="h"), "B": make_bars(80, freq="3h")}
    with pytest.raises(DataError, match="the bar of B 2023-01-02 03:00:00 would end after"):
        load_prices(frames, resample="4h")
    assert load_prices(frames, resample="6h").index.levshape == (40, 2)


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("rows", [[0], [30], [59], [20, 21, 22, 40], list(range(45, 60))])
@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [1], [2]])
def test_prices_in_the_wrong_unit(bars, factor, rows, columns):
    sent = bars.copy()
    sent.iloc[rows, columns] *= factor
    prices = load_prices(sent)
    assert_frame_equal(prices, bars)
    assert "100 times" in notes(prices)


def test_a_real_collapse_to_a_hundredth_stays(bars):
    bars.iloc[31:, :4] /= 100
    bars.iloc[30, 2:4] /= 100
    assert_frame_equal(load_prices(bars), bars)


@pytest.mark.parametrize("filler", [[0] * 5, [-1, -1, -1, -1, 0], [np.nan] * 3 + [0, np.nan]])
def test_filler_rows_are_dropped(bars, filler):
    sound = bars.drop(bars.index[9])
    bars.iloc[9] = filler
    assert_frame_equal(load_prices(bars), sound)


def test_halted_and_locked_bars_keep_their_signs(bars):
    bars.iloc[20:50] = [bars["close"].iloc[19]] * 4 + [0]
    bars.iloc[50] = [bars["close"].iloc[19] * 1.1] * 4 + [5]
    assert_frame_equal(load_prices(bars), bars)


def test_a_folders_notes_are_told_once_for_each_kind(write, bars, tmp_path):
    for name in "ABCDEFG":
        write(bars.to_csv(header=False) + "Source: a broker\n", f"many/{name}.csv")
    found = load_prices(tmp_path / "many").attrs["notes"]
    assert len(found) == 2
    assert all(note.endswith("(likewise in 7 files)") for note in found)
