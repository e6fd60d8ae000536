import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import binom

import quantsel as qs
from quantsel.analysis.across_symbols import discount_verdicts
from quantsel.errors import DataError
from quantsel.output import folder_names
from quantsel.universe import across_symbols, universe_signal
from tests.markets import random_bars

TABLES = ("features.csv", "symbols.csv", "selection.csv", "returns.csv", "trades.csv")
STARTS = {"2015-01-05": "A", "2015-01-06": "B", "2015-01-07": "C", "2015-01-08": "=D"}

# Each symbol starts on its own day. The plugin logs it, and dies on C if the trap is set.
PLUGIN = """
import os, pathlib, signal, quantsel

@quantsel.feature
def swing(bars):
    symbol = {starts!r}.get(str(bars.index[0].date()), "")
    with open({folder!r} + "/log", "a") as log:
        print(symbol, file=log)
    trap = pathlib.Path({folder!r}, "trap")
    if symbol == "C" and trap.exists():
        trap.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return (bars["high"] / bars["low"]).rolling(10).mean()
"""


def set_up(folder):
    """Four good symbols, one too short and one unreadable, and a config for them."""
    (folder / "prices").mkdir()
    for seed, (start, name) in enumerate(STARTS.items()):
        bars = random_bars(1200, seed=seed, start=start, clustering=0.7)
        bars.to_csv(folder / f"prices/{name}.csv")
    random_bars(40).to_csv(folder / "prices/SHORT.csv")
    (folder / "prices/BROKEN.csv").write_text("nothing,to\nsee,here\n")
    (folder / "swing.py").write_text(PLUGIN.format(folder=str(folder), starts=STARTS))
    return {
        "data": {"path": str(folder / "prices")},
        "features": {"names": ["rsi_14", "rvol_20"], "plugins": [str(folder / "swing.py")]},
        "label": {"kind": "volatility"},
        "model": {"params": {"n_estimators": 10}},
        "universe": True,
    }


@pytest.fixture(autouse=True)
def private_job_store(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTSEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def config(tmp_path):
    return set_up(tmp_path)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return qs.run(set_up(folder) | {"jobs": {"resume": False}}, folder / "out")


def assert_same_tables(folder, expected):
    for name in TABLES:
        assert (folder / name).read_text() == (expected.folder / name).read_text(), name


def test_bad_symbols_are_reported_and_the_rest_finish(local):
    assert sorted(local.symbols.index) == ["=D", "A", "B", "C"]
    assert sorted(local.failures) == ["BROKEN", "SHORT"]
    assert local.selected == ["swing"]
    assert local.features.loc["swing", "holds_in"] >= 2
    assert "1 of 3 features holds" in local.headline


def test_the_folder_is_plain_files(local):
    names = {file.name for file in local.folder.iterdir()}
    assert names == {
        *TABLES,
        "report.html",
        "summary.json",
        "config.yaml",
        "manifest.json",
        "prices.parquet",
        "symbols",
        "plugins",
    }
    summary = json.loads((local.folder / "summary.json").read_text())
    assert (summary["selected"], summary["failures"]) == (local.selected, local.failures)
    assert "\n'=D," in (local.folder / "symbols.csv").read_text()


def test_a_symbol_gets_what_it_would_alone(local):
    alone = qs.run(local.folder / "symbols/B/config.yaml")
    assert alone.prices.index.nlevels == 1
    np.testing.assert_array_equal(local.returns["B"].dropna(), alone.returns)
    pd.testing.assert_frame_equal(local.selection.loc["B"], alone.selection)


def test_each_symbol_has_a_signal_from_its_own_model(local):
    found = universe_signal(local.folder)
    assert found.notes == ()
    assert found.current.droplevel(0)["verdict"].to_dict() == local.symbols["verdict"].to_dict()
    traded = pd.read_csv(local.folder / "symbols/_D/weights.csv")["weight"]
    np.testing.assert_allclose(found.history.xs("=D", level=1)["weight"], traded)
    np.testing.assert_allclose(qs.signal(local.folder / "symbols/_D").history["weight"], traded)

    some = {name: local.folder.parent / f"prices/{name}.csv" for name in "AB"}
    found = qs.signal(local.folder, some)
    assert found.current.index.unique(1).tolist() == ["A", "B"]
    assert "C has no signal: the newer prices lack it" in found.notes
    with pytest.raises(DataError, match="use its own run"):
        qs.signal(local.folder, some["A"])


def test_a_universe_is_the_same_kind_of_result_and_is_saved_alike(local, tmp_path):
    assert type(local["B"]) is type(local)
    assert local.weights.xs("B", level=1).equals(local["B"].weights)
    with pytest.raises(AttributeError, match=r"result\['=D'\].portfolio"):
        _ = local.portfolio
    assert_same_tables(qs.save_run(local, tmp_path / "again").folder, local)


def test_any_symbols_get_folders_of_their_own():
    symbols = ["BRK.B", "..", "BTC/USD", "BTC:USD", "btc_usd", "x" * 300, ""]
    expected = ["BRK.B", "__", "BTC_USD", "BTC_USD_", "btc_usd__", "x" * 60, "_"]
    assert folder_names(symbols) == expected


def test_a_cell_shows_the_findings_with_names_as_text(local):
    cell = replace(local, failures={"<i>": "<b>"})._repr_html_()
    assert "swing" in cell
    assert "&lt;i&gt; failed: &lt;b&gt;" in cell


def test_a_universe_in_which_all_fail_is_an_error(config):
    with pytest.raises(DataError, match="all 5 symbols failed, the first being"):
        qs.run(config | {"label": {"horizon": 1150}})


def test_fdr_within_symbols_does_not_loosen_the_universe(config):
    result = qs.run(config | {"selection": {"error_rate": "fdr"}})
    strict = result.selection.assign(p_value=result.selection["raw_p_value"] * 3)
    np.testing.assert_allclose(result.features["p_value"], across_symbols(strict)["p_value"])


def test_a_published_rule_comes_with_a_caution(config):
    result = qs.run(config | {"selection": {"method": "zones", "n_trials": 3}})
    assert any("Only selection.method holdout" in note for note in result.notes)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(local, config, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "trap").touch()
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        qs.run(config | {"jobs": {"address": cluster.scheduler_address}}, tmp_path / "out")
    assert not (tmp_path / "trap").exists()
    assert_same_tables(tmp_path / "out", local)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_run_resumes_all_but_what_changed(local, config, tmp_path):
    def run():
        (tmp_path / "log").write_text("")
        code = f"import quantsel; quantsel.run({config!r}, 'out')"
        status = subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode
        return status, set((tmp_path / "log").read_text().split())

    (tmp_path / "trap").touch()
    config["jobs"] = {"workers": 1, "resume": "always"}
    file = tmp_path / "prices/B.csv"
    right = file.read_text()
    random_bars(1200, seed=99, start="2015-01-06").to_csv(file)
    assert run() == (-signal.SIGKILL, {"=D", "A", "B", "C"})
    assert not (tmp_path / "out").exists()
    file.write_text(right)
    config["jobs"] = {"resume": "always"}
    assert run() == (0, {"B", "C"})
    assert_same_tables(tmp_path / "out", local)
    assert len(list((tmp_path / "cache/jobs").iterdir())) == 1  # the other B's, left to expire


def screens(p_values):
    """The symbols' own screens, from p-values with a row a feature and a column a symbol."""
    table = pd.DataFrame(p_values).rename_axis(index="feature", columns="symbol").stack().dropna()
    status = np.where(table <= 0.05, "confirmed", "rejected")
    return table.to_frame("p_value").assign(status=status, score=0.0, description="")


def test_three_symbols_by_hand():
    p_values = [[0.02, 0.5, 0.5], [0.02, 0.03, 0.9], [0.01, 1, np.nan], [0.001, 0.002, 0.02]]
    table = across_symbols(screens(p_values))
    assert table.index.tolist() == [3, 2, 1, 0]
    assert table["status"].tolist() == ["holds", "holds", "likely", "unproven"]
    assert table["holds_in"].tolist() == [2, 1, 0, 0]
    assert table["confirmed_in"].tolist() == [3, 1, 2, 1]
    assert table["screened_in"].tolist() == [3, 2, 3, 3]
    assert table["p_value"].tolist() == pytest.approx([0.003, 0.03, 0.06, 0.06])
    assert table["simes_p_value"].tolist() == pytest.approx([0.003, 0.03, 0.045, 0.06])


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_the_error_rate_holds_however_symbols_move_together(correlation):
    rng, features, symbols, runs = np.random.default_rng(0), 5, 40, 150
    truth = np.array([symbols, 10, 0, 0, 0])
    effects = 6.0 * (np.arange(symbols) < truth[:, None])
    overclaims, naive, found = 0, 0, []
    for _ in range(runs):
        common, own = rng.normal(size=(features, 1)), rng.normal(size=(features, symbols))
        z = effects + correlation**0.5 * common + (1 - correlation) ** 0.5 * own
        table = across_symbols(screens(1 - ndtr(z) ** features)).sort_index()
        overclaims += (table["holds_in"] > truth).any()
        naive += (table["confirmed_in"] > truth).any()
        found.append(table["holds_in"].iloc[:2])
    assert overclaims <= binom.ppf(0.99, runs, 0.05)
    assert naive > 0.25 * runs or correlation == 1
    assert (np.median(found, axis=0) >= [38, 9]).all()


def test_an_edge_must_outlast_the_number_of_symbols_tried():
    p_values = [0.0001, 0.004, *[0.5] * 18]
    verdicts = ["edge", "edge", *["no edge"] * 18]
    table = discount_verdicts(
        pd.DataFrame({"p_value": p_values, "verdict": verdicts, "reason": "", "looks": 1})
    )
    assert table["verdict"].tolist() == ["edge", "inconclusive", *verdicts[2:]]
    assert table["verdict_alone"].tolist() == verdicts
    assert "edge" not in set(discount_verdicts(table.assign(looks=4))["verdict"])
    assert table["adjusted_p_value"].iloc[:2].tolist() == pytest.approx([0.002, 0.076])
