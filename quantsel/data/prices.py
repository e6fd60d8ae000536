"""Load prices from files and frames."""

from pathlib import Path

import pandas as pd


def load_prices(source: str | Path | pd.DataFrame, *, adjust: bool = True) -> pd.DataFrame:
    """Read a plain CSV file, or a folder of them, with the dates in the first column."""
    if isinstance(source, pd.DataFrame):
        return source
    if Path(source).is_dir():
        files = sorted(Path(source).glob("*.csv"))
        frames = {file.stem: load_prices(file, adjust=adjust) for file in files}
        return pd.concat(frames, names=["symbol"]).swaplevel().sort_index()
    table = pd.read_csv(source, index_col=0, parse_dates=True).rename(columns=str.lower)
    if adjust and "adj close" in table:
        fields = ["open", "high", "low", "close"]
        table[fields] = table[fields].mul(table["adj close"] / table["close"], axis=0)
    prices = table.filter(["open", "high", "low", "close", "volume"]).dropna(subset="close")
    prices.index = pd.DatetimeIndex(prices.index, name="time").as_unit("ns")
    prices.attrs["notes"] = ()
    return prices.astype(float).sort_index()
