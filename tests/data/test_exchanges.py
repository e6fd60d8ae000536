"""Candles, trades and holdings as exchanges and brokers send them."""

import gzip
import json

import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, read_holdings
from quantsel.errors import DataError


def rows_of(bars):
    return zip((bars.index.asi8 // 10**6).tolist(), *bars.to_numpy().T.tolist(), strict=True)


@pytest.mark.parametrize("rows", [3, 60])
def test_krakens_vwap_is_not_its_volume(write, make_bars, rows):
    bars = make_bars(rows, freq="h")
    candles = [
        [t // 1000, *map(str, (o, h, low, c, (low + c) / 2, v)), 7]
        for t, o, h, low, c, v in rows_of(bars)
    ]
    text = json.dumps({"error": [], "result": {"XBTUSD": candles, "last": 1}})
    assert_frame_equal(load_prices(write(text, "k.json")), bars)


def test_a_bar_is_stamped_at_its_start_not_its_end(write, make_bars):
    bars = make_bars(freq="h")
    candles = [
        {"T": row[0] + 3_599_999} | dict(zip("tohlcv", row, strict=True)) for row in rows_of(bars)
    ]
    assert_frame_equal(load_prices(write(json.dumps(candles), "h.json")), bars)


def test_a_longer_list_beside_the_columns_does_not_hide_them(write, bars):
    bars = bars[:4]
    chart = {"meta": {"ranges": list("abcdef")}, "timestamp": (bars.index.asi8 // 10**9).tolist()}
    text = json.dumps(chart | {"quote": [bars.to_dict("list")]})
    assert_frame_equal(load_prices(write(text, "y.json")), bars)


def test_coingeckos_market_caps_are_not_another_symbol(write, bars):
    chart = {
        name: [[row[0], row[4] * scale] for row in rows_of(bars)]
        for name, scale in {"prices": 1, "market_caps": 1e6}.items()
    }
    prices = load_prices(write(json.dumps(chart), "c.json"))
    assert_frame_equal(prices, bars[["close"]])
    assert "not used: market_caps" in prices.attrs["notes"][0]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("timestamp,side,size,price\n", "2024-01-02D00:00:{s:02}.123456000,Buy,{q},{p}"),
        ("", "170000000{q},{p},{q},99,17041536{s:02}123,True,True"),
        ("", "{q},{p},{q},8,9,17041536{s:02}123,false,true"),
    ],
)
def test_trades_of_bitmex_and_binance(write, header, line):
    trades = [(1, 10.5, 1), (4, 11.5, 2), (9, 9.5, 3), (30, 10, 4)]
    path = write(header + "".join(line.format(s=s, p=p, q=q) + "\n" for s, p, q in trades))
    with pytest.raises(DataError, match="are trades"):
        load_prices(path)
    bars = load_prices(path, resample="1min")
    assert bars.loc["2024-01-02 00:00"].tolist() == [10.5, 11.5, 9.5, 10, 10]


@pytest.mark.parametrize("line", ["\n", "1\n"])
def test_millions_of_empty_lines_are_refused(tmp_path, bars, line):
    path = tmp_path / "prices.csv.gz"
    path.write_bytes(gzip.compress((bars.to_csv() * 4 + line * 2_000_000).encode(), 1))
    with pytest.raises(DataError, match="in empty or short lines"):
        load_prices(path)


@pytest.mark.parametrize(
    "text",
    [
        'Symbol,Qty\nAAA,"1,200.0"\n\nNA,-40\n,\n\n',
        "Symbol,Qty\nAAA,1200\nNA,-40\nTotal,1160\n",
        "Symbol,Qty\nAAA,1200\nNA,-40\nCash & Cash Investments,--\nAccount Total,--\n",
        "Ticker;Side;Shares\nAAA;Long;1200\nNA;Short;40\n",
    ],
)
def test_holdings_as_brokers_export_them(write, text):
    assert read_holdings(write(text)).to_dict() == {"AAA": 1200, "NA": -40}


def test_a_holding_without_a_number_is_refused(write):
    with pytest.raises(DataError, match=r"line 3.*'BBB' has no number of shares"):
        read_holdings(write("Symbol,Qty\nAAA,1200\nBBB,\n"))
