import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.config.sections import Data
from quantsel.data import load_prices, resample_bars
from quantsel.errors import ConfigError, DataError
from quantsel.pipeline import sources

HOW = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def by_pandas(bars, rule):
    return bars.resample(rule, closed="left", label="left").agg(HOW).dropna()


@pytest.fixture
def trades():
    rng = np.random.default_rng(0)
    millis = 1_700_000_000_000 + np.cumsum(rng.integers(0, 4, 300) ** 3 * 701)
    price = (100 + rng.normal(0, 0.05, 300).cumsum()).round(2)
    return pd.DataFrame({"timestamp": millis, "price": price, "amount": rng.integers(1, 90, 300)})


@pytest.mark.parametrize(
    ("freq", "length", "rule"),
    [("min", "5min", "5min"), ("h", "4h", "4h"), ("h", "1d", "D"), ("B", "1W", "W-MON"),
     ("B", "1M", "MS"), ("B", "3mo", "QS")],
)  # fmt: skip
def test_bars_equal_pandas(make_bars, freq, length, rule):
    frames = {"A": make_bars(300, freq=freq), "B": make_bars(300, freq=freq, seed=1)[70:250]}
    panel = load_prices(frames, resample=length)
    for name, bars in frames.items():
        assert_frame_equal(panel.xs(name, level=1), by_pandas(bars, rule), check_freq=False)
    assert_frame_equal(resample_bars(load_prices(frames), length), panel)


@pytest.mark.parametrize("form", ["plain", "newest first", "no header", "other names"])
def test_trades(write, trades, form):
    timed = trades.set_index(pd.DatetimeIndex(trades["timestamp"] * 10**6, name="time"))
    expected = timed["price"].resample("min").ohlc()
    expected = expected.assign(volume=timed["amount"].resample("min").sum() * 1.0).dropna()
    table = trades[::-1] if form == "newest first" else trades
    names = {"no header": False, "other names": ["Time", "Last", "Size"]}.get(form, True)
    path = write(table.to_csv(index=False, header=names))
    with pytest.raises(DataError, match="are trades, not bars; set resample"):
        load_prices(path)
    assert_frame_equal(load_prices(path, resample="1min"), expected, check_freq=False)
    bars = resample_bars(timed[["price", "amount"]], "1min")
    assert_frame_equal(bars, expected, check_freq=False)


def test_trades_in_every_second_of_two_symbols(trades):
    trades = trades.assign(timestamp=1_700_000_040 + trades.index // 5, symbol=["A", "B"] * 150)
    with pytest.raises(DataError, match="are trades"):
        load_prices(trades)
    volumes = load_prices(trades, resample="1min")["volume"]
    assert volumes.tolist() == trades.groupby("symbol")["amount"].sum().tolist()


def test_symbols_under_an_unknown_name_are_not_merged_as_ticks(make_bars):
    closes = make_bars(freq="min")[["close"]]
    table = pd.concat([closes.assign(what="A"), (closes * 2).assign(what="B")])
    with pytest.raises(DataError, match="name their column"):
        load_prices(table, resample="5min")


def test_quotes_make_bars_and_regular_prices_are_not_trades(trades):
    quotes = trades.assign(bid=trades["price"], ask=trades["price"] + 0.01)[
        ["timestamp", "bid", "ask"]
    ]
    with pytest.raises(DataError, match="or resample if"):
        load_prices(quotes)
    expected = load_prices(trades, resample="1min").drop(columns="volume")
    assert_frame_equal(load_prices(quotes, resample="1min"), expected)
    hourly = trades.assign(
        timestamp=1_700_000_000_000 + 3_600_000 * trades.index + trades["amount"]
    )
    assert len(load_prices(hourly.rename(columns={"amount": "volume"}))) == 300


def test_a_week_opens_at_its_first_trade_and_keeps_its_last_fields(bars):
    bars.iloc[5:7] = [bars["close"].iloc[4]] * 4 + [0]
    bars.iloc[10, 0] = np.nan
    table = bars.assign(member=np.arange(60) > 7, pe=np.arange(60))
    weeks = load_prices(table[:-2], resample="1W", fields="pe")
    np.testing.assert_array_equal(weeks["open"][:3], bars["open"].iloc[[0, 7, 10]])
    assert weeks[["member", "pe"]][:2].to_numpy().tolist() == [[False, 4], [True, 9]]
    assert "last 1W bar may be unfinished" in weeks.attrs["notes"][0]


def test_two_bar_lengths_can_be_brought_to_one(make_bars):
    frames = {"A": make_bars(400, freq="h"), "B": make_bars(100, freq="4h")}
    assert load_prices(frames, resample="4h").index.levshape == (100, 2)
    with pytest.raises(DataError, match="cannot resample to 2h: the bar of B"):
        load_prices(frames, resample="2h")


def test_bad_lengths(bars):
    for length in ("5m", "0D", "weekly"):
        with pytest.raises(ConfigError, match="resample must be a length"):
            load_prices(bars, resample=length)
    with pytest.raises(DataError, match="only a bar every 1 days"):
        load_prices(bars, resample="1h")


def test_a_config_resamples_downloads_and_marks_their_members(make_bars, monkeypatch):
    hours = load_prices({name: make_bars(96, freq="h") for name in "AB"})
    monkeypatch.setattr(sources, "download_prices", lambda **options: hours)
    monkeypatch.setattr(sources, "recent_prices", lambda **options: hours)
    spells = pd.DataFrame({"symbol": ["A"], "start": ["2023-01-01"], "end": [None]})
    data = Data(symbols=["A", "B"], interval="1h", resample="4h", members=spells)
    for prices in (sources.read_prices(data), sources.read_newer(data, None)):
        assert prices.index.levshape == (24, 2)
        assert prices["member"].groupby(level=1).sum().to_dict() == {"A": 24, "B": 0}
