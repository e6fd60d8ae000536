import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, price_files
from quantsel.errors import ConfigError, DataError


def insert(text, line, extra):
    lines = text.split("\n")
    return "\n".join([*lines[:line], extra, *lines[line:]])


EDITS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Prices, daily\n\n" + text,
    "details": lambda text: "Symbol,SPY\nFrom,2023-01-02,To,2023-04-01\n" + text,
    "sep line": lambda text: "sep=,\n" + text,
    "units": lambda text: insert(text, 1, "day,USD,USD,USD,USD,shares"),
    "groups": lambda text: ",Prices,,,,Activity\n" + text,
    "blank lines": lambda text: insert(insert(text, 5, ""), 9, "  ") + ",,,,,\n\n",
    "comment": lambda text: insert(text, 5, "# checked"),
    "totals": lambda text: text + "Total,1,2,3,4,5\n",
    "footer": lambda text: text + '"Downloaded from example.com as of 01-31-2024"\n',
    "summary": lambda text: text + '\n"","Highest: 2.5","Lowest: 1.5","a","b","c"\n',
    "joined files": lambda text: insert(text, 30, text.split("\n")[0]),
    "code fence": lambda text: f"```csv\n{text}```\n",
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("rows", [35, 400])
def test_clutter_around_the_table(write, make_bars, edit, rows):
    bars = make_bars(rows)
    assert_frame_equal(load_prices(write(EDITS[edit](bars.to_csv(lineterminator="\n")))), bars)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zip", "csv.bz2", "CSV", "parquet", "xlsx"])
def test_containers(bars, tmp_path, suffix):
    path = tmp_path / f"spy [1].{suffix}"
    {"parquet": bars.to_parquet, "xlsx": bars.to_excel}.get(suffix, bars.to_csv)(path)
    assert_frame_equal(load_prices(path), bars)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "zip", "xz", "parquet", "xlsx", "feather"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)), b"<html>\n<p>Not found</p>\n</html>"])
def test_damaged_files_give_one_line(tmp_path, suffix, content):
    (path := tmp_path / f"bad.{suffix}").write_bytes(content)
    with pytest.raises(DataError, match=r"^[^\n]*bad\.[^\n]*$"):
        load_prices(path)


@pytest.mark.parametrize("encoding", ["cp1252", "cp850"])
def test_encoding(write, bars, encoding):
    path = write(bars.rename(columns={"close": "Último"}).to_csv(), encoding=encoding)
    with pytest.raises(DataError, match="set encoding"):
        load_prices(path)
    assert_frame_equal(load_prices(path, encoding=encoding), bars)
    with pytest.raises(ConfigError, match="encoding"):
        load_prices(path, encoding="utf-9")


def test_separator(write, bars):
    assert_frame_equal(load_prices(write(bars.to_csv(sep="~")), separator="~"), bars)


@pytest.mark.parametrize("row", ["2030-01-02,1,2", "2030-01-02,1,2,1,2,1,000"])
@pytest.mark.parametrize("line", [1, 20, 61])
def test_row_of_the_wrong_width_names_its_line(write, bars, row, line):
    with pytest.raises(DataError, match=f"line {line + 1} has"):
        load_prices(write(insert(bars.to_csv(lineterminator="\n"), line, row)))


def test_unquoted_thousands_in_every_row_are_refused(write):
    rows = [f"2024-01-{day},2,001.5,7" for day in range(10, 20)]
    with pytest.raises(DataError, match="line 1"):
        load_prices(write("\n".join(["Date,Close,Volume", *rows])))


def test_stray_quote_does_not_swallow_the_rest(write, bars):
    text = bars.assign(comment="fine").to_csv(lineterminator="\n").split("\n")
    text[30] = text[30].replace("fine", '"fine')
    with pytest.raises(DataError, match=r"line 31.*quotation"):
        load_prices(write("\n".join(text)))


def test_sheets(bars, tmp_path):
    small = (bars / 1000).round(3)
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        bars.to_excel(book, sheet_name="Big")
        small.to_excel(book, sheet_name="Small", startrow=3, startcol=2)
    with pytest.raises(DataError, match="choose one with sheet"):
        load_prices(path)
    assert_frame_equal(load_prices(path, sheet="Small"), small)
    assert_frame_equal(load_prices(path, sheet=0), bars)
    with pytest.raises(DataError, match="did you mean 'Small'"):
        load_prices(path, sheet="Smal")


def test_folder_glob_and_list(write, make_bars):
    frames = {"BRK.B": make_bars(), "NEW": make_bars(20, seed=1, start="2023-02-01")}
    paths = [write(frame.to_csv(), f"my [data]/{name}.csv") for name, frame in frames.items()]
    write("notes", "my [data]/README.md")
    write("junk", "my [data]/._NEW.csv")
    expected = pd.concat(frames, names=["symbol"]).swaplevel().sort_index()
    for source in (paths[0].parent, paths[0].parent / "*.csv", paths, frames):
        assert_frame_equal(load_prices(source), expected)


def test_one_bad_file_need_not_stop_the_others(write, bars):
    folder = write(bars.to_csv(), "all/GOOD.csv").parent
    write("Date,Close\n2024-01-02,1\n2024-01-02,2\n", "all/BAD.csv")
    with pytest.raises(DataError, match=r"BAD\.csv, line 3"):
        load_prices(folder)
    assert list(price_files(folder)) == ["BAD", "GOOD"]
    assert_frame_equal(load_prices(price_files(folder)["GOOD"]), bars)
    assert_frame_equal(load_prices(folder, symbols=["GOOD"]), bars)


def test_files_of_one_symbol_join_when_they_name_it(write, bars):
    write(bars[:30].assign(symbol="BTC").to_csv(), "all/BTC-1.csv")
    folder = write(bars[30:].assign(symbol="BTC").to_csv(), "all/BTC-2.csv").parent
    assert_frame_equal(load_prices(folder), bars)


def test_sources_that_are_not_there(tmp_path, write, bars):
    with pytest.raises(DataError, match="no such file"):
        load_prices(tmp_path / "spy.csv")
    with pytest.raises(DataError, match="no CSV"):
        load_prices(tmp_path)
    with pytest.raises(DataError, match="cannot load prices"):
        load_prices(7)
    write(bars.to_csv(), "A.csv")
    write(bars.to_csv(), "A.txt")
    with pytest.raises(DataError, match="both be the symbol 'A'"):
        load_prices(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.txt", "Saved on Monday.\nAsk me, or see the site.\n"),
        ("tickers.csv", "Symbol,Name\nA,Agilent\nB,Barnes\n"),
        ("GONE.csv", "Date,Open,High,Low,Close\n"),
    ],
)
def test_a_folders_other_files_are_skipped_with_a_note(write, bars, name, text):
    good, stray = write(bars.to_csv(), "all/A.csv"), write(text, f"all/{name}")
    prices = load_prices(good.parent)
    assert_frame_equal(prices, bars)
    assert name in prices.attrs["notes"][0]
    for source, symbols in (([good, stray], None), (good.parent, ["A", stray.stem])):
        with pytest.raises(DataError, match=name):
            load_prices(source, symbols=symbols)


@pytest.mark.parametrize(("slow", "fast"), [("B", "4h"), ("W", "B"), ("MS", "D")])
def test_bars_of_different_lengths_make_no_panel(make_bars, slow, fast):
    with pytest.raises(DataError, match=r"A has a bar every .* and B one every"):
        load_prices({"A": make_bars(freq=slow), "B": make_bars(freq=fast)})


def test_a_thinly_traded_symbol_is_not_one_of_longer_bars(make_bars):
    thin = make_bars(600, freq="D").sample(100, random_state=0)
    assert len(load_prices({"A": thin, "B": make_bars()})) == 160
