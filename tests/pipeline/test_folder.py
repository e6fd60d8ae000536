"""Saving a run, and today's signal from it."""

import json
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_series_equal

import quantsel as qs
from quantsel.errors import DataError
from quantsel.panel import PRICE_COLUMNS
from quantsel.pipeline import save_run, signal
from tests.markets import ragged_panel, random_bars

FEATURE = """
import quantsel as qs
from sizes import SPAN

@qs.feature(name="=calm")
def calm(bars):
    return bars["close"].pct_change().abs().ewm(span=SPAN).mean()
"""
STRATEGY = """
import quantsel as qs

@qs.strategy(grid={"span": [5, 50]})
def slow(forecasts, prices, *, span=5, limits=(0, 1)):
    assert isinstance(limits, tuple)
    return (0.1 / forecasts.ewm(span=span).mean()).clip(*limits)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory, bars, quick):
    """A run on the first 900 bars, whose plugins have since been deleted."""
    folder = tmp_path_factory.mktemp("saved")
    (code := folder / "code").mkdir()
    for name, text in {"calm.py": FEATURE, "sizes.py": "SPAN = 60", "slow.py": STRATEGY}.items():
        (code / name).write_text(text)
    bars.iloc[:900].to_parquet(folder / "prices.parquet")
    config = quick | {
        "data": {"path": folder / "prices.parquet"},
        "features": {"preset": "small", "plugins": [code / "calm.py"]},
        "selection": {"always_keep": ["=calm"]},
        "strategy": {"name": f"{code / 'slow.py'}:slow"},
    }
    result = qs.run(config, folder / "run")
    shutil.rmtree(code)
    return result


def test_the_folder_holds_the_promised_files_and_no_pickle(saved):
    files = {str(p.relative_to(saved.folder)): p for p in saved.folder.rglob("*") if p.is_file()}
    assert {"report.html", "selection.csv", "trades.csv", "config.yaml"} <= files.keys()
    assert not any(path.read_bytes().startswith(b"\x80") for path in files.values())
    summary = json.loads(files["summary.json"].read_text(), parse_constant=pytest.fail)
    assert (summary["format_version"], summary["seed"]) == (2, 0)
    assert (summary["selected"], summary["verdict"]) == (saved.selected, saved.verdict)
    assert summary["parameters"]["span"] in (5, 50)
    assert summary["versions"]["pandas"] == pd.__version__
    returns = pd.read_csv(files["returns.csv"])
    for key, column in {"holdout": "strategy", "benchmark": "benchmark"}.items():
        assert {"start", "end", "sharpe", "max_drawdown"} <= summary[key].keys()
        assert summary[key]["total_return"] == pytest.approx((1 + returns[column]).prod() - 1)
    assert "'=calm" in list(pd.read_csv(files["selection.csv"])["feature"])


def test_the_saved_config_repeats_the_run(saved):
    again = qs.run(saved.folder / "config.yaml")
    assert_series_equal(again.weights, saved.weights, check_exact=True)
    assert again.provenance == saved.provenance


def test_the_hash_tells_prices_apart(saved, bars, quick):
    other = qs.run(quick | {"selection": False}, prices=bars.iloc[:900] * 1.0001)
    assert other.provenance["data_sha256"] != saved.provenance["data_sha256"]


def test_signal_reproduces_the_backtests_weights_and_goes_on(saved, bars):
    assert_series_equal(signal(saved.folder).history["weight"], saved.weights, check_exact=True)
    today = signal(saved.folder, bars)
    assert_series_equal(
        today.history["weight"].loc[: bars.index[899]], saved.weights, check_index_type=False
    )
    assert (today.time, len(today.current), today.notes) == (bars.index[-1], 1, ())


@pytest.mark.parametrize("first", [0, 880, 899, 900])
def test_recent_bars_are_enough(saved, bars, first):
    whole = signal(saved.folder, bars).history
    pd.testing.assert_frame_equal(signal(saved.folder, bars.iloc[first:]).history, whole)


def test_a_split_since_the_run_changes_no_weight(saved, bars):
    halved = bars.iloc[880:].assign(volume=bars["volume"] * 2)
    halved[list(PRICE_COLUMNS)] /= 2
    pd.testing.assert_frame_equal(
        signal(saved.folder, halved).history, signal(saved.folder, bars).history
    )
    with pytest.raises(DataError, match="as after a split"):
        signal(saved.folder, halved.iloc[20:])


def test_revised_prices_are_pointed_out(saved, bars):
    revised = bars.copy()
    revised.iloc[850] *= 1.2
    assert "past weights differ" in signal(saved.folder, revised).notes[-1]


def test_a_stale_outside_series_is_pointed_out(bars, quick, tmp_path):
    bars["volume"].iloc[:900].rename("flow").to_csv(tmp_path / "flow.csv")
    features = {"names": ["natr"], "outside": [{"path": tmp_path / "flow.csv"}]}
    config = quick | {"features": features, "selection": False}
    qs.run(config, tmp_path / "run", prices=bars.iloc[:900])
    assert signal(tmp_path / "run", bars).notes == ("the last bar has no value for: flow",)


def test_prices_that_do_not_continue_the_run_are_refused(saved, bars):
    for cause, prices in {
        "do not join up": bars.iloc[950:],
        "move differently": random_bars(1000, seed=5),
        "training period": bars.iloc[:500],
        "lack it": bars.drop(columns="volume"),
        "several": ragged_panel(),
    }.items():
        with pytest.raises(DataError, match=cause):
            signal(saved.folder, prices)


def test_signal_on_a_walk_forward_panel_uses_the_last_window(quick, tmp_path):
    panel = ragged_panel(900, clustering=0.5)
    config = quick | {"walk_forward": {"train": 400, "test": 250}}
    result = qs.run(config, tmp_path / "run", prices=panel.loc[:"2018-03-01"])
    today = signal(tmp_path / "run", panel.loc["2018-02-01":])
    shared = result.weights.loc[result.windows[-1].test_start :]
    assert_series_equal(today.history["weight"].loc[shared.index], shared)
    assert sorted(today.current.index.get_level_values("symbol")) == ["S0", "S1", "S3"]
    assert today.notes == ()
    assert (tmp_path / "run" / "stability.csv").exists()
    with pytest.raises(DataError, match="give the newer prices"):
        signal(tmp_path / "run")


def test_a_function_from_python_cannot_be_replayed(bars, quick, tmp_path):
    config = quick | {"strategy": {"name": lambda forecasts, prices: forecasts * 0 + 1}}
    save_run(qs.run(config | {"selection": False}, prices=bars), tmp_path / "run")
    with pytest.raises(DataError, match="put the code in a file"):
        signal(tmp_path / "run", bars)
