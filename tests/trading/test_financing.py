import numpy as np
import pandas as pd
import pytest
import vectorbt as vbt

from quantsel.errors import ConfigError, DataError
from quantsel.trading import Terms, backtest, evaluate
from tests.markets import ragged_panel, random_bars
from tests.trading.ledgers import bars, orders

PRICES = ragged_panel(60, 2, ragged=False, seed=5)
OPEN, CLOSE, VOLUME = (PRICES[field].unstack() for field in ("open", "close", "volume"))
TIMES = CLOSE.index
WAVE = pd.Series(np.linspace(0.01, 0.2, 60), TIMES)
BOTH = pd.DataFrame({"S0": WAVE, "S1": 0.3 - WAVE})
NONE = {"fees": 0, "borrow_fee": 0, "margin_rate": 0, "max_leverage": 4}


def table(rate):
    """Any way of giving a rate, spelt out for each bar and symbol."""
    if isinstance(rate, pd.Series):
        rate = dict.fromkeys(CLOSE, rate)
    return pd.DataFrame(rate, TIMES, CLOSE.columns)


def ledger(weights, impact=0, **options):
    """Equity by bar, for targets that leave enough room for their costs."""
    names = ("fees", "spread", "cash_rate", "margin_rate", "borrow_fee", "funding_rate")
    fees, spread, earned, charged, borrow, funding = (table(options.get(n, 0.0)) for n in names)
    payments = table(options.get("funding_payments", 0.0))
    moves = np.log(CLOSE / CLOSE.shift().fillna(OPEN))
    cash, shares, equity = 1e5, 0.0 * CLOSE.iloc[0], [1e5]
    for t in range(1, len(TIMES)):
        years, value = (TIMES[t] - TIMES[t - 1]).days / 365.25, shares * CLOSE.iloc[t - 1]
        cash += cash * (earned if cash > 0 else charged).iloc[t - 1, 0] * years
        cash -= (-value.clip(upper=0) * borrow.iloc[t - 1] * years).sum()
        cash -= (value * (funding.iloc[t - 1] * years + payments.iloc[t])).sum()
        if t == 1 or not weights.iloc[t - 1].equals(weights.iloc[t - 2]):
            worth, recent = cash + shares @ OPEN.iloc[t], slice(max(t - 20, 0), t)
            size = weights.iloc[t - 1] * worth / OPEN.iloc[t] - shares
            share_of_volume = size.abs() / VOLUME.iloc[recent].mean()
            push = impact * np.sqrt((moves.iloc[recent] ** 2).mean() * share_of_volume)
            price = OPEN.iloc[t] * (1 + np.sign(size) * (spread.iloc[t] / 2 + push))
            cash -= (size * price + size.abs() * price * fees.iloc[t]).sum()
            shares += size
        equity.append(cash + shares @ CLOSE.iloc[t])
    return np.array(equity)


CHOICES = np.array([[1, -1], [2, 0.5], [0, 0], [-0.5, 0.2], [1.5, -0.7]])
WEIGHTS = pd.DataFrame(np.tile(CHOICES.repeat(6, axis=0), (2, 1)), TIMES, CLOSE.columns)
COSTS = {
    "interest on cash": {"cash_rate": 0.03},
    "interest on margin": {"margin_rate": 0.05},
    "rates that change": {"cash_rate": WAVE, "margin_rate": WAVE + 0.1},
    "borrowing fee": {"borrow_fee": 0.01},
    "borrowing fee for each": {"borrow_fee": {"S0": 0.01, "S1": 0.4}},
    "borrowing fee table": {"borrow_fee": BOTH},
    "funding": {"funding_rate": WAVE - 0.1},
    "funding payments": {"funding_payments": BOTH / 100},
    "spread": {"spread": BOTH / 100},
    "rebate": {"fees": -0.0002},
    "fees for each": {"fees": {"S0": 0.001, "S1": 0.003}},
    "impact": {"impact": 1},
}
COSTS["all"] = {name: value for cost in COSTS.values() for name, value in cost.items()}


@pytest.mark.parametrize("case", COSTS)
def test_each_cost_matches_a_ledger_and_vectorbt_agrees(case):
    result = evaluate(PRICES, WEIGHTS, Terms(**NONE | COSTS[case]))
    expected, portfolio = ledger(WEIGHTS, **COSTS[case]), result.portfolio
    assert abs(expected[-1] - ledger(WEIGHTS)[-1]) > 10
    np.testing.assert_allclose(result.equity * 1e5, expected, rtol=1e-10)
    assert isinstance(portfolio, vbt.Portfolio)
    np.testing.assert_allclose(portfolio.value(), expected, rtol=1e-10)
    assert portfolio.total_return() == pytest.approx(result.metrics["total_return"])
    assert portfolio.sharpe_ratio() == pytest.approx(result.metrics["sharpe"])
    assert portfolio.sortino_ratio() == pytest.approx(result.metrics["sortino"])


def test_a_financed_portfolio_of_one_symbol_gives_its_stats_and_can_be_saved():
    prices = random_bars(200)
    result = evaluate(prices, pd.Series(-0.5, prices.index), Terms(cash_rate=0.05))
    stats = type(result.portfolio).loads(result.portfolio.dumps()).stats()
    assert stats["End Value"] == pytest.approx(result.equity.iloc[-1] * 1e5)
    assert stats["Total Return [%]"] == pytest.approx(result.metrics["total_return"] * 100)
    assert stats["Sharpe Ratio"] == pytest.approx(result.metrics["sharpe"])


def test_ratios_are_in_excess_of_cash():
    prices = random_bars(1000)
    invested, idle = (
        evaluate(prices, pd.Series(weight, prices.index), Terms(cash_rate=0.05))
        for weight in (0.1, 0.0)
    )
    assert idle.metrics["annual_return"] == pytest.approx(0.0513, abs=5e-4)
    assert idle.metrics["sharpe"] == pytest.approx(0, abs=1e-9)
    excess = invested.returns - idle.returns
    assert invested.metrics["sharpe"] == pytest.approx(
        excess.mean() / invested.returns.std() * invested.metrics["bars_per_year"] ** 0.5
    )


def test_shorts_and_borrowed_cash_are_not_free_by_default():
    flat = bars(*[10] * 262)
    short = evaluate(flat, pd.Series(-1.0, flat.index), Terms(fees=0))
    assert short.metrics["total_return"] == pytest.approx(-0.005, rel=0.02)
    assert short.trades["financing"].item() == -short.trades["pnl"].item() > 0
    levered = evaluate(flat, pd.Series(2.0, flat.index), Terms(fees=0, max_leverage=2))
    assert levered.metrics["financing"] == pytest.approx(0.015, rel=0.03)


def test_leverage_stops_at_its_limit_and_a_loss_at_all_the_equity():
    prices = bars(10, 10, 11, 4, 9)
    with pytest.raises(DataError, match=r"2\.5x leverage.*max_leverage, which is 2"):
        backtest(prices, [2.5] * 5, max_leverage=2)
    value = backtest(prices, [2] * 5, **NONE).value()
    np.testing.assert_allclose(value, [1e5, 1e5, 1.2e5, 0, 0], atol=1e-6)


def test_payments_between_bars_are_summed_on_the_position_that_was_held():
    prices = bars(*[10] * 5)
    paid = pd.Series(0.001, pd.date_range("2020-01-06", "2020-01-10", freq="8h", tz="UTC"))
    value = backtest(prices, [1, 1, 0, 0, 0], fees=0, margin_rate=0, funding_payments=paid).value()
    np.testing.assert_allclose(value, [1e5, 1e5, 99_700, 99_400, 99_400])


@pytest.mark.parametrize("form", ["field", "long", "long file", "wide file"])
def test_a_rate_may_be_a_field_or_a_file(form, tmp_path):
    long, file = BOTH.stack().rename_axis(["time", "symbol"]).rename("fee"), tmp_path / "fees.csv"
    (long if form == "long file" else BOTH).to_csv(file)
    terms = Terms(max_leverage=4, borrow_fee={"field": "fee", "long": long}.get(form, file))
    assert terms.fields() == ["fee"] * (form == "field")
    found = evaluate(PRICES.assign(fee=long), WEIGHTS, terms).equity
    expected = evaluate(PRICES, WEIGHTS, terms.replace(borrow_fee=BOTH)).equity
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_file_may_give_a_number_for_each_symbol(tmp_path):
    (tmp_path / "fees.csv").write_text("symbol,fee\nS1,0.003\nS0,0.001\n")
    found = evaluate(PRICES, WEIGHTS, Terms(**NONE | {"fees": str(tmp_path / "fees.csv")}))
    np.testing.assert_allclose(found.equity * 1e5, ledger(WEIGHTS, **COSTS["fees for each"]))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("symbol,fundingTime,fundingRate,markPrice", "BTCUSDT,{},0.001,7200.5"),
        ("calc_time,funding_interval_hours,last_funding_rate", "{},8,0.001"),
        ("symbol,fundingRate,fundingRateTimestamp", "BTCUSDT,0.001,{}"),
        (
            "instType,instId,fundingRate,realizedRate,fundingTime",
            "SWAP,BTC-USDT-SWAP,0.002,0.001,{}",
        ),
    ],
)
def test_an_exchanges_funding_file_is_read_as_it_is(header, row, tmp_path):
    stamps = pd.date_range("2020-01-06", "2020-01-10", freq="8h").as_unit("ms").asi8 + 3
    (tmp_path / "f.csv").write_text("\n".join([header, *map(row.format, stamps[::-1])]))
    options = {"fees": 0, "margin_rate": 0, "funding_payments": tmp_path / "f.csv"}
    value = backtest(bars(*[10] * 5), [1, 1, 0, 0, 0], **options).value()
    np.testing.assert_allclose(value, [1e5, 1e5, 99_700, 99_400, 99_400])


def test_a_number_written_as_text_is_a_number():
    assert orders(bars(10, 10), [1, 1], slippage="1e-2") == [(1, "B", 10.1)]


@pytest.mark.parametrize(
    ("option", "error", "message"),
    [
        ({"cash_rate": 5}, ConfigError, "cash_rate"),
        ({"cash_rate": WAVE * 100 + 1}, DataError, "write 5% as 0.05"),
        ({"cash_rate": WAVE[10:]}, DataError, "no value on or before 2015-01-01"),
        ({"cash_rate": BOTH}, DataError, "cannot differ"),
        ({"borrow_fee": {"S0": 0.1}}, DataError, "no value for S1"),
        ({"borrow_fee": BOTH[["S0"]]}, DataError, "no value for S1"),
        ({"borrow_fee": BOTH["S0"]}, DataError, "no value for S1"),
        ({"borrow_fee": {"X": 0.1, "Y": 0.1}}, DataError, "not symbols"),
        ({"borrow_fee": "fee"}, DataError, "unknown field 'fee'"),
        ({"borrow_fee": pd.concat([WAVE, WAVE])}, DataError, "twice"),
        ({"funding_payments": WAVE[:30] / 100}, DataError, "must cover.*update the file"),
        ({"funding_rate": 0.0001}, ConfigError, "looks like one payment"),
        ({"funding_rate": WAVE / 1000}, ConfigError, "looks like one payment"),
        ({"impact": 1}, DataError, "volume"),
    ],
)
def test_a_bad_rate_is_named(option, error, message):
    with pytest.raises(error, match=message):
        backtest(PRICES.drop(columns="volume"), WEIGHTS, max_leverage=4, **option)
