import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices
from quantsel.errors import DataError


@pytest.fixture
def long(bars):
    parts = {"A": bars.assign(industry="Banks", pe=7), "B": bars[9:].assign(industry="Oil", pe=9)}
    return pd.concat(parts, names=["symbol"]).reset_index()


def test_fields_are_kept_only_when_asked_for(write, long):
    path = write(long.assign(origin="x", vol=0.2).to_csv(index=False))
    assert list(load_prices(path).columns[5:]) == []
    assert list(load_prices(path, fields="pe").columns[5:]) == ["pe"]
    prices = load_prices(path, fields="all")
    assert list(prices.columns[5:]) == ["industry", "pe", "origin", "vol"]
    assert list(prices.dtypes[5:7]) == ["category", float]
    assert prices.xs("B", level=1)[["industry", "pe"]].eq(["Oil", 9]).all(axis=None)
    with pytest.raises(DataError, match="did you mean 'industry'"):
        load_prices(path, fields=["indsutry"])


def test_fields_of_wide_tables_and_of_one_frame_a_symbol(long):
    long["member"] = long["symbol"] == "A"
    expected = load_prices(long, fields="all")
    wide = long.set_index(["time", "symbol"]).unstack()
    assert_frame_equal(load_prices(wide, fields="all"), expected)
    assert_frame_equal(load_prices(dict(list(long.groupby("symbol"))), fields="all"), expected)


def test_loaded_prices_load_as_they_are_unless_edited(long):
    once = load_prices(long.assign(adj_close=long["close"] / 2), fields=["pe", "adj_close"])
    once["adj_close"] *= 3
    twice = load_prices(once, fields="all")
    assert_frame_equal(twice, once)
    assert twice.attrs == once.attrs
    assert_frame_equal(load_prices(once[20:], fields="all"), once[20:])
    assert list(load_prices(once.assign(size=1), fields="all").dtypes[5:]) == [float] * 3
    twice.iloc[3, 1] = 1.0
    assert once.iloc[3, 1] != 1.0
    with pytest.raises(DataError, match="impossible bar"):
        load_prices(twice, fields="all")


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("member", True, False),
        ("In_Universe", 1, 0),
        ("is_member", "Yes", "no"),
        ("in index", 1, ""),
    ],
)
def test_membership_is_always_kept(write, long, name, yes, no):
    long[name] = [yes if symbol == "A" else no for symbol in long["symbol"]]
    member = load_prices(write(long.to_csv(index=False)))["member"]
    assert member.dtype == bool
    np.testing.assert_array_equal(member, member.index.get_level_values(1) == "A")
    assert "member" not in load_prices(long, columns={"member": None})


def test_unclear_membership_is_refused(long, bars):
    with pytest.raises(DataError, match="'maybe' is not true or false"):
        load_prices(long.assign(member="maybe"))
    with pytest.raises(DataError, match="B has no member column"):
        load_prices({"A": bars.assign(member=True), "B": bars})


@pytest.mark.parametrize("header", ["", "Ticker,start_date,end_date\n"])
@pytest.mark.parametrize("still", ["", "9999-12-31", "29991231", "Present"])
def test_spells_of_membership(write, long, header, still):
    rows = f"A,2023-01-03,2023-01-04\na,2023-03-23,{still}\n\nGONE,2020-01-01,2023-02-01\n"
    prices = load_prices(long, members=write(header + rows))
    days = ["2023-01-03", "2023-01-04", "2023-03-23", "2023-03-24"]
    assert list(prices.index[prices["member"]]) == [(pd.Timestamp(day), "A") for day in days]
    assert any("no prices" in note and "GONE" in note for note in prices.attrs["notes"])


def test_bad_spells(long):
    spell = pd.DataFrame({"symbol": ["A"], "start": ["2023-01-13"], "end": ["2023-02-13"]})
    for spells, message in [
        (spell.assign(symbol="A US"), "symbols like 'A US'"),
        (spell.assign(end="2022-01-01"), "ends before it starts"),
        (spell.drop(columns="end"), "needs the columns"),
    ]:
        with pytest.raises(DataError, match=message):
            load_prices(long, members=spells)
