"""Stay fully invested in a panel, with more in the symbols that are forecast to be calm."""

import pandas as pd

import quantsel as qs


@qs.strategy(needs="volatility", grid={"power": [0.5, 1.0, 1.5, 2.0]})
def risk_parity(
    forecasts: pd.DataFrame, prices: dict[str, pd.DataFrame], *, power: float = 1.0
) -> pd.DataFrame:
    """A power of 1 gives each symbol the same risk; 2 weights by inverse variance."""
    calm = forecasts**-power
    return calm.div(calm.sum(axis=1), axis=0)
