"""The ledger of looks: every time that a period was judged as unseen data.

A holdout is fresh only once. Each verdict is told how many looks at the same symbols and dates came
before it, and asks for that much more evidence. Saved runs share a file in the folder that holds
them. Runs that are not saved share a list that lasts as long as the process, and a saved run takes
into its file those of them that were on its data.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.output import json_text
from quantsel.panel import LONE_SYMBOL, Panel

LEDGER = ".quantsel-ledger.jsonl"  # hidden, so that `runs/*` matches only runs
SKETCH_POINTS, LEAST_POINTS = 256, 8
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
        A hash of what was traded, and on what. Repeating a run exactly is no new look.
    symbols
        Their names; none for prices that have no name.
    start, end
        The period's first and last bars, in ISO form.
    seconds, levels
        A sketch of the market over the period: its log level at these epoch times. They are
        multiples of a power of two, so that two sketches share the times of the coarser one.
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
        seconds, levels = _market(prices)
        own = seconds[prices.times.slice_indexer(times[0], times[-1])]
        step = 2 ** int(np.log2(max(np.ptp(own) / min(len(own), SKETCH_POINTS), 1)) + 1)
        points = np.arange(own[0] + -own[0] % step, own[-1] + 1, step)
        sketch = np.interp(points, seconds, levels)
        traded = pd.util.hash_pandas_object(weights.round(6)).to_numpy().tobytes()
        described = json_text([settings, np.sign(np.diff(sketch).round(6)).astype(int)])
        return cls(
            key=hashlib.sha256(traded + described.encode()).hexdigest()[:16],
            symbols=[name] if name else [str(s) for s in prices.symbols if s != LONE_SYMBOL],
            start=times[0].isoformat(),
            end=times[-1].isoformat(),
            seconds=points.tolist(),
            levels=sketch.round(6).tolist(),
        )

    def place(self, ledger: Iterable[Look], prices: Panel | None = None) -> int:
        """Which look at these symbols and dates this is, from 1. A repeat keeps its first place."""
        return [*self.sharing(ledger, prices), self.key].index(self.key) + 1

    def sharing(self, ledger: Iterable[Look], prices: Panel | None = None) -> dict[str, Look]:
        """The looks at these symbols and any of these dates, by key and oldest first.

        `prices` are this look's own, and recognise a market more surely than its sketch does.
        """
        near = [look for look in ledger if look.start <= self.end and self.start <= look.end]
        market = _market(prices) if near and prices is not None else None
        return {
            look.key: look for look in near if look.key == self.key or self._is_on(look, market)
        }

    def _is_on(self, other: Look, market: tuple[np.ndarray, np.ndarray] | None) -> bool:
        named = bool(self.symbols and other.symbols)
        if named and set(self.symbols).isdisjoint(other.symbols):
            return False
        if market is None:
            ours = pd.Series(self.levels, self.seconds, float).reindex(other.seconds).to_numpy()
        else:
            ours = np.interp(other.seconds, *market, left=np.nan, right=np.nan)
        moves = np.diff(np.array([ours, other.levels])[:, ~np.isnan(ours)])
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


def record(looks: Iterable[Look], run_folder: str | Path | None) -> list[Look]:
    """Add the new ones among these looks to the same ledger, and return it as it then stands."""
    known = {look.key for look in read_ledger(run_folder)}
    new = list({look.key: look for look in looks if look.key not in known}.values())
    if run_folder is None:
        UNSAVED.extend(new)
    elif new:
        entry = {
            "run": Path(run_folder).absolute().name,
            "time": pd.Timestamp.now("UTC").isoformat(timespec="seconds"),
            "looks": [vars(look) for look in new],
        }
        # One unbuffered write, so that the lines of runs that end together cannot mingle.
        with _beside(run_folder).open("ab", buffering=0) as file:
            file.write(json.dumps(entry).encode() + b"\n")
    return read_ledger(run_folder)


def count_looks(keys: Iterable[str], ledger: list[Look]) -> dict[str, int] | None:
    """A run's `place` among the `looks` at its data, later ones included; None if it has none.

    For a universe these are the most of any symbol.
    """
    wanted = set(keys)
    shared = {look.key: list(look.sharing(ledger)) for look in ledger if look.key in wanted}
    if not shared:
        return None
    place = max(others.index(key) + 1 for key, others in shared.items())
    return {"place": place, "looks": max(map(len, shared.values()))}


def _beside(run_folder: str | Path) -> Path:
    return Path(run_folder).absolute().parent / LEDGER


def _market(prices: Panel) -> tuple[np.ndarray, np.ndarray]:
    """When each bar ends, in epoch seconds, and the log level of the symbols' mean move."""
    moves = np.log(prices.table(prices["close"]).ffill()).diff().where(prices.member)
    seconds = prices.times.as_unit("s").asi8
    levels = moves.mean(axis=1).fillna(0).cumsum().to_numpy()
    # Timed by their ends, daily and hourly bars of one market give the same levels.
    return seconds + int(np.median(np.diff(seconds))), levels
