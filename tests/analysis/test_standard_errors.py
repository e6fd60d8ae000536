import numpy as np
import pytest
from scipy import fft, signal, stats

from quantsel.analysis.standard_errors import holm, mean_and_error


def overlapping(dates, horizon, series=4000, seed=0):
    """Sums of the next `horizon` fat-tailed shocks, as a feature that never changes would earn."""
    shocks = np.random.default_rng(seed).standard_t(5, (series, dates + horizon)).cumsum(axis=1)
    return shocks[:, horizon:] - shocks[:, :-horizon]


def covered(found):
    return np.mean(np.abs(found.mean) <= found.margin)


@pytest.mark.parametrize(("dates", "horizon", "waves"), [(250, 1, 15), (250, 20, 4), (3000, 5, 64)])
def test_the_error_is_that_of_the_slowest_cosine_waves(dates, horizon, waves):
    series = overlapping(dates, horizon, 20) + 0.1
    found = mean_and_error(series, horizon)
    slowest = fft.dct(series, norm="ortho")[:, 1 : waves + 1]
    assert (found.freedom == waves).all()
    np.testing.assert_allclose(found.mean, series.mean(axis=1))
    np.testing.assert_allclose(found.error**2, (slowest**2).mean(axis=1) / dates, rtol=0.05)
    np.testing.assert_allclose(found.p_value, 2 * stats.t.sf(abs(found.mean / found.error), waves))


@pytest.mark.parametrize("dates", [60, 250, 1500])
@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_intervals_cover_the_truth_19_times_in_20(dates, horizon):
    assert 0.935 < covered(mean_and_error(overlapping(dates, horizon), horizon)) < 0.965


def test_they_also_do_with_gaps_a_late_start_or_slow_drift():
    series = overlapping(1500, 10)
    series[:, :1200] = np.nan
    series[np.random.default_rng(1).random(series.shape) < 0.3] = np.nan
    assert 0.935 < covered(mean_and_error(series, 10)) < 0.965
    drifting = signal.lfilter([1], [1, -0.7], overlapping(1500, 1))
    assert 0.935 < covered(mean_and_error(drifting, 1)) < 0.965


def test_dates_further_apart_than_the_horizon_do_not_overlap():
    monthly = overlapping(60, 1, 3)
    spaced = mean_and_error(monthly, 20, bars=np.arange(60) * 21)
    np.testing.assert_allclose(spaced, mean_and_error(monthly, 1))


def test_too_short_a_series_has_no_error():
    found = mean_and_error(np.array([np.arange(30.0), np.full(30, np.nan)]), 20)
    np.testing.assert_array_equal(found.mean, [14.5, np.nan])
    assert np.isnan([found.error, found.p_value]).all()


def test_holm_steps_down_and_skips_what_was_not_tested():
    found = holm(np.array([[0.01, 0.04, np.nan], [0.03, 0.005, 0.9]]))
    np.testing.assert_allclose(found, [[0.04, 0.09, np.nan], [0.09, 0.025, 0.9]])
