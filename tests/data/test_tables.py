import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import read_table
from quantsel.errors import ConfigError, DataError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "slow": np.r_[[np.nan] * 5, rng.normal(size=35)],
            "fast, or not": rng.normal(size=40),
            "time": rng.integers(1, 50_000, 40).astype(float),
            "sector": pd.Categorical(rng.choice(["oil, gas", "banks"], 40)),
            "up": rng.random(40) > 0.5,
        }
    )


@pytest.mark.parametrize(
    "style", [{}, {"index": False}, {"sep": ";", "decimal": ","}, {"sep": "\t", "na_rep": "NA"}]
)
def test_round_trip_without_dates(write, table, style):
    assert_frame_equal(read_table(write(table.to_csv(**style))), table)


@pytest.mark.parametrize("name", [None, "Date", "asof"])
@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
def test_time_index(tmp_path, table, bars, name, form):
    table = table.set_axis(bars.index[:40])
    path = tmp_path / f"table.{form}"
    getattr(table[::-1].rename_axis(name), {"xlsx": "to_excel"}.get(form, f"to_{form}"))(path)
    assert_frame_equal(read_table(path), table)


def test_panel_index_and_chosen_columns(write, table, bars):
    table = table.drop(columns="time")
    table.index = pd.MultiIndex.from_product(
        [bars.index[:20], ["A", "NA"]], names=["time", "symbol"]
    )
    assert_frame_equal(read_table(write(table.rename_axis(["Date", "Ticker"]).to_csv())), table)
    path = write(table.reset_index(names=["day", "firm"]).to_csv(index=False, date_format="%Y%m%d"))
    assert_frame_equal(read_table(path, time_column="day", symbol_column="firm"), table)
    with pytest.raises(ConfigError, match="did you mean 'day'"):
        read_table(path, time_column="dya")


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("index", [True, False])
def test_numbered_columns_of_a_bare_array(write, width, index):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, width))).rename(columns=str)
    assert_frame_equal(read_table(write(frame.to_csv(index=index))), frame)
    if width > 2:
        assert_frame_equal(read_table(write("Title\n\n" + frame.to_csv(index=index))), frame)


def test_names_that_look_like_numbers_or_durations(write):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)))
    for names in (["1d", "5d", "20d", "y"], ["1M", "3M", "2Y", "10Y"], ["x", "5", "10", "20"]):
        frame.columns = names
        assert_frame_equal(read_table(write(frame.to_csv(index=False))), frame)


def test_no_header(write):
    assert read_table(write("0,0\n1,1\n2,0\n")).to_dict("list") == {"0": [0, 1, 2], "1": [0, 1, 0]}


def test_text_first_then_numbers(write):
    text = "Survey\n\ncity,size,y\nParis,1.5,a\nRome,,b\n\nOslo,2,a\nTotal,3.5,\n"
    table = read_table(write(text))
    assert table["city"].tolist() == ["Paris", "Rome", "Oslo"]
    np.testing.assert_array_equal(table["size"], [1.5, np.nan, 2])


def test_long_warm_up_keeps_every_row(write):
    frame = pd.DataFrame({"slow": np.r_[[np.nan] * 300, np.arange(100.0)], "y": ["a", "b"] * 200})
    assert_frame_equal(
        read_table(write(frame.to_csv(index=False))), frame.astype({"y": "category"})
    )


def test_duplicate_names_are_refused(write):
    with pytest.raises(DataError, match="more than one column called 'a'"):
        read_table(write("a,b,a\n1,2,3\n4,5,6\n"))


@pytest.mark.parametrize("row", [0, 20])
@pytest.mark.parametrize("column", [0, 1])
def test_a_word_among_numbers_is_an_error_not_a_category(write, row, column):
    frame = pd.DataFrame({"a": np.arange(40) / 4, "b": 2.5, "c": 7}).astype(object)
    frame.iloc[row, column] = "about 3"
    with pytest.raises(DataError, match=f"line {row + 2}"):
        read_table(write(frame.to_csv(index=False)))


def test_outside_series_in_a_european_spelling(write):
    table = read_table(write("Datum;Zins\n13.02.2024;3,25%\n12.02.2024;.\n"))
    assert list(table.index.day) == [12, 13]
    np.testing.assert_allclose(table["Zins"], [np.nan, 0.0325])
