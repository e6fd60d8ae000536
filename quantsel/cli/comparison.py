"""Set saved runs side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.output import CONFIG, read_summary
from quantsel.result import figures_table, worded_parameters
from quantsel.yaml_files import read_yaml


def read_runs(folders: Sequence[Path]) -> dict[str, dict[str, Any]]:
    """Each run's summary with its config, under the shortest names that tell them apart."""
    distinct = len({folder.name for folder in folders}) == len(folders)
    runs = {}
    for folder in folders:
        summary = read_summary(folder)
        name = folder.name if distinct and folder.name else str(folder)
        runs[name] = summary | {"config": read_yaml(folder / CONFIG)}
    return runs


def side_by_side(runs: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
    """A column for each run: its holdout, its choices, and the settings that differ."""
    figures = figures_table({name: run["holdout"] for name, run in runs.items()})
    choices = pd.DataFrame(
        {
            name: {
                "Buy-and-hold Sharpe": f"{run['benchmark']['sharpe']:.2f}",
                "Verdict": run["verdict"],
                "Features": f"{len(run['selected'])} ({run['basis']})",
                "Parameters": worded_parameters(run["parameters"]),
            }
            for name, run in runs.items()
        }
    )
    settings = pd.DataFrame({name: _flat(run["config"]) for name, run in runs.items()})
    differing = settings[settings.nunique(axis=1, dropna=False) > 1]
    return pd.concat([figures, choices, differing]).rename_axis("Holdout")


def cautions(runs: Mapping[str, dict[str, Any]]) -> list[str]:
    """What would make the comparison mislead."""
    notes = []
    if len({run["data_sha256"] for run in runs.values()}) > 1:
        notes.append("The runs used different prices.")
    if len({(run["holdout"]["start"], run["holdout"]["end"]) for run in runs.values()}) > 1:
        notes.append("The holdouts cover different periods.")
    if len(runs) > 1:
        notes.append("Picking the best run by its holdout is a search that no verdict allows for.")
    return notes


def _flat(config: dict[str, Any]) -> dict[str, str]:
    settings = pd.json_normalize(config).astype(object).iloc[0]
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in settings.items()
    }
