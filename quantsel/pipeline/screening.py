"""Export, audit and screen features without a backtest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.config import Config
from quantsel.config.loading import load_options
from quantsel.config.sections import ReadingOptions, Selection
from quantsel.data import read_table
from quantsel.errors import ConfigError, DataError, LookAheadError, unknown
from quantsel.features import flag_suspects
from quantsel.folder_format import FORMAT_VERSION
from quantsel.labels import build_labels, label_kind
from quantsel.output import SUMMARY, new_folder, write_csv, write_json
from quantsel.panel import Panel
from quantsel.pipeline.sources import read_prices
from quantsel.progress import step
from quantsel.selection import BorutaShap
from quantsel.selection.evidence import Evidence
from quantsel.system import System
from quantsel.trading import audit_strategy


class _Reading(ReadingOptions):
    """How to read a table."""

    time_column: str | None = None
    symbol_column: str | None = None


class _Screening(Selection, _Reading):
    """How to read a table and screen it."""

    cv: Any = 5
    ordered: bool | None = None
    task: str = "auto"


@dataclass(frozen=True)
class Screen:
    """The screen of a table. `suspects` are columns that predict the label implausibly well."""

    title: str
    evidence: Evidence
    suspects: pd.DataFrame
    settings: dict[str, Any]
    table_notes: tuple[str, ...]

    @property
    def decisions(self) -> pd.DataFrame:
        """The selector's summary, with the suspects marked."""
        summary = self.evidence.summary
        return summary.assign(suspect=summary.index.isin(self.suspects.index))

    @property
    def notes(self) -> list[str]:
        leaks = [f"{name} may be a leak: {why}" for name, why in self.suspects["reason"].items()]
        return [*leaks, *self.table_notes]

    def summary(self) -> dict[str, Any]:
        """The screen as summary.json holds it."""
        table = self.decisions
        return {
            "format_version": FORMAT_VERSION,
            "kind": "screen",
            "selected": list(table.index[table["selected"]]),
            "core": list(table.index[table["core"]]),
            **{
                status: list(table.index[table["status"] == status])
                for status in ("confirmed", "tentative", "rejected")
            },
            "suspects": list(self.suspects.index),
            "notes": self.notes,
            "settings": self.settings,
        }

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the decisions and the page of plots."""
        from quantsel.report import render_selection

        page = render_selection(self.evidence, title=self.title, notes=self.notes)
        with new_folder(folder, overwrite) as new:
            (new / "report.html").write_text(page, encoding="utf-8")
            write_csv(self.decisions, new / "selection.csv")
            write_json(self.summary(), new / SUMMARY)


def feature_table(config: Config, with_label: bool = False) -> pd.DataFrame:
    """The config's features on its prices, and its label if asked."""
    prices = read_prices((system := System(config).check()).source())
    table, descriptions = system.candidates.build(Panel.of(prices))
    if with_label:
        if "label" in table:
            raise ConfigError("a feature is already named 'label'; give it another name")
        labels = build_labels(prices, **system.label).values.rename("label")
        table = pd.concat([table, labels], axis=1)
    table.attrs["descriptions"] = descriptions
    return table


def audit(config: Config) -> pd.DataFrame:
    """Every feature of the config that looks ahead, and its strategy or label if they do."""
    prices = read_prices((system := System(config).check()).source())
    found = system.candidates.audit(prices)
    checks: dict[str, Callable[[], object]] = {}
    if callable(system.label["kind"]):
        checks["(label)"] = lambda: build_labels(prices, **system.label)
    if config.strategy.name and not (rule := system.strategy).builtin:
        noise = np.random.default_rng(config.seed).normal(0, 0.2, len(prices))
        is_score = label_kind(system.label["kind"]).forecast == "score"
        forecasts = noise if is_score else 0.2 * np.exp(noise)
        checks["(strategy)"] = lambda: audit_strategy(
            rule, pd.Series(forecasts, prices.index), prices
        )
    for name, check in checks.items():
        try:
            check()
        except LookAheadError as leak:
            found = found.astype(object)
            found.loc[name] = [None, None, str(leak)]
    return found


def audit_table(path: Path, target: str, overrides: Sequence[str] = ()) -> pd.DataFrame:
    """The columns of a finished table that predict its label implausibly well."""
    X, y = _read(path, target, (), load_options(_Reading, {}, overrides).options())
    return flag_suspects(X, y)


def screen_table(
    path: Path,
    target: str,
    drop: Sequence[str] = (),
    overrides: Sequence[str] = (),
    horizon: int | None = None,
    seed: int = 0,
) -> Screen:
    """Run the selector on a finished table. `overrides` set its options and the reader's."""
    settings = load_options(_Screening, {}, overrides)
    X, y = _read(path, target, drop, {key: getattr(settings, key) for key in _Reading.model_fields})
    options: dict[str, Any] = settings.options(*_Reading.model_fields) | {
        "horizon": horizon,
        "random_state": seed,
    }
    notes = X.attrs.pop("notes", ())
    selector = BorutaShap(**options).fit(X, y)
    with step("Looking for leaks"):
        suspects = flag_suspects(X, y)
    return Screen(f"{path.name}: {target}", selector.evidence_, suspects, options, notes)


def _column_called(name: str, columns: pd.Index, path: Path) -> str:
    """The column of that name, or else the only one that differs from it in case alone."""
    alike = [name] if name in columns else [c for c in columns if c.casefold() == name.casefold()]
    if len(alike) != 1:
        raise DataError(f"{path}: {unknown('column', name, alike or columns)}")
    return alike[0]


def _read(
    path: Path, target: str, drop: Sequence[str], options: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series]:
    with step("Reading the table"):
        table = read_table(path, **options)
    target, *drop = (_column_called(name, table.columns, path) for name in (target, *drop))
    X = table.drop(columns=[target, *drop])
    if X.columns.empty:
        raise DataError(f"{path} has no feature beside the target {target!r}")
    return X, table[target]
