"""Time a twenty-year walk-forward with yearly reselection, and one without beside PyBroker's.

    python benchmarks/walk_forward.py [--peer PYTHON]

PYTHON is an interpreter that has lib-pybroker, xgboost, scikit-learn and pyarrow; by default this
one. PyBroker cannot search parameters around a model that it trains, so the comparison fixes them.
Both sides fit the same XGBoost model to the same features on three years, once a year, and are long
at the next open while the forecast is above a threshold. PyBroker is handed its features ready-made
and skips its bootstrap. Times are the best of several warm runs, without imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

HORIZON, THRESHOLD, FEES, REPEATS = 5, 0.05, 0.0005, 3


def best_time(job: Callable[[], Any], repeats: int = REPEATS) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def pybroker_side(file: str, windows: int, boosting: dict[str, Any]) -> None:
    import pybroker
    import xgboost

    table = pd.read_parquet(file)
    features = [name for name in table if name.startswith("x_")]
    pybroker.register_columns(*features, "label")
    pybroker.disable_logging()
    pybroker.disable_progress_bar()

    def train(symbol: str, past: pd.DataFrame, unseen: pd.DataFrame) -> Any:
        past = past.dropna(subset="label")
        target = (past["label"] - past["label"].mean()) / past["label"].std()
        return xgboost.XGBRegressor(**boosting).fit(past[features].to_numpy(), target), features

    def trade(context: Any) -> None:
        wanted = context.preds("model")[-1] > THRESHOLD
        if wanted and not context.long_pos():
            context.buy_shares = context.calc_target_shares(1)
            context.buy_fill_price = pybroker.PriceType.OPEN
        elif not wanted and context.long_pos():
            context.sell_all_shares()
            context.sell_fill_price = pybroker.PriceType.OPEN

    def walk() -> Any:
        config = pybroker.StrategyConfig(
            fee_mode=pybroker.FeeMode.ORDER_PERCENT,
            fee_amount=100 * FEES,
            enable_fractional_shares=True,
        )
        model = pybroker.model("model", train, predict_fn=lambda m, X: m.predict(X.to_numpy()))
        strategy = pybroker.Strategy(table, table["date"].iloc[0], table["date"].iloc[-1], config)
        strategy.add_execution(trade, ["NASDAQ"], models=model)
        return strategy.walkforward(windows, lookahead=HORIZON + 1, train_size=0.75)

    seconds, result = best_time(walk)
    print(json.dumps([seconds, len(result.portfolio), len(result.trades)]))


def main(peer: str) -> None:
    import quantsel as qs
    from quantsel.trading.learners import BOOSTING

    prices = qs.sample_prices("nasdaq")
    base = {"walk_forward": {"train": "3Y", "test": "1Y"}}
    fixed = base | {
        "label": {"kind": "direction", "horizon": HORIZON},
        "selection": False,
        "strategy": {"params": {"threshold": THRESHOLD, "smoothing": 1, "side": "long"}},
        "backtest": {"fees": FEES},
    }
    ours, result = best_time(lambda: qs.run(fixed, prices=prices))
    windows = len(result.windows)
    print(f"{len(prices):,} daily bars, {len(result.descriptions)} features, {windows} windows")
    for kind in ("direction", "volatility"):
        config = base | {"label": {"kind": kind, "horizon": HORIZON}}
        seconds, _ = best_time(lambda config=config: qs.run(config, prices=prices), 1)
        print(f"yearly selection, search and all-features run, {kind}: {seconds:.1f} s")
    traded = f"{len(result.returns):,} bars, {len(result.trades)} trades"
    print(f"no selection, fixed parameters, quantsel: {ours:.2f} s ({traded})")

    table = prices.join(qs.build_features(prices).add_prefix("x_"))
    table = table.assign(label=qs.make_labels(prices, "direction", HORIZON), symbol="NASDAQ")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.parquet"
        table.rename_axis("date").reset_index().to_parquet(file)
        job = json.dumps([str(file), windows, BOOSTING])
        done = subprocess.run([peer, __file__, "--job", job], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"PyBroker did not run: {done.stderr.strip().splitlines()[-1]}")
    theirs, bars, trades = json.loads(done.stdout.splitlines()[-1])
    print(
        f"no selection, fixed parameters, PyBroker: {theirs:.2f} s ({bars:,} bars, {trades} trades)"
    )
    print(f"quantsel is {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        pybroker_side(*json.loads(args.job))
    else:
        main(args.peer)
