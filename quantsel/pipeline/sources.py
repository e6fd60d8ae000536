"""Read the prices that a config's data section stands for."""

from pathlib import Path
from typing import Any

import pandas as pd

from quantsel.config import Config
from quantsel.config.sections import Data
from quantsel.data import download_prices, load_prices, price_files, recent_prices, sample_prices
from quantsel.errors import ConfigError, DataError
from quantsel.folder_format import reading
from quantsel.output import json_text
from quantsel.panel import stacked

_SOURCE = "source"  # the key, among the attrs of saved prices, of the data section that gave them


def read_prices(data: Data | None, **changes: Any) -> pd.DataFrame:
    """All the prices, or an error."""
    if data is None:
        raise ConfigError("the config has no data section; add one such as 'data: {path: spy.csv}'")
    options = data.source_options() | changes
    if data.source == "symbols":
        wanted = options.keys() - {"members", "resample"}
        return _arranged(download_prices(**{key: options[key] for key in wanted}), data)
    return load_prices(sample_prices(data.sample) if data.sample else data.path, **options)


def read_for_run(config: Config, given: Any) -> tuple[pd.DataFrame, dict[str, str]]:
    """The prices to run on, and for a universe why any symbol could not be read."""
    if given is not None:
        return load_prices(given, fields="all"), {}
    if config.saved_prices and (file := Path(config.saved_prices)).is_file():
        with reading(file):
            saved = pd.read_parquet(file)
        if saved.attrs.pop(_SOURCE, None) == _source_text(config):
            return saved, {}
    if config.universe and config.data:
        return _read_what_loads(config.data)
    return read_prices(config.data), {}


def save_prices(prices: pd.DataFrame, config: Config, file: Path) -> None:
    """Keep a run's prices, marked with the settings that they stand for."""
    marked = prices.copy(deep=False)
    marked.attrs[_SOURCE] = _source_text(config)
    marked.to_parquet(file)


def read_newer(data: Data | None, given: Any) -> pd.DataFrame:
    """Load newer prices as a run loaded its own. With none given, read its source to the end."""
    if given is None:
        # The cache holds what runs used, so it is left alone.
        if data and data.source == "symbols":
            options = data.source_options()
            wanted = ("symbols", "start", "interval", "adjust")
            return _arranged(recent_prices(**{key: options[key] for key in wanted}), data)
        return read_prices(data, end=None)
    if data and data.path and isinstance(given, str | Path):  # spelt as the run's file was
        return read_prices(data.model_copy(update={"path": given}), end=None)
    same = {key: getattr(data, key) for key in ("adjust", "members", "resample") if data}
    return load_prices(given, **same, fields="all")


def _arranged(downloaded: pd.DataFrame, data: Data) -> pd.DataFrame:
    if data.members is None and not data.resample:
        return downloaded
    return load_prices(downloaded, adjust=data.adjust, members=data.members, resample=data.resample)


def _source_text(config: Config) -> str:
    return json_text(config.resolved()["data"])


def _read_what_loads(data: Data) -> tuple[pd.DataFrame, dict[str, str]]:
    """For a universe: the symbols that load, and why each of the others does not."""
    sources = _by_symbol(data)
    try:
        # Named one by one, an empty file fails; as part of a folder it would only be skipped.
        named = len(sources) > 1 and not data.symbols
        return read_prices(_only(data, sources) if named else data), {}
    except DataError as error:
        failures = {}
        for symbol, source in sources.items():
            try:
                read_prices(_only(data, {symbol: source}))
            except DataError as failure:
                failures[symbol] = str(failure)
        good = {symbol: source for symbol, source in sources.items() if symbol not in failures}
        if not failures or not good:
            raise error
    prices = read_prices(_only(data, good))
    if len(good) == 1:
        prices = stacked({next(iter(good)): prices})
    return prices, failures


def _by_symbol(data: Data) -> dict[str, Any]:
    wanted = [data.symbols] if isinstance(data.symbols, str) else data.symbols or []
    if not data.path:
        return dict.fromkeys(wanted)
    files: dict[str, Any]
    if isinstance(data.path, dict):
        files = data.path
    else:
        paths = data.path if isinstance(data.path, list) else [data.path]
        files = {name: file for path in paths for name, file in price_files(path).items()}
    return {name: file for name, file in files.items() if name in wanted or not wanted}


def _only(data: Data, sources: dict[str, Any]) -> Data:
    files = {"path": sources, "symbols": None}
    return data.model_copy(update=files if data.path else {"symbols": list(sources)})
