import pytest
from pandas.testing import assert_series_equal

import quantsel as qs
from tests.markets import ragged_panel, random_bars

CONFIG = {
    "features": {"preset": "small"},
    "label": {"kind": "volatility"},
    "model": {"params": {"n_estimators": 10}},
    "optimize": {"folds": 2, "min_trades": 1},
}


@pytest.mark.parametrize(
    "prices", [random_bars(700, clustering=0.6), ragged_panel(700, clustering=0.6)]
)
def test_a_system_fitted_on_the_past_is_the_runs_and_survives_saving(prices, tmp_path):
    prices = qs.load_prices(prices)
    result = qs.run(CONFIG, prices=prices)
    start = result.windows[0].test_start
    system = qs.System(CONFIG).fit(prices[prices.index.get_level_values(0) < start])
    assert_series_equal(system.forecast(prices).loc[start:], result.forecasts)
    assert_series_equal(result.system.weights(prices), result.weights)
    system.save(tmp_path / "system")
    assert_series_equal(qs.System.load(tmp_path / "system").weights(prices), system.weights(prices))


def test_a_feature_reads_any_field_of_a_frame_given_to_run():
    def value(bars):
        """Earnings over price."""
        return bars["earnings_yield"]

    bars = random_bars(500).assign(earnings_yield=lambda bars: 5 / bars["close"])
    config = CONFIG | {"features": {"preset": "none", "plugins": [value]}, "selection": False}
    assert qs.run(config, prices=bars).descriptions == {"value": "Earnings over price"}


def test_a_system_says_what_it_cannot_do(tmp_path):
    bars = random_bars(400)
    system = qs.System({"features": {"names": ["rsi"]}, "selection": False})
    with pytest.raises(qs.QuantselError, match="not fitted yet"):
        system.save(tmp_path / "system")
    system.fit(bars)
    with pytest.raises(qs.QuantselError, match="inside the model's training period"):
        system.weights(bars.iloc[:300])
    with pytest.raises(qs.QuantselError, match="time zone"):
        system.forecast(bars.tz_localize("UTC"))
