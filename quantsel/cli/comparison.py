"""Set saved runs side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.errors import DataError
from quantsel.folder_format import read_settings, read_summary
from quantsel.output import CONFIG
from quantsel.wording import figures_table, worded_parameters


def read_runs(folders: Sequence[Path]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each run's summary and config by a short name, and the screens that `runs/*` swept up."""
    distinct = len({folder.name for folder in folders}) == len(folders)
    runs, screens = {}, []
    for folder in folders:
        summary = read_summary(folder)
        name = folder.name if distinct and folder.name else str(folder)
        if summary["kind"] == "screen":
            screens.append(name)
        else:
            runs[name] = summary | {"config": read_settings(folder / CONFIG)}
    if not runs:
        raise DataError(f"{folders[0]} holds a screen, which has no backtest to compare")
    return runs, screens


def side_by_side(runs: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
    """A column for each run: its holdout, its choices, and the settings that differ."""
    findings = pd.concat({name: pd.Series(_findings(run)) for name, run in runs.items()}, axis=1)
    settings = pd.DataFrame({name: _flat(run["config"]) for name, run in runs.items()})
    differing = settings[settings.nunique(axis=1, dropna=False) > 1]
    return pd.concat([findings, differing]).rename_axis("Holdout")


def cautions(runs: Mapping[str, dict[str, Any]]) -> list[str]:
    """What would make the comparison mislead."""
    notes = []
    if len({run["data_sha256"] for run in runs.values()}) > 1:
        notes.append("The runs used different prices.")
    if len(set(map(_period, runs.values()))) > 1:
        notes.append("The holdouts cover different periods.")
    if len(runs) > 1:
        notes.append("Picking the best run by its holdout is a search that no verdict allows for.")
    return notes


def _findings(run: dict[str, Any]) -> dict[str, str]:
    if run["kind"] == "universe":
        symbols = pd.DataFrame(run["symbols"].values())
        return {
            "From": _period(run)[0][:10],
            "To": _period(run)[1][:10],
            "Verdict": run["verdict"],
            "Symbols": f"{len(symbols)}, {len(run['failures'])} failed",
            "Symbols with an edge": str(symbols["verdict"].eq("edge").sum()),
            "Mean Sharpe ratio": f"{symbols['sharpe'].mean():.2f}",
            "Mean buy-and-hold Sharpe": f"{symbols['benchmark_sharpe'].mean():.2f}",
            "Features": f"{len(run['selected'])} (hold)",
        }
    return {
        **figures_table({"holdout": run["holdout"]})["holdout"],
        "Buy-and-hold Sharpe": f"{run['benchmark']['sharpe']:.2f}",
        "Verdict": run["verdict"],
        "Features": f"{len(run['selected'])} ({run['basis']})",
        "Parameters": worded_parameters(run["parameters"]),
    }


def _period(run: dict[str, Any]) -> tuple[str, str]:
    holdouts = run["symbols"].values() if run["kind"] == "universe" else [run["holdout"]]
    return min(one["start"] for one in holdouts), max(one["end"] for one in holdouts)


def _flat(config: dict[str, Any]) -> dict[str, str]:
    settings = pd.json_normalize(config).astype(object).iloc[0]
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in settings.items()
    }
