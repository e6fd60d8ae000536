"""How often the full pipeline says "edge", on markets where the truth is known.

    python benchmarks/verdict.py [CASE ...] [--noise 100] [--planted 25] [--first-seed 0] [--jobs 1]

Every run screens features, fits the default model and searches. A noise market is flat, or rises in
proportion to its volatility, or rises steadily: there, volatility targeting really does raise the
Sharpe ratio, with no view on direction. A planted market's drift is set by four outside series,
which join the features along with twenty decoys.

A neutral book trades the outer fifths of 40 stocks with unequal betas in a rising market. A filter
chooses among the trades of a dip-buying rule with a stop. Twenty configs are run on one market in
turn, and the best verdict counts. Twenty books are the worst case of that: unrelated, neutral and
free to trade. "confirmed" is the share of markets in which the screen confirmed any feature.
"""

import argparse
from collections import Counter
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from markets import garch_market, persistent_series, planted_market

import quantsel as qs
from quantsel import ledger
from quantsel.optimization import judge
from quantsel.trading import Terms, load_strategy, target_weights

NOISE_BARS, PLANTED_BARS = 3_000, 10_000
DRIFT, STRENGTH = 0.05, 0.15  # in standard deviations of a bar's return
STEADY_RISE = 0.2 / 261
STOCKS, PANEL_BARS, PANEL_STRENGTH = 40, 2_500, 0.04
VERDICTS = ("edge", "inconclusive", "no edge")

Result = tuple[str, float]  # the verdict, and whether a feature was confirmed


@qs.rule
def dip(bars: pd.DataFrame, days: int = 2) -> tuple[pd.Series, pd.Series]:
    close = bars["close"]
    return close <= close.rolling(days).min(), close >= close.rolling(days).max()


THRESHOLDS = {"threshold": {"low": 0, "high": 0.198, "step": 0.002}, "side": ["long", "long_short"]}
TARGETS = {"target": {"low": 0.05, "high": 0.248, "step": 0.002}, "smoothing": [1, 5]}
DIRECTION = {"label": {"kind": "direction", "horizon": 5}, "optimize": {"grid": THRESHOLDS}}
VOLATILITY = {"label": {"kind": "volatility", "horizon": 5}, "optimize": {"grid": TARGETS}}
FILTER = {"strategy": {"name": dip}, "backtest": {"stop_loss": 0.03}}
NEUTRAL = {
    "features": {"preset": "small", "formulas": {"planted": "factor"}},
    "label": {"kind": "excess_return", "horizon": 5},
    "strategy": {"name": "quantile", "params": {"leverage": 2}},
    "backtest": {"max_leverage": 2, "fees": 0.0001},
}


def run(config: dict[str, Any], prices: pd.DataFrame, first_look: bool = True) -> Result:
    if first_look:
        ledger.UNSAVED.clear()
    # The run on all features has no say in the verdict.
    result = qs.run(config | {"compare_all_features": False}, prices=prices)
    return result.verdict, result.windows[0].basis == "confirmed"


def dated(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.bdate_range("1985-01-01", periods=len(table)))


def stocks(seed: int, bars: int, drift: float, strength: float = 0.0) -> pd.DataFrame:
    """A panel whose field `factor` foretells each stock's own move with this correlation."""
    rng = np.random.default_rng([14, seed])
    factor = persistent_series(rng, bars, [f"S{number}" for number in range(STOCKS)])
    market = garch_market(rng, np.full(bars, drift))["close"].pct_change().fillna(0)
    own = rng.standard_t(6, factor.shape) / np.sqrt(1.5) + strength * factor.shift(fill_value=0)
    moves = 0.015 * own + np.outer(market, rng.uniform(0.5, 1.5, STOCKS))
    fields = {"close": 100 * (1 + moves).cumprod(), "factor": factor}
    table = pd.DataFrame({name: dated(one).stack() for name, one in fields.items()})
    return table.rename_axis(["time", "symbol"]).sort_index()


def noise_market(seed: int, drift: float = 0.0) -> pd.DataFrame:
    rng = np.random.default_rng([11, seed, bool(drift)])
    return dated(garch_market(rng, np.full(NOISE_BARS, drift)))


def steady_rise(seed: int) -> Result:
    bars = garch_market(np.random.default_rng([13, seed]), np.zeros(NOISE_BARS))
    trend = np.exp(STEADY_RISE * np.arange(NOISE_BARS))
    prices = bars.drop(columns="volume").mul(trend, axis=0).join(bars["volume"])
    return run(VOLATILITY, dated(prices))


def planted(config: dict[str, Any], strength: float, seed: int) -> Result:
    bars, outside = planted_market(np.random.default_rng([12, seed]), PLANTED_BARS, strength)
    return run(config | {"features": {"outside": [{"path": dated(outside)}]}}, dated(bars))


def twenty_configs(seed: int) -> Result:
    prices, verdicts = noise_market(seed, DRIFT), set()
    tries = product(["direction", "return"], [1, 2, 5, 10, 20], ["small", "default"])
    for place, (kind, horizon, preset) in enumerate(tries):
        config = {"label": {"kind": kind, "horizon": horizon}, "features": {"preset": preset}}
        verdicts.add(run(config, prices, first_look=place == 0)[0])
    return min(verdicts, key=VERDICTS.index), np.nan


def twenty_books(seed: int) -> Result:
    rng, free = np.random.default_rng([15, seed]), Terms(fees=0, borrow_fee=0)
    panel, verdicts = qs.Panel.of(stocks(seed, PANEL_BARS // 5, 2 * DRIFT)), set()
    for look in range(1, 21):
        factor = persistent_series(rng, len(panel.times), list(panel.symbols)).to_numpy()
        weights = target_weights(load_strategy("quantile"), panel.long(factor), panel)
        verdicts.add(judge(panel, weights, terms=free, looks=look).verdict)
    return min(verdicts, key=VERDICTS.index), np.nan


CASES = {
    "planted": partial(planted, DIRECTION, STRENGTH),
    "planted-filter": partial(planted, FILTER, 2 * STRENGTH),
    "planted-filter-weak": partial(planted, FILTER, STRENGTH),
    "planted-neutral": lambda s: run(NEUTRAL, stocks(s, PANEL_BARS, 2 * DRIFT, PANEL_STRENGTH)),
    "noise": lambda s: run(DIRECTION, noise_market(s)),
    "drift": lambda s: run(DIRECTION, noise_market(s, DRIFT)),
    "steady-rise": steady_rise,
    "neutral": lambda s: run(NEUTRAL, stocks(s, PANEL_BARS // 2, 2 * DRIFT)),
    "filter": lambda s: run(FILTER, noise_market(s)),
    "filter-drift": lambda s: run(FILTER, noise_market(s, DRIFT)),
    "filter-panel": lambda s: run(FILTER, stocks(s, PANEL_BARS // 3, 0.0)[["close"]]),
    "twenty-configs": twenty_configs,
    "twenty-books": twenty_books,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--noise", type=int, default=100, help="noise markets of each kind")
    parser.add_argument("--planted", type=int, default=25, help="planted markets of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    args = parser.parse_args()

    print(f"{'Markets':20}", *(f"{name:>12}" for name in ("count", *VERDICTS, "confirmed")))
    with Parallel(n_jobs=args.jobs) as parallel:
        for name in args.cases or CASES:
            if count := args.planted if "planted" in name else args.noise:
                found = parallel(delayed(CASES[name])(args.first_seed + i) for i in range(count))
                verdicts = Counter(verdict for verdict, _ in found)
                shares = [verdicts[one] / count for one in VERDICTS]
                shares.append(np.mean([confirmed for _, confirmed in found]))
                cells = ("" if np.isnan(share) else f"{share:.0%}" for share in shares)
                print(f"{name:20} {count:12}", *(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
