import numpy as np
import pandas as pd
import pytest

from quantsel import panel
from quantsel.errors import DataError
from tests.markets import ragged_panel, random_bars


def test_per_symbol_matches_groupby():
    prices = ragged_panel()
    found = panel.per_symbol(lambda bars: bars["close"].cumsum(), prices)
    pd.testing.assert_series_equal(found, prices["close"].groupby("symbol").cumsum())


@pytest.mark.parametrize("bars", [0, 1, 7, 300, 1000])
def test_shift_rows_stays_within_a_symbol(bars):
    prices = ragged_panel()
    positions = pd.Series(np.arange(len(prices)), prices.index)
    expected = positions.groupby("symbol").shift(-bars).fillna(-1)
    np.testing.assert_array_equal(panel.shift_rows(prices.index, bars), expected)


def test_a_symbol_that_was_filtered_out_is_gone():
    prices = ragged_panel().drop("S1", level="symbol")
    assert list(panel.symbol_rows(prices.index)) == ["S0", "S2", "S3"]


def test_a_bar_without_an_open_fills_at_its_close():
    prices = random_bars(3)
    prices.iloc[1, 0] = np.nan
    assert list(panel.fill_prices(prices)) == [
        prices.iloc[0, 0],
        prices.iloc[1, 3],
        prices.iloc[2, 0],
    ]
    assert panel.fill_prices(prices[["close"]]).equals(prices["close"])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda p: p.rename(columns=str.title), "'close' column"),
        (lambda p: p["close"], "'close' column"),
        (lambda p: p.iloc[:0], "no rows"),
        (lambda p: p.reset_index(drop=True), "indexed by time"),
        (lambda p: p.iloc[::-1], "oldest first"),
        (lambda p: p.iloc[[0, 0, 1]], "no repeated time"),
        (lambda p: p.astype({"low": str}), "numbers in the 'low'"),
    ],
)
def test_badly_laid_out_prices_are_refused(spoil, words):
    with pytest.raises(DataError, match=words):
        panel.check_prices(spoil(random_bars(9)), "features")


def test_a_non_positive_price_is_located():
    prices = ragged_panel()
    prices.loc[(pd.Timestamp("2015-02-02"), "S2"), "close"] = -37.6
    with pytest.raises(DataError, match=r"close is -37.6 on 2015-02-02 \(S2\)"):
        panel.require_positive(prices, "features")
