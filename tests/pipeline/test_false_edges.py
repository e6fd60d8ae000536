"""Whole runs on prices that would show a profit that no one could have earned."""

import numpy as np
import pytest
from typer.testing import CliRunner

import quantsel as qs
from quantsel.cli.app import app
from quantsel.panel import PRICE_COLUMNS
from tests.markets import ragged_panel, random_bars

ALWAYS_LONG = {
    "features": {"names": ["rsi"]},
    "selection": False,
    "model": {"params": {"n_estimators": 3}},
    "strategy": {"name": lambda forecasts, prices: forecasts * 0 + 1},
}


def split(bars, at, ratio, volume):
    """The bars as a vendor that does not adjust gives them."""
    bars = bars.copy()
    bars.loc[bars.index[at] :, list(PRICE_COLUMNS)] /= ratio
    bars.loc[bars.index[at] :, "volume"] *= volume
    return bars


def test_a_file_with_membership_gives_non_members_no_position_and_no_benchmark_share(tmp_path):
    panel = ragged_panel(400, 6, ragged=False)
    times, symbols = (panel.index.get_level_values(level) for level in (0, 1))
    leaves = times.unique()[360]
    panel["in_universe"] = (symbols != "S5") & ((symbols != "S4") | (times < leaves))
    panel.to_csv(tmp_path / "prices.csv")
    result = qs.run(
        {
            "data": {"path": tmp_path / "prices.csv"},
            "features": {"names": ["rsi", "roc"]},
            "label": {"kind": "excess_return"},
            "strategy": {"params": {"k": 5, "side": "long"}},
            "backtest": {"rebalance": "yearly"},
        }
    )
    for book in (result.judgement.holdout.holdings, result.judgement.benchmark.holdings):
        assert not book["S5"].any()
        assert book.loc[leaves, "S4"] > 0
        assert not book["S4"].loc[times.unique()[361] :].any()


def test_a_clear_split_in_the_holdout_is_repaired_and_said_in_a_universe_too(tmp_path):
    bars = random_bars(600)
    (tmp_path / "prices").mkdir()
    split(bars, 550, 5, 5).to_csv(tmp_path / "prices/A.csv")
    bars.to_csv(tmp_path / "prices/B.csv")
    (tmp_path / "config.yaml").write_text(
        "data: {path: prices}\nuniverse: true\nselection: false\nfeatures: {names: [rsi]}"
    )
    command = ["run", str(tmp_path / "config.yaml"), "--out", str(tmp_path / "run")]
    assert "split" in CliRunner().invoke(app, command).stdout
    result = qs.run(ALWAYS_LONG | {"data": {"path": tmp_path / "prices"}, "universe": True})
    np.testing.assert_allclose(result.returns["A"], result.returns["B"], atol=1e-9)


@pytest.mark.parametrize(("at", "stated"), [(550, True), (300, False)])
def test_a_doubtful_jump_is_stated_beside_the_verdict_if_it_was_held_over(at, stated):
    bars = split(random_bars(600), at, 0.5, 1).drop(columns="volume")
    result = qs.run(ALWAYS_LONG, prices=bars)
    assert (str(bars.index[at].date()) in result.judgement.reason) == stated
