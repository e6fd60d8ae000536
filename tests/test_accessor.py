import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import vectorbt as vbt

import quantsel as qs
from tests.markets import ragged_panel, random_bars, replace_after

PRICES = random_bars(900, clustering=0.6)


@pytest.mark.parametrize(
    "imports",
    [
        "import quantsel; assert not {'pandas', 'vectorbt'} & set(sys.modules); import vectorbt",
        "import vectorbt, quantsel",
        "import quantsel.accessor, vectorbt",
    ],
)
def test_it_is_there_in_any_order_of_imports(imports):
    code = f"import sys; {imports}; import pandas; print(pandas.DataFrame().vbt.quantsel)"
    assert b"QuantselAccessor" in subprocess.check_output([sys.executable, "-c", code])


def test_features_and_labels_are_those_of_the_functions():
    accessor = PRICES.rename(columns=str.title).vbt.quantsel
    expected = qs.build_features(PRICES, preset="small")
    pd.testing.assert_frame_equal(
        accessor.features(preset="small"), expected, check_index_type=False
    )
    np.testing.assert_array_equal(
        accessor.labels("return", horizon=3), qs.make_labels(PRICES, "return", 3)
    )


def test_a_series_of_closes_and_a_column_a_symbol_both_work():
    assert PRICES["close"].vbt.quantsel.features(names=["rsi_14"]).shape == (900, 1)
    closes = ragged_panel()["close"].unstack()
    portfolio = closes.vbt.quantsel.backtest(closes.notna() * 0.2)
    assert list(portfolio.wrapper.columns) == list(closes)


def test_selection_never_sees_the_last_fifth():
    first, second = (
        prices.vbt.quantsel.select("volatility", n_trials=3, random_state=0)
        for prices in (PRICES, replace_after(PRICES, PRICES.index[720]))
    )
    assert first.confirmed_
    pd.testing.assert_frame_equal(first.summary(), second.summary())


@pytest.mark.parametrize("panel", [False, True])
@pytest.mark.parametrize(("freq", "zone"), [("B", "Europe/Berlin"), ("h", "America/New_York")])
def test_tables_keep_the_callers_time_zone(freq, zone, panel):
    naive = ragged_panel(2000, freq=freq) if panel else random_bars(2000, freq=freq)
    level = 0 if panel else None
    prices = naive.tz_localize(zone if freq == "B" else "UTC", level=level)
    prices = prices.tz_convert(zone, level=level)
    features = prices.vbt.quantsel.features(names=["rsi_14"])
    assert list(features.index) == list(prices.index)
    weights = (features["rsi_14"] > 50) * 0.2
    expected = qs.backtest(naive, weights.set_axis(naive.index))
    assert prices.vbt.quantsel.backtest(weights).total_return() == expected.total_return()
    assert prices.vbt.quantsel.select(features=features, n_trials=2).n_features_in_ == 1


def test_returns_go_straight_into_quantstats():
    quantstats = pytest.importorskip("quantstats")
    trend = PRICES["close"] > PRICES["close"].rolling(20).mean()
    portfolio = PRICES.vbt.quantsel.backtest(trend.astype(float), fees=0.001)
    assert isinstance(portfolio, vbt.Portfolio)
    periods = portfolio.returns_acc.ann_factor
    sharpe = quantstats.stats.sharpe(portfolio.returns(), periods=periods)
    assert sharpe == pytest.approx(portfolio.sharpe_ratio())

    result = PRICES.vbt.quantsel.run({"features": {"preset": "small"}, "selection": False})
    metrics = result.judgement.holdout.metrics
    assert quantstats.stats.comp(result.returns) == pytest.approx(metrics["total_return"])
    assert quantstats.stats.max_drawdown(result.returns) == pytest.approx(metrics["max_drawdown"])
