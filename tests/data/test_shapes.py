import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices
from quantsel.errors import DataError

OHLC = ["open", "high", "low", "close"]


@pytest.fixture(params=range(4))
def bars(make_bars, request):
    """Bars that open near the previous close, as most markets' do."""
    bars = make_bars(80, seed=request.param)
    opens = bars["close"].shift().fillna(bars["open"]) * 0.8 + bars["open"] * 0.2
    bars["open"] = opens.round(2)
    return bars.assign(high=bars[OHLC].max(axis=1) + 1, low=bars[OHLC].min(axis=1) - 1)


@pytest.mark.parametrize(
    "names",
    [
        {"open": "Otevření", "high": "Nejvyšší", "low": "Nejnižší", "close": "Závěr"},
        {"close": "कीमत", "open": "खुला", "high": "उच्च", "low": "निम्न"},
        {"close": "Price", "open": "Start", "high": "Top", "low": "Bottom"},
        {"open": "Open", "high": "High", "low": "Low", "close": "Finish"},
    ],
)
def test_unknown_names_are_read_by_their_values(bars, write, names):
    volume = "Volume" if "Price" in names.values() else "Objem"
    path = write(bars[[*names, "volume"]].rename(columns=names | {"volume": volume})[::-1].to_csv())
    prices = load_prices(path)
    assert_frame_equal(prices, bars)
    assert "going by their values" in prices.attrs["notes"][0]
    assert "open" not in load_prices(path, columns={"open": None})


@pytest.mark.parametrize("name", ["VWAP", "Typisch"])
def test_an_average_price_is_not_an_open(name):
    steps = np.random.default_rng(0).normal(0, 0.1, (500, 50))
    ticks = pd.DataFrame(100 + steps.cumsum().reshape(500, 50), pd.date_range("2020", periods=500))
    columns = {name: ticks.mean(axis=1), "high": ticks.max(axis=1), "low": ticks.min(axis=1)}
    assert "open" not in load_prices(pd.DataFrame(columns).assign(close=ticks[49]))


def test_bands_are_not_a_range(bars):
    table = bars[["open", "close"]].assign(upper=bars["close"] * 1.08, lower=bars["close"] / 1.08)
    assert list(load_prices(table)) == ["open", "close"]


def test_an_unknown_name_that_may_be_an_adjusted_close_is_not_passed_over(bars):
    table = bars[OHLC].assign(adjusted=bars["close"] * 0.9, volume=bars["volume"])
    with pytest.raises(DataError, match="look like one symbol's bars"):
        load_prices(table.set_axis(["Aa", "Bb", "Cc", "Dd", "Ee", "Ff"], axis=1))


def test_four_symbols_stay_four_symbols(make_bars):
    levels = {"AA": 100, "BB": 120, "CC": 140, "DD": 160}
    table = pd.DataFrame({s: make_bars(seed=n, level=n)["close"] for s, n in levels.items()})
    assert list(load_prices(table).index.unique("symbol")) == list(levels)


def test_a_moving_average_after_unknown_names_is_no_volume(bars):
    table = bars[OHLC].assign(x=bars["close"] * np.resize([1.02, 0.98], len(bars)))
    assert list(load_prices(table.set_axis(["Aa", "Bb", "Cc", "Dd", "Ee"], axis=1))) == OHLC


def test_bars_around_a_volume_are_not_five_symbols(bars):
    table = bars[["close", "volume", "open", "high", "low"]]
    with pytest.raises(DataError, match="look like one symbol's bars"):
        load_prices(table.set_axis(["Aa", "Bb", "Cc", "Dd", "Ee"], axis=1))
