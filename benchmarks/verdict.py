"""How often the full pipeline says "edge", on markets where the truth is known.

    python benchmarks/verdict.py [CASE ...] [--noise 100] [--planted 25] [--first-seed 0] [--jobs 1]

Every run screens the default features, fits XGBoost and searches 200 candidates. A noise market is
flat, or rises in proportion to its volatility, or rises steadily: there, volatility targeting
really does raise the Sharpe ratio, with no view on direction. A planted market's drift is set by
four outside series, which join the features along with twenty decoys.

A neutral book trades the outer fifths of 40 stocks with unequal betas in a rising market. A filter
chooses among a dip-buying rule's trades. Twenty tries are the worst case for one holdout: unrelated
random books that trade for free, judged in turn until one is called an edge.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from markets import garch_market, persistent_series, planted_market

import quantsel as qs
from quantsel.optimization import judge
from quantsel.trading import Terms, load_strategy, target_weights

NOISE_BARS, PLANTED_BARS = 3_000, 10_000
DRIFT, STRENGTH = 0.05, 0.15  # in standard deviations of a bar's return
STEADY_RISE = 0.2 / 261
STOCKS, PANEL_BARS, PANEL_STRENGTH = 40, 2_500, 0.04
GRIDS = {
    "direction": {
        "threshold": {"low": 0, "high": 0.198, "step": 0.002},
        "side": ["long", "long_short"],
    },
    "volatility": {"target": {"low": 0.05, "high": 0.248, "step": 0.002}, "smoothing": [1, 5]},
}


@qs.rule(grid={"days": [2, 4]})
def dip(bars: pd.DataFrame, days: int = 2) -> tuple[pd.Series, None]:
    return bars["close"] <= bars["close"].rolling(days).min(), None


def verdict(
    bars: pd.DataFrame, *outside: pd.DataFrame, label: str = "direction", filtered: bool = False
) -> str:
    times = pd.bdate_range("1985-01-01", periods=len(bars))
    config = {
        "features": {"outside": [{"path": table.set_axis(times)} for table in outside]},
        "compare_all_features": False,  # it has no say in the verdict
    }
    if filtered:
        config |= {"strategy": {"name": dip}, "backtest": {"max_hold": 3}}
    else:
        config |= {"label": {"kind": label, "horizon": 5}, "optimize": {"grid": GRIDS[label]}}
    return qs.run(config, prices=bars.set_axis(times)).verdict


def stocks(rng: np.random.Generator, bars: int, strength: float) -> pd.DataFrame:
    """A rising panel whose field `factor` foretells each stock's own move with this correlation."""
    symbols = [f"S{number}" for number in range(STOCKS)]
    factor = persistent_series(rng, bars, symbols)
    market = garch_market(rng, np.full(bars, 2 * DRIFT))["close"].pct_change().fillna(0)
    own = rng.standard_t(6, factor.shape) / np.sqrt(1.5) + strength * factor.shift(fill_value=0)
    moves = 0.015 * own + np.outer(market, rng.uniform(0.5, 1.5, STOCKS))
    fields = {"close": 100 * (1 + moves).cumprod(), "factor": factor}
    times = pd.bdate_range("2000-01-03", periods=bars)
    table = pd.DataFrame({name: one.set_axis(times).stack() for name, one in fields.items()})
    return table.rename_axis(["time", "symbol"]).sort_index()


def neutral_book(seed: int, strength: float = 0.0) -> str:
    config = {
        "features": {"preset": "small", "formulas": {"planted": "factor"}},
        "label": {"kind": "excess_return", "horizon": 5},
        "strategy": {"name": "quantile", "params": {"leverage": 2}},
        "backtest": {"max_leverage": 2, "fees": 0.0001},
        "compare_all_features": False,
    }
    prices = stocks(np.random.default_rng([14, seed]), PANEL_BARS, strength)
    return qs.run(config, prices=prices).verdict


def twenty_tries(seed: int) -> str:
    rng, free = np.random.default_rng([15, seed]), Terms(fees=0, borrow_fee=0)
    panel, found = qs.Panel.of(stocks(rng, PANEL_BARS // 5, 0.0)), set()
    for look in range(1, 21):
        factor = panel.long(
            persistent_series(rng, len(panel.times), list(panel.symbols)).to_numpy()
        )
        weights = target_weights(load_strategy("quantile"), factor, panel)
        found.add(judge(panel, weights, terms=free, looks=look).verdict)
    return next(best for best in ("edge", "inconclusive", "no edge") if best in found)


def noise(seed: int, drift: float = 0.0, filtered: bool = False) -> str:
    rng = np.random.default_rng([11, seed, bool(drift)])
    return verdict(garch_market(rng, np.full(NOISE_BARS, drift)), filtered=filtered)


def steady_rise(seed: int) -> str:
    bars = garch_market(np.random.default_rng([13, seed]), np.zeros(NOISE_BARS))
    trend = np.exp(STEADY_RISE * np.arange(NOISE_BARS))
    prices = bars.drop(columns="volume").mul(trend, axis=0).join(bars["volume"])
    return verdict(prices, label="volatility")


def planted(seed: int, filtered: bool = False) -> str:
    market = planted_market(np.random.default_rng([12, seed]), PLANTED_BARS, STRENGTH)
    return verdict(*market, filtered=filtered)


CASES = {
    "planted": planted,
    "planted-neutral": partial(neutral_book, strength=PANEL_STRENGTH),
    "planted-filter": partial(planted, filtered=True),
    "noise": noise,
    "drift": partial(noise, drift=DRIFT),
    "steady-rise": steady_rise,
    "neutral": neutral_book,
    "filter": partial(noise, drift=DRIFT, filtered=True),
    "twenty-tries": twenty_tries,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--noise", type=int, default=100, help="noise markets of each kind")
    parser.add_argument("--planted", type=int, default=25, help="planted markets of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    args = parser.parse_args()

    print(f"{'Markets':30} {'count':>6} {'edge':>6} {'inconclusive':>13} {'no edge':>8}")
    with Parallel(n_jobs=args.jobs) as parallel:
        for name in args.cases or CASES:
            market, count = CASES[name], args.planted if "planted" in name else args.noise
            if count:
                found = Counter(
                    parallel(delayed(market)(args.first_seed + i) for i in range(count))
                )
                edge, unsure, none = (found[k] / count for k in ("edge", "inconclusive", "no edge"))
                print(f"{name:30} {count:6} {edge:6.0%} {unsure:13.0%} {none:8.0%}", flush=True)


if __name__ == "__main__":
    main()
