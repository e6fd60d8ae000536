"""Small seeded markets with nothing to predict but, on request, their volatility."""

import numpy as np
import pandas as pd

OHLCV = ("open", "high", "low", "close", "volume")


def random_bars(
    n=500,
    *,
    seed=0,
    start="2015-01-01",
    freq="B",
    drift=0.0,
    volatility=0.01,
    clustering=0.0,
    columns=OHLCV,
):
    """A random walk with overnight gaps. `clustering` is the spread of its log volatility."""
    rng = np.random.default_rng(seed)
    mood = pd.Series(rng.normal(size=n + 100)).ewm(alpha=0.02).mean().to_numpy()[100:] * 10
    sigma = volatility * np.exp(clustering * mood)
    gap = 0.3 * sigma * rng.normal(size=n)
    body = np.sqrt(1 - 0.3**2) * sigma * rng.normal(size=n) + drift - sigma**2 / 2
    close = 100 * np.exp(np.cumsum(gap + body))
    open_ = close * np.exp(-body)
    wicks = np.exp(0.5 * sigma * np.abs(rng.normal(size=(2, n))))
    bars = {
        "open": open_,
        "high": np.maximum(open_, close) * wicks[0],
        "low": np.minimum(open_, close) / wicks[1],
        "close": close,
        "volume": np.round(rng.lognormal(13, 0.4, n)),
    }
    times = pd.DatetimeIndex(pd.date_range(start, periods=n, freq=freq), freq=None, name="time")
    return pd.DataFrame(bars, index=times)[list(columns)]


def ragged_panel(n=400, symbols=4, *, seed=0, ragged=True, **options):
    """Symbols S0, S1, ... Of each four, one is whole, one lists late, one delists, one has gaps."""
    rng = np.random.default_rng(seed)
    parts = {}
    for number in range(symbols):
        bars = random_bars(n, seed=[seed, number], **options)
        shapes = [bars, bars.iloc[n // 4 :], bars.iloc[: n * 2 // 3], bars[rng.random(n) > 0.1]]
        parts[f"S{number}"] = shapes[number % 4] if ragged else bars
    return pd.concat(parts, names=["symbol", "time"]).swaplevel().sort_index()


def replace_after(prices, time, *, seed=1):
    """The same rows, with other valid bars from `time` on."""
    rng = np.random.default_rng(seed)
    later = prices.index.get_level_values(0) >= time
    changed = prices.copy()
    factor = np.exp(rng.normal(0.05, 0.03, later.sum()))
    for column in prices.columns:
        changed.loc[later, column] *= factor[::-1] if column == "volume" else factor
    return changed
