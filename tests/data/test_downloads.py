"""Files as vendors and competitions hand them out."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, read_table
from quantsel.errors import DataError


def documents(bars):
    table = bars.reset_index().assign(time=bars.index.as_unit("s").asi8)
    rows, short = table.to_numpy().tolist(), table.set_axis(list("tohlcv"), axis=1)
    numbered = bars.set_axis([f"{i}. {name}" for i, name in enumerate(bars, 1)], axis=1)
    by_date = numbered.astype(str).set_axis(bars.index.strftime("%Y-%m-%d")).to_dict("index")
    candles = [
        {"time": t, "volume": v, "mid": dict(zip("ohlc", p, strict=True))} for t, *p, v in rows
    ]
    quote = {"indicators": {"quote": [bars.to_dict("list")]}, "meta": {"ranges": ["1d", "5d"]}}
    return {
        "rows": rows,
        "rows of text": {"code": "0", "data": table.astype(str).to_numpy().tolist()[::-1]},
        "low before high": table[["time", "low", "high", "open", "close", "volume"]]
        .to_numpy()
        .tolist(),
        "records": {"ticker": "X", "results": short.to_dict("records")},
        "columns": short.to_dict("list") | {"s": "ok"},
        "by date": {"Meta Data": {"1. Symbol": "X"}, "Time Series (Daily)": by_date},
        "nested": {"instrument": "X", "candles": candles},
        "chart": {"chart": {"result": [quote | {"timestamp": table["time"].tolist()}]}},
        **{
            orient: json.loads(bars.to_json(orient=orient, date_format="iso"))
            for orient in ("columns", "index", "split", "table")
        },
    }


def test_json(write, bars):
    for name, document in documents(bars).items():
        prices = load_prices(write(json.dumps(document, indent=1), f"{name}.json"))
        assert_frame_equal(prices, bars, obj=name)
    lines = bars.reset_index().to_json(orient="records", lines=True, date_format="iso")
    assert_frame_equal(load_prices(write(lines, "bars.jsonl")), bars)
    for name in ("rows", "nested"):
        records = documents(bars)[name]
        records = records["candles"] if name == "nested" else records
        path = write(json.dumps({"bars": {"A": records, "B": records[9:]}}), "two.json")
        assert_frame_equal(load_prices(path), load_prices({"A": bars, "B": bars[9:]}))


@pytest.mark.parametrize("text", ['{"error": "no key"}', "[[1, 2], [3", "[" * 100_000, "[]", ""])
def test_json_without_prices(write, text):
    with pytest.raises(DataError, match=r"bad\.json"):
        load_prices(write(text, "bad.json"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_gives_the_encoding(write, bars, encoding):
    text = "\ufeff" + bars.to_csv(header=False, date_format="%Y.%m.%d", lineterminator="\r\n")
    assert_frame_equal(load_prices(write(text, encoding=encoding)), bars)


@pytest.mark.parametrize(
    ("piece", "times", "message"),
    [
        (b"0", 2**23, "line of over 4 MiB"),
        (b"1,2\n", 2**25, "over 64 MiB"),
        (b"1,", 2**18, "columns"),
    ],
)
def test_enormous_text_is_refused(tmp_path, piece, times, message):
    (path := tmp_path / "prices.csv.gz").write_bytes(gzip.compress(piece * times, 1))
    with pytest.raises(DataError, match=message):
        load_prices(path)


@pytest.mark.parametrize(
    "name", ["Total Trade Quantity", "TOTTRDQTY", "S_DQ_VOLUME", "Share Volume", "成交量(手)"]
)
def test_volume_by_other_names(bars, name):
    table = bars.rename(columns={"volume": name}).assign(**{"Deliverable Volume": 5, "Trades": 2})
    prices = load_prices(table)
    assert_frame_equal(prices, bars)
    assert prices.attrs["notes"][0].startswith("columns not used: Deliverable Volume, Trades;")
    assert "volume" not in load_prices(table.drop(columns=name))


def test_prices_in_billionths(write, bars):
    fixed = (bars * [1e9, 1e9, 1e9, 1e9, 1]).round().astype("int64")
    assert_frame_equal(load_prices(write(fixed.to_csv(index_label="ts_event"))), bars)
    assert "check the units" in load_prices(fixed).attrs["notes"][0]


FRENCH = """Made from an invented database, in March.
Missing data are indicated by -99.99 or -999.


  Value Weighted Returns -- Monthly
,Food ,Beer
199911,   1.25, -99.99
199912,  -0.50,   2.00
200001,   3.00,   1.00


  Equal Weighted Returns -- Monthly
,Food ,Beer
199911,   7.25,   7.00
199912,   8.50,   8.00

 Annual Factors: January-December
,Food ,Beer
  1999,   9.00,   9.50

Copyright 2001 Nobody
"""


@pytest.mark.parametrize("text", [FRENCH, FRENCH.replace("\n", "\r\n"), FRENCH.replace(",", ";")])
def test_tables_above_each_other(write, text):
    table = read_table(write(text))
    assert list(table.index.astype(str)) == ["1999-11-01", "1999-12-01", "2000-01-01"]
    np.testing.assert_array_equal(table[["Food", "Beer"]], [[1.25, np.nan], [-0.5, 2], [3, 1]])
    assert "first of 3 tables" in table.attrs["notes"][0]
    assert read_table(write(text), sheet=1)["Food"].tolist() == [7.25, 8.5]
    with pytest.raises(DataError, match="unknown sheet 3"):
        read_table(write(text), sheet=3)


def test_one_factor_under_prose_with_commas(write):
    text = "Momentum, monthly.\nTwo legs, long and short.\n\n,Mom\n19991101,0.5\n19991102,1\n"
    assert read_table(write(text))["Mom"].tolist() == [0.5, 1]


def test_a_new_page_is_not_a_new_table(write, bars):
    pages = [part.to_csv(date_format="%Y%m%d") for part in (bars[:30], bars[30:])]
    assert_frame_equal(load_prices(write("\n".join(pages))), bars)
    pages = [bars.assign(symbol=name).to_csv(date_format="%Y%m%d") for name in "AB"]
    assert len(load_prices(write("\n".join(pages)))) == 120


@pytest.fixture
def counted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"n": np.repeat(np.arange(12), 3), "s": [7, 8, 9] * 12})
    return table.assign(x=table["n"] + 0.5, y=rng.normal(size=36)).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("time", "symbol"),
    [("date_id", "symbol_id"), ("ERA", "ticker"), ("time_id", "investment_id"),
     ("period", "stock_id"), ("timestamp", "id"), ("date", "asset")],
)  # fmt: skip
def test_counted_time_is_found(write, counted, time, symbol):
    table = read_table(write(counted.rename(columns={"n": time, "s": symbol}).to_csv(index=False)))
    assert list(table) == ["x", "y"]
    assert list(table.index) == [(n, s) for n in range(12) for s in "789"]
    np.testing.assert_array_equal(table.index.get_level_values("time"), table["x"] - 0.5)


def test_labels_are_in_the_order_of_their_numbers(write, counted):
    counted["era"] = ("era" + counted.pop("n").astype(str)).replace("era11", "eraX")
    table = read_table(write(counted.drop(columns="s").to_csv(index=False)))
    assert table.index.ordered
    assert list(table.index.categories[-3:]) == ["era9", "era10", "eraX"]
    assert table["x"].is_monotonic_increasing


def test_counted_time_can_be_named_and_features_are_not_taken_for_it(counted):
    assert read_table(counted, time_column="n", symbol_column="s").index.levshape == (12, 3)
    for name in ("time", "month", "day"):
        assert name in read_table(counted.rename(columns={"n": name}))
    assert "period" in read_table(counted.rename(columns={"s": "period"}))
    with pytest.raises(DataError, match="is not a time"):
        read_table(counted.assign(date_id=counted["n"].where(counted["n"] != 3)))


def test_offsets_are_remembered(write, make_bars):
    def offsets(table, **options):
        found = load_prices(write(table.to_csv()), **options)
        assert load_prices(found[1:]).attrs["utc_offsets"] == found.attrs["utc_offsets"]
        assert (
            read_table(write(table.to_csv()), **options).attrs["utc_offsets"]
            == (found.attrs["utc_offsets"])
        )
        return found.attrs["utc_offsets"]

    days, hours = make_bars(90), make_bars(90, freq="h").tz_localize("Asia/Tokyo")
    assert offsets(days) is None
    assert offsets(days.tz_localize("America/New_York")) == (-5, -4)
    assert offsets(days.tz_localize("Asia/Tokyo")) == (9, 9)
    assert offsets(days.tz_localize("Asia/Tokyo").tz_convert("UTC")) == (9, 9)
    assert offsets(hours) == (0, 0)
    assert offsets(hours, timezone="Asia/Kolkata") == (5.5, 5.5)


def test_intraday_symbols_need_one_clock(make_bars):
    hours = make_bars(freq="h")
    frames = {"A": hours.tz_localize("Asia/Tokyo"), "B": hours}
    with pytest.raises(DataError, match="set timezone to that of B"):
        load_prices(frames)
    assert load_prices(frames, timezone="Asia/Tokyo").index.levshape == (60, 2)


def test_select_finds_a_target_in_another_case(write):
    from quantsel.pipeline.screening import audit_table

    x, y = np.random.default_rng(0).normal(size=(2, 500))
    path = write(pd.DataFrame({"x": x, "y": y, "LABEL": y}).to_csv(index=False))
    assert list(audit_table(path, "label").index) == ["y"]


def test_a_row_of_totals_or_a_stray_number_does_not_turn_dates_into_epochs(write):
    rows = "code,date,close\n7.0,20240102,10\n7.0,20240103,11\n8.0,20240103,5\n"
    prices = load_prices(write(rows + "Total,60720308,26\n"))
    assert prices.index[-1] == (pd.Timestamp("2024-01-03"), "8")
    with pytest.raises(DataError, match=r"line 5.*is not a date"):
        load_prices(write(rows + "8.0,60720308,26\n"))
