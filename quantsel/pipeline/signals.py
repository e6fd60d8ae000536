"""Today's target weights, from a saved run and newer prices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.config import load_config
from quantsel.config.sections import Data
from quantsel.data import load_prices
from quantsel.errors import DataError
from quantsel.folder_format import PRICES, SYMBOLS, WEIGHTS, read_summary, reading
from quantsel.output import CONFIG
from quantsel.panel import Panel, row_name, times_of
from quantsel.pipeline.sources import read_prices
from quantsel.pipeline.splicing import extended
from quantsel.progress import step
from quantsel.system import System
from quantsel.trading.targets import STALE_AFTER
from quantsel.wording import listing


@dataclass(frozen=True)
class Signal:
    """What a saved run's latest model and parameters say.

    Attributes
    ----------
    history
        The forecast and the target weight on each bar since the run's last test period began.
        A universe's also has each symbol's verdict.
    verdict
        The run's verdict, which says how far to trust the weights.
    notes
        Where the newer prices or the weights part from the run's.
    """

    history: pd.DataFrame
    verdict: str
    notes: tuple[str, ...]

    @property
    def time(self) -> pd.Timestamp:
        """The last bar. Its weights are to be filled at the next open."""
        return times_of(self.history.index)[-1]

    @property
    def current(self) -> pd.DataFrame:
        """The latest row of each symbol that still trades."""
        recent = self.history.loc[self.time - STALE_AFTER :]
        return recent.groupby(level=1).tail(1) if recent.index.nlevels > 1 else recent.tail(1)


def signal(folder: str | Path, prices: Any = None) -> Signal:
    """Apply a saved run's latest model and parameters to newer prices. Nothing is refitted.

    In a universe each symbol has its own model, and its weight is a share of its own account.

    Parameters
    ----------
    folder
        A run folder.
    prices
        Anything that `load_prices` takes. Recent bars are enough, since the run keeps its
        history. By default the run's own source is read again, to its end.

    Returns
    -------
    Signal

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices("nasdaq")
    >>> config = {"features": {"preset": "small"}, "label": {"kind": "volatility"}}
    >>> _ = qs.run(config, "to-2017", prices=prices.loc["2012":"2017"])
    >>> qs.signal("to-2017", prices.loc["2017-12":]).time
    Timestamp('2018-12-31 00:00:00')
    """
    folder = Path(folder)
    summary = read_summary(folder, "run", "universe")
    data = load_config(folder / CONFIG).data
    if summary["kind"] == "run":
        return _account_signal(folder, _newer_prices(data, prices, folder))
    accounts = summary["symbols"]
    if own_source := prices is None and data is not None:
        # A file that the run could not read would fail again.
        data = data.model_copy(update={"symbols": list(accounts)})
    newer = _newer_prices(data, prices, folder)
    if newer.index.nlevels > 1:
        bars = {str(s): one.dropna(axis=1, how="all") for s, one in Panel.of(newer).each_symbol()}
    elif own_source:
        bars = {next(iter(accounts)): newer}
    else:
        raise DataError(f"the newer prices have one symbol; use its own run in {folder / SYMBOLS}")
    histories, notes = {}, []
    with step("Symbols", total=len(accounts)) as advance:
        for symbol, row in accounts.items():
            try:
                if symbol not in bars:
                    raise DataError("the newer prices lack it")
                found = _account_signal(folder / SYMBOLS / row["folder"], bars[symbol])
                histories[symbol] = found.history.assign(verdict=row["verdict"])
                notes += [f"{symbol}: {note}" for note in found.notes]
            except DataError as error:
                notes.append(f"{symbol} has no signal: {error}")
            advance()
    if not histories:
        raise DataError(notes[0])
    history = pd.concat(histories, names=["symbol"]).swaplevel().sort_index()
    return Signal(history, summary["verdict"], tuple(notes))


def _account_signal(folder: Path, newer: pd.DataFrame) -> Signal:
    summary, system = read_summary(folder, "run"), System.load(folder)
    with reading(folder / PRICES) as file:
        history = pd.read_parquet(file)
    with reading(folder / WEIGHTS) as file:
        rows = history.loc[pd.Timestamp(summary["holdout"]["start"]) :].index
        traded = pd.read_csv(file, usecols=["weight"])["weight"]
        if len(traded) != len(rows) or not file.read_bytes().endswith(b"\n"):
            raise ValueError(f"it should have {len(rows)} whole rows")
    bars, notes = extended(history, newer)
    panel, start = Panel.of(bars), system.fitted.start
    if panel.times[-1] < start:
        raise DataError(
            f"the prices end before {row_name(start)}, so inside the model's training period"
        )
    X = system.inputs(panel)
    today = X.loc[panel.times[-1] :]
    if missing := list(today.columns[today.isna().all()]):  # an outside file left stale, say
        notes.append(f"the last bar has no value for: {listing(missing)}")
    forecasts = system.forecast(panel, X)
    weights = system.weights(panel, forecasts)
    gaps = (weights - traded.set_axis(rows).reindex(weights.index)).abs()
    if changed := int((gaps > 1e-4).sum()):
        notes.append(
            f"{changed} past weights differ from the backtest's: the prices were revised, "
            "or a library has changed"
        )
    history = pd.DataFrame({"forecast": forecasts, "weight": weights})
    return Signal(history, summary["verdict"], tuple(notes))


def _newer_prices(data: Data | None, prices: Any, folder: Path) -> pd.DataFrame:
    """Load `prices` as the run loaded its own, or else read its source again."""
    if prices is None:
        if data is None:
            raise DataError(f"{folder} was run on prices from Python; give the newer prices")
        fresh = {"refresh": True} if data.source == "symbols" else {}
        return read_prices(data, end=None, **fresh)
    if data and data.path and isinstance(prices, str | Path):  # spelt as the run's file was
        return read_prices(data.model_copy(update={"path": prices}), end=None)
    return load_prices(prices, adjust=data.adjust if data else True, fields="all")
