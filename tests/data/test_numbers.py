import pytest

from quantsel.data import load_prices
from quantsel.errors import DataError


@pytest.fixture
def read(write):
    def read(cells, other="x", separator=";", **options):
        rows = [
            (f"2024-01-{day + 10}", f'"{cell}"', f'"{other}"') for day, cell in enumerate(cells)
        ]
        text = "\n".join(map(separator.join, [("Date", "Close", "Change"), *rows]))
        return load_prices(write(text), **options)["close"].tolist()

    return read


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,5", "1\u202f234,50", "1'234.5")],
        *[(cell, 1234.5) for cell in ("$1,234.50", "1.234,50 €", "R$ 1.234,5", "1234.5 USD")],
        *[(cell, 1234.5) for cell in ("1.2345e3", "1,2345E+03", "+1234.5", " 1234.5 ", "1.2345K")],
        *[(cell, -37.63) for cell in ("(37.63)", "37.63-", "\u221237,63", "-$37.63", "$-37.63")],
        ("57,77,575", 5777575),
        ("1.234.567", 1234567),
        ("127,21M", 127.21e6),
        ("1,5 Mrd.", 1.5e9),
        ("2.5万", 25000),
        ("0,123", 0.123),
        ("\uff11\uff12", 12),
    ],
)
def test_spellings(read, cell, value, separator):
    assert read([cell] * 3, separator=separator) == pytest.approx([value] * 3)


def test_one_cell_settles_its_column(read):
    assert read(["85,865", "86,125", "86,5"]) == [85.865, 86.125, 86.5]
    assert read(["1,865", "1,125", "1,125.5"]) == [1865, 1125, 1125.5]


def test_another_column_settles_the_mark(read):
    assert read(["85,865", "86,125"], other="2,78%") == [85.865, 86.125]
    assert read(["85,865", "86,125"], other="2.78%") == [85865, 86125]
    assert read(["9.450", "9.475"], other="0,27%", separator=",") == [9450, 9475]


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_ambiguous_mark_names_the_option_that_settles_it(read, cell, point, comma):
    with pytest.raises(DataError, match=r"line 2.*Close.*set decimal"):
        read([cell] * 3)
    assert read([cell] * 3, decimal=".") == [point] * 3
    assert read([cell] * 3, decimal=",") == [comma] * 3


@pytest.mark.parametrize("bad", ["about 12", "12,5", "1.2.3", "12 5", "12-13", "1e"])
def test_bad_number_names_its_line(read, bad):
    with pytest.raises(DataError, match="line 4, column 'Close'"):
        read(["12.5", "12.75", bad, "13.5"])


@pytest.mark.parametrize("blank", ["", ".", "null", "N/A", "-", "#N/A", "NaN", "#DIV/0!"])
def test_missing_spellings(read, blank):
    assert read(["12.5", blank, "13.5"]) == [12.5, 13.5]


def test_grouping_that_starts_late_in_the_file(write, make_bars):
    bars = make_bars(600).round()
    cells = [f"{v:.0f}" for v in bars["close"][:-1] // 10] + ["1.234"]
    rows = [f"{time:%F};{cell};0,5%" for time, cell in zip(bars.index, cells, strict=True)]
    assert load_prices(write("\n".join(["Date;Close;Change", *rows])))["close"].iloc[-1] == 1234


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    "cells",
    [
        ["110'165", "110'000", "109'317"],
        ["110\u2019165", "110.5", "110.25"],
        ["110'16", "99'31", "110"],
        ["110-16", "110-16+", "110-162"],
        ["450'2", "1012'6", "449'0"],
    ],
)
def test_fractional_quotes_are_refused(read, cells, separator):
    with pytest.raises(DataError, match=r"line 2.*32nds or eighths"):
        read(cells, separator=separator)


@pytest.mark.parametrize("quote", ["110'165", "110-16"])
@pytest.mark.parametrize(
    "layout", ["Date,ES,NQ,ZN\n{0},4500.25,15000.5,{1}", "{0},{1}", "Date,Close,Chg\n{0},{1},0.25"]
)
def test_fractional_quotes_are_refused_in_any_layout(write, layout, quote):
    with pytest.raises(DataError, match="32nds"):
        load_prices(write(layout.format("2024-01-31", quote)))


def test_swiss_thousands_are_not_32nds(read):
    assert read(["110'165", "110'870", "109'400"]) == [110165, 110870, 109400]
    assert read(["11'165", "11'170"]) == [11165, 11170]
    assert read(["110'100", "110'200"], decimal=".") == [110100, 110200]
