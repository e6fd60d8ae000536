"""Today's target weights for every symbol of a saved universe."""

from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.config import load_config
from quantsel.errors import DataError
from quantsel.output import CONFIG, read_summary
from quantsel.panel import each_symbol, is_panel
from quantsel.pipeline.signals import Signal, newer_prices, signal
from quantsel.progress import step
from quantsel.universe.result import SYMBOLS


def universe_signal(folder: str | Path, prices: Any = None) -> Signal:
    """Apply each symbol's own model, as `signal` does for a single run.

    Each weight is a share of that symbol's own account, and stands beside its verdict. A symbol
    that gives no signal is named in the notes.
    """
    folder = Path(folder)
    summary = read_summary(folder, "universe")
    rows = summary["symbols"]
    newer = _by_symbol(folder, prices, list(rows))
    histories, notes = {}, []
    with step("Symbols", total=len(rows)) as advance:
        for symbol, row in rows.items():
            try:
                if symbol not in newer:
                    raise DataError("the newer prices lack it")
                found = signal(folder / SYMBOLS / row["folder"], newer[symbol])
            except DataError as error:
                notes.append(f"{symbol} has no signal: {error}")
            else:
                histories[symbol] = found.history.assign(verdict=row["verdict"])
                notes += [f"{symbol}: {note}" for note in found.notes]
            advance()
    if not histories:
        raise DataError(notes[0])
    history = pd.concat(histories, names=["symbol"]).swaplevel().sort_index()
    return Signal(history, summary["verdict"], tuple(notes))


def _by_symbol(folder: Path, prices: Any, symbols: list[str]) -> dict[str, pd.DataFrame]:
    config = load_config(folder / CONFIG)
    own_source = prices is None and config.data is not None
    if own_source and config.data:  # a file that the run could not read would fail again
        data = config.data.model_copy(update={"symbols": symbols})
        config = config.model_copy(update={"data": data})
    newer = newer_prices(config, prices, folder)
    if is_panel(newer.index):
        return {str(name): bars.dropna(axis=1, how="all") for name, _, bars in each_symbol(newer)}
    if own_source:
        return {symbols[0]: newer}
    raise DataError(f"the newer prices have one symbol; use its own run in {folder / SYMBOLS}")
