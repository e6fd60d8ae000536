"""Write a run to a folder of plain files, and read it back. Nothing in it is a pickle."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.config.root import PLUGIN_KEYS, map_paths
from quantsel.output import CONFIG, SUMMARY, new_folder, write_csv, write_json, write_yaml
from quantsel.plugins import plugin_file
from quantsel.progress import step
from quantsel.result import RunResult

MODEL, PRICES, WEIGHTS = "model", "prices.parquet", "weights.csv"


def save_run(result: RunResult, folder: str | Path, overwrite: bool = False) -> RunResult:
    """Write the report, the tables and the latest model, and return the result with its folder.

    The folder appears only once it is complete.
    """
    from quantsel.report import render_report

    with step("Writing the report"), new_folder(folder, overwrite) as new:
        (new / "report.html").write_text(render_report(result), encoding="utf-8")
        write_yaml(_with_plugin_copies(result, new), new / CONFIG)
        write_csv(result.selection, new / "selection.csv")
        write_csv(result.trades, new / "trades.csv", index=False)
        write_csv(_returns(result), new / "returns.csv")
        targets = pd.DataFrame({"forecast": result.forecasts, "weight": result.weights})
        write_csv(targets, new / WEIGHTS)
        write_csv(_candidates(result), new / "candidates_in_sample.csv", index=False)
        if len(result.windows) > 1 and not result.stability.empty:
            write_csv(result.stability, new / "stability.csv")
        result.prices.to_parquet(new / PRICES)
        (new / MODEL).mkdir()
        result.windows[-1].forecaster.save(new / MODEL)
        write_json(result.summary(), new / SUMMARY)
    return replace(result, folder=Path(folder))


def _with_plugin_copies(result: RunResult, folder: Path) -> dict[str, Any]:
    """Copy the plugins as they were when they ran, and point the config at the copies."""
    copies = {}
    for number, (file, sources) in enumerate(result.code.items(), 1):
        copies[file] = f"plugins/{number}/{Path(file).name}"
        for name, source in sources.items():
            copy = folder / "plugins" / str(number) / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source)

    def moved(spec: str) -> str:
        file = str(plugin_file(spec))
        return spec.replace(file, copies[file], 1) if file in copies else spec

    config = dict(result.config)
    for section, key in PLUGIN_KEYS.values():
        config[section] = config[section] | {key: map_paths(moved, config[section][key])}
    return config


def _returns(result: RunResult) -> pd.DataFrame:
    unseen = {key: one.returns for key, one in result.performances.items() if key != "in_sample"}
    return pd.DataFrame(unseen).rename(columns={"holdout": "strategy"})


def _candidates(result: RunResult) -> pd.DataFrame:
    tables = {number: window.search.candidates for number, window in enumerate(result.windows, 1)}
    return pd.concat(tables, names=["window"]).reset_index(0, allow_duplicates=True)
