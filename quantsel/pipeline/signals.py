"""Today's target weights, from a saved run and newer prices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.config import Config, load_config
from quantsel.config.root import PYTHON_OBJECT
from quantsel.data import load_prices
from quantsel.errors import DataError
from quantsel.features import build_features
from quantsel.output import CONFIG, plain_data, read_summary
from quantsel.panel import PRICE_COLUMNS, each_symbol, is_panel, row_name, times_of
from quantsel.pipeline.folder import MODEL, PRICES, WEIGHTS
from quantsel.pipeline.plan import read_prices
from quantsel.result import shortlist
from quantsel.trading import Forecaster, load_strategy, target_weights
from quantsel.trading.targets import STALE_AFTER

SAME_RETURNS = 0.2  # the most that two feeds' typical returns differ, as a share of their size
SUSPECT_JUMP = 0.25


@dataclass(frozen=True)
class Signal:
    """What a saved run's latest model and parameters say.

    Attributes
    ----------
    history
        The forecast and the target weight on each bar since the run's last test period began.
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
        if not is_panel(self.history.index):
            return self.history.tail(1)
        return self.history.loc[self.time - STALE_AFTER :].groupby(level=1).tail(1)


def signal(folder: str | Path, prices: Any = None) -> Signal:
    """Apply a saved run's latest model and parameters to newer prices. Nothing is refitted.

    Parameters
    ----------
    folder
        A run folder.
    prices
        Anything that `load_prices` takes. Recent bars are enough, since the run keeps its
        history. By default the run's own source is read again, to its end.
    """
    folder = Path(folder)
    summary = read_summary(folder)
    config = load_config(folder / CONFIG)
    if PYTHON_OBJECT in repr((config.features, config.strategy)):
        raise DataError(
            f"{folder} used a function or table from Python, which a run folder cannot hold; "
            "put the code in a file, name that in the config, and run again"
        )
    try:
        history = pd.read_parquet(folder / PRICES)
        traded = pd.read_csv(folder / WEIGHTS, usecols=["weight"])["weight"]
        traded.index = history.index[-len(traded) :]
    except (OSError, ValueError) as error:
        raise DataError(f"{folder} is damaged: {str(error).splitlines()[0]}") from error
    bars, notes = _extended(history, newer_prices(config, prices, folder))
    start = pd.Timestamp(summary["windows"][-1]["test_start"])
    if times_of(bars.index)[-1] < start:
        raise DataError(
            f"the prices end before {row_name(start)}, so inside the model's training period"
        )
    features = build_features(bars, **config.features.options())
    model = Forecaster.load(folder / MODEL)
    forecasts = model.predict(features.loc[start:])
    today = features.loc[times_of(bars.index)[-1] :, model.features]
    if missing := list(today.columns[today.isna().all()]):  # an outside file left stale, say
        notes.append(f"the last bar has no value for: {shortlist(missing)}")
    strategy = load_strategy(str(config.strategy.name))
    # JSON turns a tuple into a list, so a default that went unchanged is left to the strategy.
    saved = plain_data(strategy.defaults)
    chosen = {k: v for k, v in summary["parameters"].items() if k not in saved or v != saved[k]}
    weights = target_weights(strategy, forecasts, bars, chosen)
    if changed := int(((weights - traded.reindex(weights.index)).abs() > 1e-4).sum()):
        notes.append(
            f"{changed} past weights differ from the backtest's: the prices were revised, "
            "or a library has changed"
        )
    history = pd.DataFrame({"forecast": forecasts, "weight": weights})
    return Signal(history, summary["verdict"], tuple(notes))


def newer_prices(config: Config, prices: Any, folder: Path) -> pd.DataFrame:
    """Load `prices` as the run loaded its own, or else read its source again."""
    data = config.data
    if prices is None:
        if data is None:
            raise DataError(f"{folder} was run on prices from Python; give the newer prices")
        fresh = {"refresh": True} if data.source == "symbols" else {}
        return read_prices(data, end=None, **fresh)
    if data and data.path and isinstance(prices, str | Path):  # spelt as the run's file was
        return read_prices(data.model_copy(update={"path": prices}), end=None)
    return load_prices(prices, adjust=data.adjust if data else True)


def _extended(history: pd.DataFrame, newer: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The newer prices, reaching back to the run's first bar so that features warm up alike."""
    if is_panel(history.index) != is_panel(newer.index):
        had, have = ("several", "one") if is_panel(history.index) else ("one", "several")
        raise DataError(f"the run had {had} symbol(s), but the newer prices have {have}")
    for column in history.columns.difference(newer.columns):
        raise DataError(f"the run's prices had {column}, but the newer prices lack it")
    old = {symbol: bars for symbol, _, bars in each_symbol(history)}
    new = {symbol: bars[history.columns] for symbol, _, bars in each_symbol(newer)}
    if not old.keys() & new.keys():
        raise DataError("the newer prices have none of the run's symbols")
    end, notes = times_of(newer.index)[-1], []
    recent = times_of(history.index)[-1] - STALE_AFTER
    if strangers := [str(symbol) for symbol in new if symbol not in old]:
        notes.append(f"left out, as the run did not have them: {shortlist(strangers)}")
    if absent := [str(s) for s, bars in old.items() if s not in new and bars.index[-1] >= recent]:
        notes.append(f"no newer prices for: {shortlist(absent)}")
    joined = {
        symbol: _spliced(bars, new[symbol], symbol) if symbol in new else bars.loc[:end]
        for symbol, bars in old.items()
    }
    if None in joined:
        return joined[None], notes
    return pd.concat(joined, names=["symbol"]).swaplevel().sort_index(), notes


def _spliced(old: pd.DataFrame, new: pd.DataFrame, symbol: Any) -> pd.DataFrame:
    what = "the newer prices" + ("" if symbol is None else f" of {symbol}")
    new = new.loc[old.index[0] :]
    if new.empty:
        raise DataError(f"{what} end before the run's begin")
    earlier, shared = old[old.index < new.index[0]], old.index.intersection(new.index)
    if shared.empty:
        _check_seam(old, new, what)
        return pd.concat([earlier, new])
    then, now = (bars["close"].loc[shared].pct_change() for bars in (old, new))
    if (then - now).abs().median() > SAME_RETURNS * then.abs().mean():
        raise DataError(f"{what} move differently from the run's on the dates that they share")
    # A split or dividend since the run has rescaled the whole adjusted history.
    ratio = (new.loc[shared[0]] / old.loc[shared[0]]).replace([0, np.inf], np.nan).fillna(1.0)
    ratio[ratio.index.isin(PRICE_COLUMNS)] = ratio["close"]
    return pd.concat([earlier * ratio, new])


def _check_seam(old: pd.DataFrame, new: pd.DataFrame, what: str) -> None:
    """With no bar in common, make sure that the new bars simply carry on."""
    advice = f"give prices that include {row_name(old.index[-1])}, the run's last bar"
    gap = new.index[0] - old.index[-1]
    if not pd.Timedelta(0) < gap <= old.index[-1000:].diff().max():
        raise DataError(f"{what} start on {row_name(new.index[0])} and do not join up; {advice}")
    if abs(np.log(new["close"].iloc[0] / old["close"].iloc[-1])) > SUSPECT_JUMP:
        raise DataError(f"{what} start at another level, as after a split; {advice}")
