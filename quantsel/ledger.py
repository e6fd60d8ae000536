"""The ledger of looks: every time that a period was judged as unseen data.

A holdout is fresh only once. Each verdict is told how many looks at the same symbols and dates came
before it, and asks for that much more evidence. Saved runs share a file in the folder that holds
them, and runs that are not saved share a list that lasts as long as the process.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.output import json_text
from quantsel.panel import LONE_SYMBOL, Panel

LEDGER = ".quantsel-ledger.jsonl"  # hidden, so that `runs/*` matches only runs
SKETCH_POINTS, LEAST_POINTS = 128, 8
# The correlation of moves from which two markets are the same. Without names, it must tell two
# feeds of one market from two markets that are alike; with a name in common, only from a stranger.
SAME_UNNAMED, SAME_NAMED = 0.95, 0.5

UNSAVED: list[Look] = []


@dataclass(frozen=True)
class Look:
    """One period, judged once.

    A market is recognised by how it moved, since the same prices come in many files and under
    many names, and are adjusted and lengthened between runs.

    Attributes
    ----------
    key
        A hash of what was traded. Repeating a run exactly is no new look.
    symbols
        Their names; none for prices that have no name.
    start, end
        The period's first and last bars, in ISO form.
    seconds, levels
        A sketch of the market over the period: its log level at these epoch times.
    """

    key: str
    symbols: list[str]
    start: str
    end: str
    seconds: list[int]
    levels: list[float]

    @classmethod
    def at(cls, prices: Panel, weights: pd.Series, settings: Any, name: str | None = None) -> Look:
        """The look that trading `weights` under `settings` takes. `name` names a lone symbol."""
        times = weights.index.get_level_values(0)
        first, stop = prices.times.slice_locs(times[0], times[-1])
        rows = np.unique(np.linspace(first, stop - 1, SKETCH_POINTS).astype(int))
        seconds, levels = _market(prices)
        traded = pd.util.hash_pandas_object(weights.round(6)).to_numpy().tobytes()
        names = [name] if name else [str(s) for s in prices.symbols if s != LONE_SYMBOL]
        return cls(
            key=hashlib.sha256(traded + json_text(settings).encode()).hexdigest()[:16],
            symbols=names,
            start=times[0].isoformat(),
            end=times[-1].isoformat(),
            seconds=seconds[rows].tolist(),
            levels=levels[rows].round(6).tolist(),
        )

    def place(self, earlier: Iterable[Look], prices: Panel | None = None) -> int:
        """Which look at these symbols and dates this is, from 1. A repeat keeps its first place.

        `prices` are this look's own, and recognise a market more surely than its sketch does.
        """
        keys = self.sharing(earlier, prices)
        return 1 + (keys.index(self.key) if self.key in keys else len(keys))

    def sharing(self, looks: Iterable[Look], prices: Panel | None = None) -> list[str]:
        """The keys of the distinct looks at these symbols and any of these dates, oldest first."""
        market = (self.seconds, self.levels) if prices is None else _market(prices)
        same = (
            look.key
            for look in looks
            if look.start <= self.end and self.start <= look.end and self._is_on(look, *market)
        )
        return list(dict.fromkeys(same))

    def _is_on(self, other: Look, seconds: Any, levels: Any) -> bool:
        named = bool(self.symbols and other.symbols)
        if named and set(self.symbols).isdisjoint(other.symbols):
            return False
        ours = np.interp(other.seconds, seconds, levels, left=np.nan, right=np.nan)
        moves = np.diff([ours, other.levels])
        moves = moves[:, ~np.isnan(moves[0])]
        if moves.shape[1] < LEAST_POINTS or not moves.std(axis=1).all():
            return named
        return bool(np.corrcoef(moves)[0, 1] >= (SAME_NAMED if named else SAME_UNNAMED))


def read_ledger(run_folder: str | Path | None) -> list[Look]:
    """The looks in the ledger beside a run's folder, oldest first; for None, the unsaved runs'."""
    if run_folder is None:
        return list(UNSAVED)
    file, looks = _beside(run_folder), []
    for number, line in enumerate(file.read_bytes().splitlines() if file.exists() else (), 1):
        try:
            looks += [Look(**look) for look in json.loads(line)["looks"]] if line.strip() else []
        except (ValueError, KeyError, TypeError):
            raise DataError(f"{file} is damaged on line {number}; mend or delete it") from None
    return looks


def record(looks: Iterable[Look], run_folder: str | Path | None) -> None:
    """Add a run's looks to the same ledger."""
    if run_folder is None:
        UNSAVED.extend(looks)
        return
    entry = {
        "run": Path(run_folder).absolute().name,
        "time": pd.Timestamp.now("UTC").isoformat(timespec="seconds"),
        "looks": [asdict(look) for look in looks],
    }
    with _beside(run_folder).open("ab", buffering=0) as file:  # one write, so runs cannot mingle
        file.write(json.dumps(entry).encode() + b"\n")


def count_looks(keys: Iterable[str], ledger: list[Look]) -> dict[str, int] | None:
    """A run's `place` among the `looks` at its data, later ones included; None if it has none.

    For a universe these are the most of any symbol.
    """
    wanted = set(keys)
    if not (own := {look.key: look for look in ledger if look.key in wanted}):
        return None
    shared = {key: look.sharing(ledger) or [key] for key, look in own.items()}
    places = [keys.index(key) + 1 for key, keys in shared.items() if key in keys]
    return {"place": max(places, default=1), "looks": max(map(len, shared.values()))}


def _beside(run_folder: str | Path) -> Path:
    return Path(run_folder).absolute().parent / LEDGER


def _market(prices: Panel) -> tuple[np.ndarray, np.ndarray]:
    """When each bar ends, in epoch seconds, and the log level of the symbols' mean move."""
    moves = np.log(prices.table(prices["close"]).ffill()).diff().where(prices.member)
    seconds = prices.times.as_unit("s").asi8
    # Timed by their ends, daily and hourly bars of one market give the same levels.
    return seconds + int(np.median(np.diff(seconds))), moves.mean(axis=1).fillna(
        0
    ).cumsum().to_numpy()
