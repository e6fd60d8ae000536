import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, read_table
from quantsel.errors import ConfigError, DataError


@pytest.fixture
def export(write, bars):
    """Write the bars with one template for each row, as a vendor would."""

    def export(header, row):
        rows = [
            row.format(
                t=t,
                o=o,
                h=h,
                l=low,
                c=c,
                v=int(v),
                ms=t.value // 10**6,
                x=c * 0.99,
                money=v * o,
                serial=t.toordinal() - 693594,
            )
            for t, o, h, low, c, v in bars.itertuples()
        ]
        return write("\n".join([header, *rows] if header else rows))

    return export


@pytest.fixture
def panel(make_bars):
    frames = {
        name: make_bars(
            60 - 10 * seed, seed=seed, start=f"2023-0{seed + 1}-01", level=50 + 90 * seed
        )
        for seed, name in enumerate(["C", "LOW", "NA"])
    }
    return pd.concat(frames, names=["symbol"]).swaplevel().sort_index()


@pytest.mark.parametrize(
    "names",
    [
        "Date,Price,Open,High,Low,Vol.",
        "Datum,Zuletzt,Eröffn.,Hoch,Tief,Vol.",
        "Date,Dernier,Ouv., Plus Haut,Plus Bas,Vol.",
        "Data,Último,Abertura,Máxima,Mínima,Vol.",
        "Tarih,Şimdi,Açılış,Yüksek,Düşük,Hac.",  # noqa: RUF001
        "Data,Ostatnio,Otwarcie,Max.,Min.,Wol.",
        "Datum,Laatste,Open,Hoog,Laag,Vol.",
        "Дата,Цена,Откр.,Макс.,Мин.,Объём",
        "Tanggal,Terakhir,Pembukaan,Tertinggi,Terendah,Vol.",
        "Ngày,Lần cuối,Mở,Cao,Thấp,KL",
        "日期,收盘,开盘,高,低,交易量",
        "日付け,終値,始値,高値,安値,出来高",
        "날짜,종가,시가,고가,저가,거래량",
        "Data,Último,Abertura,Alta,Baixa,Vol.",
        "Date,Closing Price (USD),24h Open (USD),24h High (USD),24h Low (USD),Number of Shares",
        "Date,Close Close price adjusted for splits.,Open,High,Low,Volume",
        "date,4. close,1. open,2. high,3. low,5. volume",
        "Dates,PX_LAST,PX_OPEN,PX_HIGH,PX_LOW,PX_VOLUME",
        "t,c,o,h,l,v",
        "Date,Close (USD),Open (USD),High (USD),Low (USD),Volume BTC",
        "Date,Close*,Open,High,Low,Volume",
        "Index,SPY.Close,SPY.Open,SPY.High,SPY.Low,SPY.Volume",
        "time,mid.c,mid.o,mid.h,mid.l,volume",
        "date,bid_close,bid_open,bid_high,bid_low,volume",
        "date,adjClose,adjOpen,adjHigh,adjLow,adjVolume",
        "Price,Close,Open,High,Low,Volume\nTicker,SPY,SPY,SPY,SPY,SPY\nDate,,,,,",
        "Price,Close,Open,High,Low,Volume\nTicker,7203.T,7203.T,7203.T,7203.T,7203.T\nDate,,,,,",
        "Date,Close,Open,High,Low,Volume\n,SPY,SPY,SPY,SPY,SPY",
    ],
)
def test_column_names(export, bars, names):
    assert_frame_equal(load_prices(export(names, "{t:%F},{c},{o},{h},{l},{v}")), bars)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{t:%Y.%m.%d},00:00,{o},{h},{l},{c},{v}"),
        ("", "{t:%Y%m%d} 000000;{o};{h};{l};{c};{v}"),
        ("", "{ms},{o},{h},{l},{c},{v},{ms},1.5,7,0"),
        ("", "{ms},{l},{h},{o},{c},{v}"),
        ("", "{ms},{o},{c},{h},{l},{v}"),
        ("", "SPY,{t:%Y%m%d},{o},{h},{l},{c},{v}"),
        ("", "{t:%F}  {o} {h}   {l} {c} {v}"),
        (
            "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>",
            "A.US,D,{t:%Y%m%d},000000,{o},{h},{l},{c},{v}",
        ),
        ("date,open,high,low,prev close,last,close,volume", "{t:%F},{o},{h},{l},{x},{x},{c},{v}"),
        ("date,open,high,low,close,Volume USD,Volume ETH", "{t:%F},{o},{h},{l},{c},{money},{v}"),
        ("", "{serial},{o},{h},{l},{c},{v}"),
        ("", "{t:%Y%m%d},{o},{h},{l},{c},{v}"),
        ("date,open,high,low,close,vol,tickvol", "{t:%F},{o},{h},{l},{c},0,{v}"),
        ("date,open,high,low,close,Volume ETH,Volume USD", "{t:%F},{o},{h},{l},{c},{v},{x}"),
        ("open_time,open,high,low,close,volume,close_time", "{ms},{o},{h},{l},{c},{v},{ms}9"),
        (",Date,Open,High,Low,Close,Volume", "7,{t:%F},{o},{h},{l},{c},{v}"),
        ('"Open","High","Low","Close","Volume"', '"{t:%F}",{o},{h},{l},{c},{v}'),
        ("Date,Open,High,Low,Close,Volume", "{t:%F},{o},{h},{l},{c},{v},"),
        ("Date,Open,High,Low,Close,Volume,", "{t:%F},{o},{h},{l},{c},{v}"),
        ("Date,Open,High,Low,Close,Volume", '{t:%F}, "{o:,}", "{h:,}", "{l:,}", "{c:,}", "{v:,}"'),
        ("Datum;Erster;Hoch;Tief;Schluss;Stuecke;Volumen", "{t:%F};{o};{h};{l};{c};{v};{money}"),
        ("date,open,high,low,close,volume", "{t:%Y%m%d}000000000,{o},{h},{l},{c},{v}"),
        ("date,open,high,low,close,volume", "{t:%a %b %d %H:%M:%S %Y},{o},{h},{l},{c},{v}"),
        (
            "PERMNO,date,PRC,OPENPRC,ASKHI,BIDLO,VOL,RET,SHROUT",
            "10107,{t:%Y%m%d},{c},{o},{h},{l},{v},0.01,5",
        ),
        ("Date|Open|High|Low|Close|Volume", "{t:%F}|{o}|{h}|{l}|{c}|{v}"),
        ("Date,Time,Open,High,Low,Close,Volume", "{t:%F},,{o},{h},{l},{c},{v}"),
    ],
)
def test_vendor_layouts(export, bars, header, row):
    assert_frame_equal(load_prices(export(header, row)), bars)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("DATE,SP500", "{t:%F},{c}"),
        ("", "{t:%F},{c}"),
        ("Symbol,SPY\nExported,2024-05-01\n\nDate,Level", "{t:%F},{c}"),
        ("Date,Level\n,USD", "{t:%F},{c}"),
        ("Date,Adj Close", "{t:%F},{c}"),
        ("Date,7203", "{t:%F},{c}"),
        ("Date,VIX,Change", "{t:%F},{c},1.5"),
        ("Date,NAV", "{t:%F},{c}"),
        ("Date,Price,Change %", "{t:%F},{c},1.5%"),
        ("Price,Close\nTicker,SPY\nDate,", "{t:%F},{c}"),
    ],
)
def test_close_only(export, bars, header, row):
    assert_frame_equal(load_prices(export(header, row)), bars[["close"]])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Päev,Avamine,Kõrgeim,Madalaim,Sulgemine,Kogus", "{t:%F},{o},{h},{l},{c},{v}"),
        ("Date,Open,High,Low,Finish,Volume", "{t:%F},{o},{h},{l},{c},{v}"),
        ("Date,Open,High,Low,Close,Close", "{t:%F},{o},{h},{l},{c},{x}"),
        ("", "{t:%F},{o},{h},{l},{c},{x},{v}"),
    ],
)
def test_unclear_columns_are_refused_until_named(export, bars, header, row):
    path = export(header, row)
    with pytest.raises(DataError, match="columns"):
        load_prices(path)
    named = load_prices(path, columns={"open": 1, "high": 2, "low": 3, "close": 4})
    assert_frame_equal(named.iloc[:, :4], bars.iloc[:, :4])


def test_headerless_close_before_open_is_refused(export):
    with pytest.raises(DataError, match="no header"):
        load_prices(export("", "{t:%F},{c},{h},{l},{o},{v}"))


def test_columns_option(export, bars):
    path = export("Date,Last,Close,Volume", "{t:%F},{o},{c},{v}")
    chosen = load_prices(path, columns={"close": "Last", "volume": None})
    assert_frame_equal(chosen, bars[["open"]].set_axis(["close"], axis=1))
    with pytest.raises(ConfigError, match="did you mean 'Last'"):
        load_prices(path, columns={"close": "Lsat"})
    with pytest.raises(ConfigError, match="did you mean 'close'"):
        load_prices(path, columns={"clsoe": "Last"})


SHAPES = {
    "long": lambda panel: panel,
    "long by symbol": lambda panel: panel.swaplevel().sort_index(ascending=False),
    "field over symbol": lambda panel: panel.unstack(),
    "symbol over field": lambda panel: panel.unstack().swaplevel(axis=1).sort_index(axis=1),
    "field_symbol": lambda panel: panel.unstack().pipe(
        lambda w: w.set_axis(w.columns.map("_".join), axis=1)
    ),
    "tuples": lambda panel: panel.unstack().pipe(lambda w: w.set_axis(w.columns.map(str), axis=1)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx"])
def test_panel_shapes(panel, shape, form, tmp_path):
    source = table = SHAPES[shape](panel)
    if form != "frame":
        source = tmp_path / f"panel.{form}"
        getattr(table, {"xlsx": "to_excel"}.get(form, f"to_{form}"))(source)
    assert_frame_equal(load_prices(source), panel)


def test_wide_closes_with_tickers_that_look_like_fields(panel, write):
    closes = panel["close"].unstack()
    assert_frame_equal(load_prices(write(closes.to_csv())), panel[["close"]])
    assert_frame_equal(load_prices(write(panel[["close"]].unstack().to_csv())), panel[["close"]])


def test_numeric_symbols_keep_their_zeros(panel, write):
    panel = panel.rename({"C": "000001", "LOW": "000858", "NA": "600519"})
    assert_frame_equal(load_prices(write(panel.to_csv())), panel)


def test_wide_closes_with_tickers_that_look_like_other_roles(make_bars, write):
    names = ["AAPL", "DT", "MO", "MSFT", "NAV", "SYM"]
    panel = load_prices({name: make_bars(seed=i)[["close"]] for i, name in enumerate(names)})
    assert_frame_equal(load_prices(write(panel["close"].unstack().to_csv())), panel)


def test_a_symbol_typed_in_two_ways_is_one_unless_both_trade_at_once(bars):
    assert_frame_equal(load_prices(bars.assign(symbol=["spy", "SPY."] + ["SPY"] * 58)), bars)
    both = pd.concat([bars.assign(symbol="BCPC"), bars.assign(symbol="BCpC")])
    assert list(load_prices(both).index.levels[1]) == ["BCPC", "BCpC"]


def test_headerless_minutes_with_a_packed_clock(make_bars, write):
    bars = make_bars(freq="min", start="2023-01-02 09:30")
    text = bars.to_csv(header=False, date_format="%Y%m%d,%H%M").replace('"', "")
    assert_frame_equal(load_prices(write(text)), bars)


def test_totals_row_does_not_change_which_column_is_the_time(export, bars):
    path = export("open_time,close,close_time", "{ms},{c},{ms}000")
    path.write_text(path.read_text().replace("000000\n", "999999\n") + "\nTotal,5,1700000000000")
    assert_frame_equal(load_prices(path), bars[["close"]])


@pytest.mark.parametrize(
    "name", ["調整後終値", "Adj. Schluss", "Cierre ajus.**", "수정종가", "close_adj", "adjPrice"]
)
def test_an_adjusted_close_in_any_language_is_used(export, bars, name):
    prices = load_prices(export(f"Date,Close,{name}", "{t:%F},{x},{c}"))
    assert_frame_equal(prices, bars[["close"]])


def test_an_adjusted_volume_goes_with_the_adjusted_prices(export, bars):
    path = export("date,close,volume,adjClose,adjVolume", "{t:%F},{x},7,{c},{v}")
    assert_frame_equal(load_prices(path), bars[["close", "volume"]])
    assert (load_prices(path, adjust=False)["volume"] == 7).all()


def test_a_leading_volume_is_not_a_high(export):
    with pytest.raises(DataError, match="no header"):
        load_prices(export("", "{ms},{v},{c},{h},{l},{o}"))


@pytest.mark.parametrize(
    "head",
    [
        "AA,,,BB,\nDate,PX_LAST,,Date,PX_LAST",
        ",AA,,,BB\nDates,Close,,Dates,Close",
        "Date,AA,,Date,BB",
        "Date,AA,,Date.1,BB",
    ],
)
@pytest.mark.parametrize("lengths", [(30, 55), (55, 30)])
def test_tables_side_by_side_keep_their_own_dates(write, bars, head, lengths):
    closes = {"AA": bars["close"][: lengths[0]], "BB": bars["open"][-lengths[1] :].rename("close")}
    left, right = (close.reset_index() for close in closes.values())
    body = pd.concat([left.assign(gap=None), right], axis=1).to_csv(index=False, header=False)
    prices = load_prices(write(f"{head}\n{body}"))
    for symbol, close in closes.items():
        assert_frame_equal(prices.xs(symbol, level=1), close.to_frame())


@pytest.mark.parametrize("head", ["Date,Close,Date,Close", "Day A,AA,Day B,BB"])
def test_a_second_column_of_dates_is_never_ignored(export, head):
    with pytest.raises(DataError, match="date"):
        load_prices(export(head, "{t:%F},{c},1999-{t:%m-%d},{o}"))


@pytest.mark.parametrize("names", [["Bond", "Stock"], ["AAPL", "MSFT", "PRC"]])
def test_a_wide_column_named_like_a_role_is_still_a_symbol(write, bars, names):
    closes = pd.DataFrame({name: bars["close"] * n for n, name in enumerate(names, 1)})
    assert list(load_prices(write(closes.to_csv())).index.unique("symbol")) == names


@pytest.mark.parametrize("others", [["AAPL"], ["AAPL", "MSFT"], ["aapl", "msft"], ["7203.T"]])
@pytest.mark.parametrize("name", ["CHG", "ASK", "BID", "LOW", "OPEN", "HIGH", "VOL", "TS", "MO"])
@pytest.mark.parametrize("layout", ["{}", "{}.Close", "Close_{}"])
def test_no_ticker_is_lost_for_its_name(make_bars, write, others, name, layout):
    names = [*others, name.lower() if others[0].islower() else name]
    frames = {s: make_bars(seed=i, level=30 * 2**i)[["close"]] for i, s in enumerate(names)}
    wide = pd.concat(frames.values(), axis=1).set_axis(map(layout.format, names), axis=1)
    assert_frame_equal(load_prices(write(wide.rename_axis(None).to_csv())), load_prices(frames))


@pytest.mark.parametrize(
    ("header", "row", "fields"),
    [
        ("DATE,SPX,VOL", "{t:%F},{c},{v}", ["close", "volume"]),
        ("DATE,SPX,CHG", "{t:%F},{c},-1.5", ["close"]),
        ("DATE,BID,ASK", "{t:%F},{c},{h}", ["close"]),
        ("Date,Bid,Ask,Mid", "{t:%F},{l},{h},{c}", ["close"]),
    ],
)
def test_a_field_that_behaves_as_one_is_no_ticker(export, bars, header, row, fields):
    assert_frame_equal(load_prices(export(header, row)), bars[fields])


def test_a_column_passed_over_beside_closes_is_reported(export):
    prices = load_prices(export("Date,Gold,Silver,Spread", "{t:%F},{c},{o},{x}"))
    assert "columns not used: Spread" in prices.attrs["notes"][1]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Year,Month,Day", "{t.year},{t.month},{t.day}"),
        ("dd,mm,yyyy", "{t:%d,%m,%Y}"),
        ("Jahr,Monat,Tag", "{t:%Y,%b,%d}"),
        ("year,month,day,hour,minute", "{t:%Y,%m,%d},0,0"),
        ("Year,Month,Day,Time", "{t:%Y,%m,%d},00:00"),
        ("Year,Month,Date", "{t:%Y,%m,%F}"),
    ],
)
def test_dates_in_several_columns(export, bars, header, row):
    path = export(f"{header},Close", row + ",{c}")
    assert_frame_equal(load_prices(path), bars[["close"]])
    path.write_text(path.read_text() + "\nTotal" + "," * (header.count(",") + 1) + "5")
    assert_frame_equal(load_prices(path), bars[["close"]])


@pytest.mark.parametrize("freq", ["MS", "h"])
def test_as_many_date_parts_as_there_are(make_bars, freq):
    closes = make_bars(freq=freq)[["close"]]
    parts = ["year", "month", "day", "hour"][: 2 if freq == "MS" else 4]
    table = closes.assign(**{part: getattr(closes.index, part) for part in parts})
    assert_frame_equal(load_prices(table.reset_index(drop=True)), closes)
    assert_frame_equal(read_table(table.reset_index(drop=True)), closes)


def test_krakens_exports_with_and_without_a_mean_price(bars, write):
    table = bars.set_axis(bars.index.asi8 // 10**9).assign(trades=bars["volume"].to_numpy() // 999)
    assert_frame_equal(load_prices(write(table.to_csv(header=False))), bars)
    table.insert(4, "vwap", (table["high"] + table["low"]) / 2)
    assert_frame_equal(load_prices(write(table.to_csv(header=False))), bars)


def test_unnamed_date_parts_are_refused_until_named(export, bars):
    path = export("", "{t:%d,%m,%Y},{o},{h},{l},{c},{v}")
    with pytest.raises(DataError, match="'year', 'month' and 'day'"):
        load_prices(path)
    assert_frame_equal(load_prices(path, columns={"day": 0, "month": 1, "year": 2}), bars)


def test_a_year_and_month_that_rows_share_stay_features(bars):
    table = bars.assign(year=bars.index.year, month=bars.index.month).reset_index(drop=True)
    assert list(read_table(table)) == list(table)


def test_raw_prices_are_not_mixed_with_an_adjusted_close(export, bars):
    path = export("Date,Open,Adj Close,Volume", "{t:%F},{x},{c},{v}")
    assert_frame_equal(load_prices(path), bars[["close", "volume"]])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Value,Shares", "{t:%F},{c},{v}"),
        ("date,open,volume", "{t:%F},{o},{v}"),
        ("Date,Bid,Ask,High,Low", "{t:%F},{l},{h},{h},{l}"),
    ],
)
def test_other_columns_are_not_taken_for_closes(export, header, row):
    with pytest.raises(DataError, match="columns"):
        load_prices(export(header, row))


@pytest.mark.parametrize("names", [["LOW", "OPEN"], ["HD", "TS"], ["SYM", "VOL"], ["ASK", "HD"]])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_ticker_is_lost_for_its_name_in_a_wide_table_of_bars(make_bars, write, shape, names):
    panel = load_prices({name: make_bars(seed=seed) for seed, name in enumerate(names)})
    assert_frame_equal(load_prices(write(SHAPES[shape](panel).to_csv())), panel)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Bid,Ask,Trades", "{t:%F},{c},{h},{v}"),
        ("Date,Bid,Ask,BidVolume,AskVolume", "{t:%F},{c},{h},{v}.5,{v}.25"),
        ("Date,BidClose,AskClose,SpreadClose", "{t:%F},{c},{h},0.02"),
    ],
)
def test_a_bid_beside_its_ask_is_the_close_whatever_else_is_there(export, bars, header, row):
    prices = load_prices(export(header, row))
    assert_frame_equal(prices, bars[["close"]])
    assert "used" in prices.attrs["notes"][0]


@pytest.mark.parametrize("names", [["Large", "Mid", "Small"], ["Mid", "Yield"], ["Spot", "Year"]])
def test_sizes_and_tenors_with_prices_of_their_own_are_symbols(make_bars, write, names):
    closes = {s: make_bars(seed=i, level=30 * 2**i)["close"] for i, s in enumerate(names)}
    assert_frame_equal(load_prices(write(pd.DataFrame(closes).to_csv())), load_prices(closes))


@pytest.mark.parametrize(
    "values",
    [
        ["0-50", "50-100", "100-200", "200-300"],
        [f"{year}-{half}" for year in range(2000, 2020) for half in (1, 2)],
        ["Decile 01", "Decile 05", "Decile 10"],
        ["Mar 25", "Dec 24", "Jun 25"],
    ],
)
def test_categories_that_resemble_prices_or_dates_stay_categories(write, values):
    table = pd.DataFrame({"x": 0.5, "kind": values * 20})
    assert read_table(write(table.to_csv(index=False)))["kind"].tolist() == values * 20


@pytest.mark.parametrize("year", [[1.41, -0.3, 2.2], [0, 1, 2]])
def test_features_called_year_and_month_are_no_dates(write, year):
    table = pd.DataFrame({"year": year, "month": [1, 2, 3], "y": [5, 6, 7]}, dtype=float)
    assert_frame_equal(read_table(write(table.to_csv(index=False))), table)
