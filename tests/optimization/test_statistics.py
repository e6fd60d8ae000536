from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

from quantsel.optimization.statistics import (
    block_means,
    bootstrap,
    deflate,
    deflated_sharpe,
    joint_moments,
    overfit_probability,
)


@pytest.mark.parametrize(("trials", "expected"), [(100, 0.9004), (46, 0.9505)])
def test_deflated_sharpe_reference_values(trials, expected):
    found = deflate(
        2.5 / 250**0.5, bars=1250, trials=trials, variance=0.5 / 250, skew=-3, kurtosis=10
    )
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_reference_threshold_is_an_even_chance():
    found = deflate(0.1132, bars=1250, trials=100, variance=0.5 / 250, skew=-3, kurtosis=10)
    assert found == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(("skew", "kurtosis", "expected"), [(0, 3, 0.982), (-2.448, 10.164, 0.913)])
def test_probabilistic_sharpe_reference_values(skew, kurtosis, expected):
    found = deflate(0.458, bars=24, trials=1, variance=0, skew=skew, kurtosis=kurtosis)
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_best_of_many_random_series_is_deflated():
    returns = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 200)))
    sharpes = returns.mean() / returns.std()
    best = returns[sharpes.idxmax()]
    assert deflated_sharpe(best, sharpes.to_numpy()[:1], 1) > 0.99
    assert deflated_sharpe(best, sharpes.to_numpy(), 200) < 0.8


def moments(returns, blocks):
    return np.stack([block_means(returns, blocks), block_means(returns**2, blocks)], axis=1)


@pytest.mark.parametrize("candidates", [2, 20, 450])
def test_overfit_probability_matches_its_definition(candidates):
    returns = np.random.default_rng(candidates).normal(size=(candidates, 8, 30))
    logits = []
    for chosen in combinations(range(8), 4):
        inside, outside = returns[:, chosen], np.delete(returns, chosen, axis=1)
        before, after = (r.mean(axis=(1, 2)) / r.std(axis=(1, 2)) for r in (inside, outside))
        rank = stats.rankdata(after)[before.argmax()] / (candidates + 1)
        logits.append(np.log(rank / (1 - rank)))
    found = overfit_probability(moments(returns.reshape(candidates, -1), 8))
    assert found == pytest.approx(np.mean(np.array(logits) < 0))


def test_a_truly_better_candidate_is_not_overfitted_and_twins_are_a_toss_up():
    returns = np.random.default_rng(0).normal(size=(30, 1200))
    returns[7] += 0.3
    assert overfit_probability(moments(returns, 12)) == 0
    assert overfit_probability(moments(returns[[1, 1]], 12)) == 0.5


@pytest.mark.parametrize("bars", [800, 200_000])
def test_bootstrap_errors_match_theory(bars):
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, bars)
    returns = 0.6 * market + rng.normal(0, 0.008, bars)
    found = bootstrap(joint_moments(returns, market, 0.6 * market), 252)
    fit = stats.linregress(market, returns)
    assert found["beta"].value == pytest.approx(fit.slope)
    assert found["alpha"].value == pytest.approx(fit.intercept * 252)
    assert found["alpha"].error == pytest.approx(fit.intercept_stderr * 252, rel=0.25)
    assert found["timing"].error == pytest.approx(0.008 / bars**0.5 * 252, rel=0.25)
    assert found["sharpe"].error == pytest.approx((252 / bars) ** 0.5, rel=0.25)
    assert found["difference"].error == pytest.approx((252 / bars * 0.8) ** 0.5, rel=0.25)


def test_intervals_cover_the_truth_when_returns_are_autocorrelated():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(100):
        returns = lfilter([0.01], [1, -0.5], rng.standard_t(5, 500))
        market = rng.normal(0, 0.01, 500)
        low, high = bootstrap(joint_moments(returns, market, market), 252)["sharpe"].interval
        covered.append(low < 0 < high)
    assert np.mean(covered) >= 0.9
