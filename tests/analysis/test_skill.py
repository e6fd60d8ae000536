import numpy as np
import pandas as pd

from quantsel.analysis.skill import Forecasts, measure_skill
from quantsel.labels import build_labels
from quantsel.panel import Panel
from quantsel.trading import Forecaster
from tests.markets import random_bars


def skill_of_slow_noise(seed, rows, horizon):
    prices = Panel.of(random_bars(rows, seed=seed))
    noise = pd.Series(np.random.default_rng([1, seed]).normal(size=rows), prices.index)
    forecasts = Forecasts(noise.ewm(alpha=0.05).mean().to_frame("model"), Forecaster(spread=0.04))
    return measure_skill([forecasts], build_labels(prices, "return", horizon=horizon), prices)


def test_intervals_allow_for_overlapping_labels():
    tables = [skill_of_slow_noise(seed, 1000, 20).table for seed in range(100)]
    ics = pd.DataFrame([table.loc["rank_ic", "model"] for table in tables])
    assert ((ics["low"] < 0) & (ics["high"] > 0)).mean() >= 0.88  # about 0.4 if rows counted
    assert (ics["high"] - ics["low"]).mean() < 5 * ics["value"].std()


def test_too_few_labels_claim_nothing():
    for rows in (15, 25, 45):
        skill = skill_of_slow_noise(0, rows, 20)
        assert skill.headline.startswith("Too few labels")
        assert skill.summary()["rows"] == max(rows - 21, 0)


def test_short_periods_do_not_make_a_bet_on_reversal_look_skilful():
    skills = []
    for seed in range(10):
        prices = Panel.of(random_bars(1050, seed=seed))
        close, model = prices.frame["close"], Forecaster(spread=0.02)
        bet = (1 - close / close.rolling(50).mean()).to_frame("model")
        periods = [Forecasts(bet.iloc[at : at + 50], model) for at in range(50, 1050, 50)]
        skills.append(measure_skill(periods, build_labels(prices, "return"), prices))
    assert abs(np.mean([skill.table["value"].iloc[0] for skill in skills])) < 0.08
    assert sum("show skill" in skill.headline for skill in skills) <= 2
