"""Real daily bars that need no network."""

from pathlib import Path
from typing import Literal

import pandas as pd

from quantsel.data.prices import load_prices
from quantsel.errors import ConfigError, unknown

SampleName = Literal["nasdaq", "sp500", "indices"]
_SAMPLES = {"nasdaq": ["nasdaq"], "sp500": ["sp500"], "indices": ["nasdaq", "sp500"]}


def sample_prices(name: SampleName = "nasdaq") -> pd.DataFrame:
    """Daily index bars for 1999-2018, which come from the `arch` package.

    Parameters
    ----------
    name
        "nasdaq", "sp500", or "indices" for both as a panel.

    Returns
    -------
    pandas.DataFrame
        Bars as `load_prices` gives them.

    Examples
    --------
    >>> sample_prices().shape
    (5031, 5)
    """
    if name not in _SAMPLES:
        raise ConfigError(unknown("sample", name, _SAMPLES))
    folder = Path(__file__).with_name("samples")
    return load_prices({key.upper(): folder / f"{key}.csv.gz" for key in _SAMPLES[name]})
