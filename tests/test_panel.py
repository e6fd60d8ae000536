import numpy as np
import pandas as pd
import pytest

import quantsel as qs
from quantsel import Panel, panel
from quantsel.errors import DataError
from tests.markets import ragged_panel, random_bars


@pytest.mark.parametrize("bars", [0, 1, 7, 300, 1000])
def test_shift_rows_stays_within_a_symbol(bars):
    prices = ragged_panel()
    positions = pd.Series(np.arange(len(prices)), prices.index)
    expected = positions.groupby("symbol").shift(-bars).fillna(-1)
    np.testing.assert_array_equal(panel.shift_rows(prices.index, bars), expected)


def test_a_symbol_that_was_filtered_out_is_gone():
    prices = ragged_panel().drop("S1", level="symbol")
    assert list(Panel.of(prices).symbols) == ["S0", "S2", "S3"]


def test_a_bar_without_an_open_fills_at_its_close():
    prices = random_bars(3)
    prices.iloc[1, 0] = np.nan
    assert list(Panel.of(prices).fill_price[:, 0]) == [
        prices.iloc[0, 0],
        prices.iloc[1, 3],
        prices.iloc[2, 0],
    ]
    assert list(Panel.of(prices[["close"]]).fill_price[:, 0]) == list(prices["close"])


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
        Panel.of(spoil(random_bars(9)), "features")


def test_a_non_positive_price_is_located():
    prices = ragged_panel()
    prices.loc[(pd.Timestamp("2015-02-02"), "S2"), "close"] = -37.6
    with pytest.raises(DataError, match=r"close is -37.6 on 2015-02-02 \(S2\)"):
        panel.require_positive(prices, "features")


def bars_of(*rows, freq="B"):
    times = pd.date_range("2024-03-04", periods=len(rows), freq=freq, name="time")
    return pd.DataFrame(list(rows), times, ["high", "low", "close", "volume"], dtype=float)


@pytest.mark.parametrize(
    ("second", "halted", "tradable"),
    [
        ((10, 10, 10, 0), True, False),  # suspended
        ((11, 11, 11, 5), False, False),  # locked limit-up
        ((9.5, 9.5, 9.5, 5), False, False),  # locked limit-down
        ((10.5, 9.9, 10, 0), False, True),  # the feed lost the volume
        ((10.02, 10.02, 10.02, 1), False, True),  # one small trade
    ],
)
def test_which_bars_can_be_traded(second, halted, tradable):
    panel = Panel.of(bars_of((10.2, 9.9, 10, 900), second))
    assert panel.halted[:, 0].tolist() == [False, halted]
    assert panel.tradable[:, 0].tolist() == [True, tradable]
    assert panel.between(panel.times[1]).tradable.tolist() == [[tradable]]


def test_a_series_that_never_reports_volume_or_ranges_trades():
    flat = bars_of(*[(price, price, price, 0) for price in (10, 10, 11, 12)])
    assert Panel.of(flat).tradable.all()
    assert Panel.of(flat[["close"]]).tradable.all()


def test_an_intraday_lock_lasts_while_the_price_stays_at_the_limit():
    rows = [(10.1, 9.9, 10, 9)] * 3 + [(11, 10, 11, 9), (11, 11, 11, 1), (11, 11, 11, 1)]
    assert Panel.of(bars_of(*rows, freq="8h")).tradable[:, 0].tolist() == [True] * 4 + [False] * 2


def test_a_ragged_panel_is_laid_out_and_gathered_again():
    days = pd.date_range("2024-01-01", periods=3)
    rows = [(days[0], "B"), (days[1], "B"), (days[1], "A"), (days[2], "A")]
    frame = pd.DataFrame(
        {"close": [1.0, 2, 3, 4], "member": [True, False, True, True], "industry": list("xxyy")},
        pd.MultiIndex.from_tuples(rows, names=["time", "symbol"]),
    )
    panel = Panel.of(frame)
    pd.testing.assert_frame_equal(panel.table(panel["close"]), frame["close"].unstack())
    pd.testing.assert_series_equal(panel.long(panel["close"], "close"), frame["close"])
    assert panel.member.tolist() == [[False, True], [True, False], [True, False]]
    assert panel["industry"][1].tolist() == [1, 0]
    assert panel.between(days[1], days[1]).frame.equals(frame.iloc[1:3])
    assert panel.select(["A"])["close"].tolist() == [[3], [4]]
    assert {name: len(bars) for name, bars in panel.each_symbol()} == {"A": 2, "B": 2}
    with pytest.raises(qs.QuantselError, match="did you mean 'close'"):
        panel["clsoe"]
