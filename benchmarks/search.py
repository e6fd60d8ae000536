"""Time a parameter search against backtesting.py's, and measure a very large one's memory.

    python benchmarks/search.py [speed | stops | memory]

Both trade a moving-average crossover, long or flat, at the next open with the same fees, and pick
the best final equity. quantsel runs it as a plugin, so its time includes the look-ahead audit.
"stops" enters on the cross alone, and searches a stop loss too, with a fixed profit target.
"""

import argparse
import io
import resource
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr
from functools import partial

import numpy as np
import pandas as pd

import quantsel as qs
from quantsel.optimization import Search, SearchResult
from quantsel.trading import Terms

FEES, CASH = 0.0005, 1e12  # so much cash that backtesting.py's whole shares lose nothing
TAKE_PROFIT = 0.1


def crossover(
    forecasts: pd.DataFrame, prices: dict[str, pd.DataFrame], fast: int = 10, slow: int = 50
) -> pd.DataFrame:
    close = prices["close"]
    return close.rolling(fast).mean() > close.rolling(slow).mean()


@qs.rule
def cross(bars: pd.DataFrame, fast: int = 10, slow: int = 50) -> tuple[np.ndarray, np.ndarray]:
    close = bars["close"]
    above = close.rolling(fast).mean().to_numpy() > close.rolling(slow).mean().to_numpy()
    return above & ~np.r_[True, above[:-1]], ~above


def search_ours(prices: pd.DataFrame, fast: range, slow: range, stops: list[float]) -> SearchResult:
    grid = {"fast": fast, "slow": slow} | ({"backtest.stop_loss": stops} if stops else {})
    search = Search(grid=grid, objective="return", prefer="peak", min_trades=1)
    terms = Terms(fees=FEES, cash=CASH)
    if stops:
        return qs.optimize(
            prices, None, cross, search, terms=terms.replace(take_profit=TAKE_PROFIT)
        )
    return qs.optimize(prices, pd.Series(0.0, prices.index), crossover, search, terms=terms)


def search_theirs(
    prices: pd.DataFrame, fast: range, slow: range, stops: list[float]
) -> tuple[dict, float]:
    import backtesting

    global Crossover  # its worker processes find the class by name
    fills = prices["open"].shift(-1).ffill().to_numpy()  # so that stops are measured from the fill

    class Crossover(backtesting.Strategy):
        fast, slow, stop = 10, 50, None

        def init(self) -> None:
            bars = pd.DataFrame({"close": self.data.Close})
            self.entries, self.exits = cross(bars, fast=self.fast, slow=self.slow)

        def next(self) -> None:
            bar = len(self.data) - 1
            if self.exits[bar]:
                self.position.close()
            elif self.entries[bar] and not self.stop:
                self.buy()
            elif self.entries[bar]:
                loss, profit = fills[bar] * (1 - self.stop), fills[bar] * (1 + TAKE_PROFIT)
                self.buy(sl=min(loss, self.data.Close[-1] * 0.9999), tp=profit)

    grid = {"fast": fast, "slow": slow} | ({"stop": stops} if stops else {})
    bars = prices.rename(columns=str.title)
    peer = backtesting.Backtest(bars, Crossover, cash=CASH, commission=FEES)
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):  # its bars
        best = peer.optimize(**grid, maximize="Return [%]")
    return {name: float(getattr(best._strategy, name)) for name in grid}, best["Return [%]"] / 100


def measure_speed(prices: pd.DataFrame, slow: range, stops: list[float]) -> None:
    fast = range(2, 42, 2)
    search_ours(prices, fast[:1], slow[:1], stops)  # loads the compiled code
    start = time.perf_counter()
    result = search_ours(prices, fast, slow, stops)
    ours = time.perf_counter() - start
    winner, gain = search_theirs(prices, fast, slow, stops)
    theirs = time.perf_counter() - start - ours
    own_winner = {name: result.parameters[name] for name in result.searched}
    print(f"{len(result.candidates):,} candidates on {len(prices):,} bars, stops {stops}")
    print(f"  quantsel       {ours:6.2f} s  {own_winner} {result.in_sample['total_return']:.2%}")
    print(f"  backtesting.py {theirs:6.2f} s  {winner} {gain:.2%}")
    print(f"  {theirs / ours:.0f} times faster", flush=True)


def measure_memory(prices: pd.DataFrame) -> None:
    start = time.perf_counter()
    result = search_ours(prices, range(2, 102), range(102, 602), [])
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(
        f"{len(result.candidates):,} candidates on {len(prices):,} bars: "
        f"{time.perf_counter() - start:.0f} s, peak memory of the process {peak:.2f} GiB"
    )


PARTS = {
    "speed": partial(measure_speed, slow=range(50, 300, 5), stops=[]),
    "stops": partial(measure_speed, slow=range(50, 300, 25), stops=[0.02, 0.03, 0.05, 0.08, 0.12]),
    "memory": measure_memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=PARTS)
    if part := parser.parse_args().part:
        PARTS[part](qs.sample_prices().iloc[-5000:])
    else:  # a process each, so that the peak memory is the large search's own
        for part in PARTS:
            subprocess.run([sys.executable, __file__, part], check=True)
