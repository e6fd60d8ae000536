"""Nothing that is chosen may depend on a later price."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import quantsel as qs
from tests.markets import ragged_panel, replace_after


def assert_same_choices(one, other, probe, prices):
    assert (one.features, one.basis) == (other.features, other.basis)
    assert_frame_equal(one.evidence.summary, other.evidence.summary, check_exact=True)
    assert one.search.parameters == other.search.parameters
    assert_frame_equal(one.search.candidates, other.search.candidates, check_exact=True)
    assert_series_equal(
        one.forecaster.predict(probe, prices),
        other.forecaster.predict(probe, prices),
        check_exact=True,
    )


@pytest.mark.parametrize(
    "label",
    [
        {"kind": "volatility", "horizon": 10},
        {"kind": "direction", "horizon": 5},
        {"kind": "triple_barrier", "horizon": 10, "uniqueness": True},
    ],
    ids=lambda label: label["kind"],
)
def test_another_holdout_changes_no_feature_model_or_parameter(bars, quick, label):
    config = quick | {"label": label}
    first = qs.run(config, prices=bars)
    second = qs.run(config, prices=replace_after(bars, first.windows[0].test_start))
    assert_same_choices(
        first.windows[0], second.windows[0], qs.build_features(bars, preset="small"), bars
    )
    assert first.in_sample.metrics == second.in_sample.metrics
    assert not first.forecasts.equals(second.forecasts)
    assert first.windows[0].test_start == bars.index[800]


def test_the_holdouts_calendar_and_columns_have_no_say(bars, quick):
    silent = bars.assign(volume=0.0)
    changed = silent.copy()
    changed.iloc[800:, changed.columns.get_loc("volume")] = bars["volume"].iloc[800:]
    hourly = pd.date_range(bars.index[800], periods=200, freq="h")
    changed.index = bars.index[:800].append(hourly)
    first, second = (qs.run(quick, prices=prices) for prices in (silent, changed))
    assert len(second.descriptions) > len(first.descriptions)
    assert_same_choices(
        first.windows[0], second.windows[0], qs.build_features(bars, preset="small"), bars
    )


@pytest.mark.parametrize("panel", [False, True])
def test_in_a_walk_forward_later_prices_change_nothing_earlier(bars, quick, panel):
    config = quick | {"walk_forward": {"train": 400, "test": 200}}
    prices = bars
    if panel:
        prices = ragged_panel(1000, clustering=0.5)
        config |= {
            "features": {"names": ["rsi", "natr", "roc"], "ranks": True},
            "label": {"kind": "excess_return", "horizon": 3},
        }
    date = bars.index[690]
    first = qs.run(config, prices=prices)
    probe = qs.build_features(prices, **config["features"])
    for later in (replace_after(prices, date), prices.loc[: date - pd.Timedelta(days=1)]):
        second = qs.run(config, prices=later)
        for one, other in zip(first.windows[:2], second.windows[:2], strict=True):
            assert_same_choices(one, other, probe, prices)
        before = slice(None, date - pd.Timedelta(days=1))
        assert_series_equal(first.weights.loc[before], second.weights.loc[before], check_exact=True)
        assert not first.weights.equals(second.weights)


def test_training_stops_before_the_first_label_that_reaches_the_test_period(bars, quick):
    config = quick | {"label": {"horizon": 7}, "selection": False}
    result = qs.run(config | {"walk_forward": {"train": 400, "test": 200}}, prices=bars)
    places = [bars.index.get_indexer([w.train_end, w.test_start]) for w in result.windows]
    assert np.array_equal(places, [[391, 400], [591, 600], [791, 800]])
    assert result.returns.index.equals(bars.index[400:])
