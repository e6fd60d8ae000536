"""Run folders of format version 1 still compare, rerun and give the same signal."""

from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import quantsel as qs
from quantsel.cli.app import app
from quantsel.config import load_config

FOLDER = Path(__file__).parent / "version_1"
RUNS = ["single", "walk_forward", "panel", "universe", "sklearn"]


@pytest.mark.parametrize("name", RUNS)
def test_the_signal_is_the_same(name):
    sample = load_config(FOLDER / name / "config.yaml").data.sample
    found = qs.signal(FOLDER / name, qs.sample_prices(sample).loc["2016-12-01":"2017-02-28"])
    expected = pd.read_csv(FOLDER / f"{name}.signal.csv")
    for column in ("forecast", "weight"):
        assert found.history[column].tolist() == pytest.approx(expected[column], 1e-5, 1e-6)
    assert not any("differ" in note for note in found.notes)


@pytest.mark.parametrize("name", RUNS)
def test_the_config_runs_again_and_compares_with_the_old_run(name, tmp_path):
    again = qs.run(FOLDER / name / "config.yaml", tmp_path / "again")
    shown = CliRunner().invoke(app, ["compare", str(FOLDER / name), str(again.folder)])
    assert shown.exit_code == 0, shown.output
    assert "2016-12-30" in shown.output
    assert "different" not in shown.output


def test_defaults_that_have_changed_keep_their_old_values():
    config = load_config(FOLDER / "panel/config.yaml")
    assert (config.features.preset, config.backtest.borrow_fee) == ("default", 0)
