"""What a System chose on one past, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.folder_format import FORMAT_VERSION, MODEL, SYSTEM, read_system, reading
from quantsel.optimization import SearchResult
from quantsel.output import plain_data, write_json
from quantsel.trading import Forecaster
from quantsel.training import Shortlist

_TIMES = ("train_start", "train_end", "start")


@dataclass(frozen=True)
class Fit:
    """What was chosen on one past.

    Attributes
    ----------
    train_start, train_end
        The first and last rows that were learnt from.
    start
        The first bar to forecast and trade on.
    shortlist, forecaster
        The model's features with the screen behind them, and the model. A rule that trades alone
        has no features, and None for a model.
    search
        The candidates tried and the winner, all in-sample. A System that was loaded has only
        the winner's parameters.
    """

    train_start: pd.Timestamp
    train_end: pd.Timestamp
    start: pd.Timestamp
    shortlist: Shortlist
    forecaster: Forecaster | None
    search: SearchResult

    def write(self, folder: Path) -> None:
        if self.forecaster is not None:
            (folder / MODEL).mkdir()
            self.forecaster.save(folder / MODEL)
        chosen = {
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in _TIMES},
            "features": self.shortlist.features,
            "basis": self.shortlist.basis,
            "parameters": self.search.parameters,
        }
        write_json(chosen, folder / SYSTEM)

    @staticmethod
    def read(folder: Path, known: dict[str, list[Any]]) -> "Fit":
        """Read what `write` wrote. `known` has each parameter's searched values and default."""
        chosen = read_system(folder)
        with reading(folder / SYSTEM):
            parameters = {name: values[-1] for name, values in known.items()} | {
                name: _original(value, known.get(name, []))
                for name, value in chosen["parameters"].items()
            }
            first, last, start = (pd.Timestamp(chosen[key]) for key in _TIMES)
            shortlist = Shortlist(chosen["features"], chosen["basis"])
        forecaster = None if shortlist.basis == "no model" else Forecaster.load(folder / MODEL)
        return Fit(first, last, start, shortlist, forecaster, SearchResult.skipped(parameters))


def _original(saved: Any, values: list[Any]) -> Any:
    """JSON turns a tuple into a list, infinity into null and a function into its name."""
    if isinstance(saved, int | float):
        return saved
    return next((value for value in values if plain_data(value) == saved), saved)
