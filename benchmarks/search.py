"""Time a parameter search against backtesting.py's, and measure a very large one's memory.

    python benchmarks/search.py

Both trade a moving-average crossover, long or flat, at the next open with the same fees, and pick
the best final equity. quantsel runs it as a plugin, so its time includes the look-ahead audit.
"""

import argparse
import io
import resource
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr

import pandas as pd

import quantsel as qs
from quantsel.optimization import Search, SearchResult
from quantsel.trading import Terms

FEES, CASH = 0.0005, 1e12  # so much cash that backtesting.py's whole shares lose nothing


def crossover(
    forecasts: pd.DataFrame, prices: dict[str, pd.DataFrame], fast: int = 10, slow: int = 50
) -> pd.DataFrame:
    close = prices["close"]
    return close.rolling(fast).mean() > close.rolling(slow).mean()


def search_ours(prices: pd.DataFrame, fast: range, slow: range) -> SearchResult:
    search = Search(
        grid={"fast": fast, "slow": slow}, objective="return", prefer="peak", min_trades=1
    )
    unused = pd.Series(0.0, prices.index)
    return qs.optimize(prices, unused, crossover, search, terms=Terms(fees=FEES, cash=CASH))


def search_theirs(prices: pd.DataFrame, fast: range, slow: range) -> tuple[dict, float]:
    import backtesting

    global Crossover  # its worker processes find the class by name

    class Crossover(backtesting.Strategy):
        fast, slow = 10, 50

        def init(self) -> None:
            close = pd.Series(self.data.Close)
            self.long = (close.rolling(self.fast).mean() > close.rolling(self.slow).mean()).values

        def next(self) -> None:
            if not self.long[len(self.data) - 1]:
                self.position.close()
            elif not self.position:
                self.buy()

    bars = prices.rename(columns=str.title)
    peer = backtesting.Backtest(bars, Crossover, cash=CASH, commission=FEES)
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):  # its bars
        best = peer.optimize(fast=fast, slow=slow, maximize="Return [%]")
    winner = {name: int(getattr(best._strategy, name)) for name in ("fast", "slow")}
    return winner, best["Return [%]"] / 100


def measure_speed(prices: pd.DataFrame) -> None:
    fast, slow = range(2, 42, 2), range(50, 300, 5)
    search_ours(prices, fast[:1], slow[:1])  # loads the compiled code
    start = time.perf_counter()
    result = search_ours(prices, fast, slow)
    ours = time.perf_counter() - start
    winner, gain = search_theirs(prices, fast, slow)
    theirs = time.perf_counter() - start - ours
    own_gain = result.in_sample["total_return"]
    print(f"{len(result.candidates):,} candidates on {len(prices):,} bars")
    print(f"  quantsel       {ours:6.2f} s  {result.parameters} {own_gain:.2%}")
    print(f"  backtesting.py {theirs:6.2f} s  {winner} {gain:.2%}")
    print(f"  {theirs / ours:.0f} times faster", flush=True)


def measure_memory(prices: pd.DataFrame) -> None:
    start = time.perf_counter()
    result = search_ours(prices, range(2, 102), range(102, 602))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(
        f"{len(result.candidates):,} candidates on {len(prices):,} bars: "
        f"{time.perf_counter() - start:.0f} s, peak memory of the process {peak:.2f} GiB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["speed", "memory"])
    part = parser.parse_args().part
    if part:
        {"speed": measure_speed, "memory": measure_memory}[part](qs.sample_prices().iloc[-5000:])
    else:  # a process each, so that the peak memory is the large search's own
        for part in ("speed", "memory"):
            subprocess.run([sys.executable, __file__, part], check=True)
