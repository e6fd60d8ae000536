"""Absurd settings are refused with their limit, and docs/limits.md states the same figure."""

from pathlib import Path

import pytest

import quantsel as qs
from quantsel.config import load_config
from tests.markets import random_bars

PAGE = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")
BILLION = 10**9


@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        (f"model.params.n_estimators={BILLION}", "100,000"),
        (f"selection.n_estimators={BILLION}", "100,000"),
        (f"selection.n_trials={BILLION}", "10,000"),
        (f"selection.max_iter={BILLION}", "10,000"),
        (f"selection.n_jobs={BILLION}", "1,024"),
        ("optimize.grid.model.gamma={low: 1, high: 900000, step: 1}", "1,000"),
        ("optimize.grid.threshold={low: 0, high: 1e300, step: 1e-300}", "1,000,000"),
        pytest.param(f"features.windows={list(range(2, 2000))}", "20,000", id="windows"),
    ],
)
def test_a_setting_past_its_limit_is_refused(setting, limit):
    with pytest.raises(qs.QuantselError, match=rf" {limit}(?![,\d])"):
        qs.run(load_config({}, [setting]), prices=random_bars(300))
    assert f"| {limit} " in PAGE
