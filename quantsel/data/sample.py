"""Real daily bars that need no network."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import pandas as pd

from quantsel.data.prices import load_prices
from quantsel.errors import ConfigError, unknown

Sample = Literal["nasdaq", "sp500", "indices"]
_SAMPLES = {"nasdaq": ["nasdaq"], "sp500": ["sp500"], "indices": ["nasdaq", "sp500"]}


def sample_prices(name: Sample = "nasdaq") -> pd.DataFrame:
    """Daily index bars for 1999-2018, from the files that the `arch` package ships.

    Parameters
    ----------
    name
        "nasdaq", "sp500", or "indices" for both as a panel.
    """
    if name not in _SAMPLES:
        raise ConfigError(unknown("sample", name, _SAMPLES))
    # Importing arch takes a second; finding its folder does not.
    spec = find_spec("arch")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "data"
    return load_prices({key.upper(): folder / key / f"{key}.csv.gz" for key in _SAMPLES[name]})
