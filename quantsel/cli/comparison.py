"""Set saved runs side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.errors import DataError
from quantsel.folder_format import read_settings, read_summary
from quantsel.ledger import LEDGER, count_looks, read_ledger
from quantsel.output import CONFIG
from quantsel.wording import figures_table, worded_parameters


def read_runs(folders: Sequence[Path]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each run's summary and config by a short name, and notes on what else `runs/*` swept up."""
    folders = [folder for folder in folders if folder.name != LEDGER]
    distinct = len({folder.name for folder in folders}) == len(folders)
    runs, left_out, ledgers = {}, [], {}
    for folder in folders:
        summary = read_summary(folder)
        name, kind = folder.name if distinct and folder.name else str(folder), summary["kind"]
        if kind not in ("run", "universe"):
            what = "diagnosis" if kind == "diagnostics" else kind
            left_out.append(f"{name} is left out: a {what} has no backtest to compare")
            continue
        if (parent := folder.absolute().parent) not in ledgers:
            ledgers[parent] = read_ledger(folder)
        counts = count_looks(summary.get("looks", ()), ledgers[parent])
        runs[name] = summary | {"config": read_settings(folder / CONFIG), "ledger": counts}
    if not runs:
        raise DataError(left_out[0] if left_out else "there is no run to compare")
    return runs, left_out


def comparison_table(runs: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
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
    counted = [run["ledger"] for run in runs.values() if run["ledger"]]
    if (most := max((one["looks"] for one in counted), default=1)) > 1:
        notes.append(
            f"The ledger holds {most} looks at the same data. Each verdict allows for those before "
            "it; the figures do not, so the best of them is flattered."
        )
    if len(runs) > max(len(counted), 1):
        notes.append("Some of these runs are in no ledger, so the other verdicts ignore them.")
    return notes


def _findings(run: dict[str, Any]) -> dict[str, str]:
    look = {"Look": "{place} of {looks}".format(**run["ledger"])} if run["ledger"] else {}
    if run["kind"] == "universe":
        symbols = pd.DataFrame(run["symbols"].values())
        return {
            "From": _period(run)[0][:10],
            "To": _period(run)[1][:10],
            "Verdict": run["verdict"],
            **look,
            "Symbols": f"{len(symbols)}, {len(run['failures'])} failed",
            "Symbols with an edge": str(symbols["verdict"].eq("edge").sum()),
            "Mean Sharpe ratio": f"{symbols['sharpe'].mean():.2f}",
            "Mean benchmark Sharpe": f"{symbols['benchmark_sharpe'].mean():.2f}",
            "Features": f"{len(run['selected'])} (hold)",
        }
    return {
        **figures_table({"holdout": run["holdout"]})["holdout"],
        "Benchmark": run["statistics"].get("benchmark_name", "buy-and-hold"),
        "Benchmark Sharpe": f"{run['benchmark']['sharpe']:.2f}",
        "Verdict": run["verdict"] + " (sealed)" * run.get("sealed", False),
        **look,
        **_skill(run),
        "Features": str(len(run["selected"])),
        "Features confirmed": _confirmed(run),
        "Parameters": worded_parameters(run["parameters"]),
    }


def _confirmed(run: dict[str, Any]) -> str:
    # A summary that does not list them is of a model that took the confirmed features or none.
    names = run.get("confirmed", run["selected"] if run["basis"] == "confirmed" else [])
    return str(len(names))


def _skill(run: dict[str, Any]) -> dict[str, str]:
    measures = (run.get("skill") or {}).get("measures", {})
    return {
        name: f"{measures[key]['model']['value']:.3f}"
        for key, name in {"qlike_ratio": "QLIKE over HAR's", "rank_ic": "Rank IC"}.items()
        if "value" in measures.get(key, {}).get("model", {})
    }


def _period(run: dict[str, Any]) -> tuple[str, str]:
    holdouts = run["symbols"].values() if run["kind"] == "universe" else [run["holdout"]]
    return min(one["start"] for one in holdouts), max(one["end"] for one in holdouts)


def _flat(config: dict[str, Any]) -> dict[str, str]:
    settings = pd.json_normalize(config | {"saved_prices": None}).astype(object).iloc[0]
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in settings.items()
    }
