"""Time a twenty-year walk-forward with yearly reselection, and one without beside PyBroker's.

    python benchmarks/walk_forward.py [--peer PYTHON]

PYTHON is an interpreter that has lib-pybroker, xgboost, scikit-learn and pyarrow; by default this
one. Both sides fit the same XGBoost model to the same features on three years, once a year, and are
long at the next open while the forecast is above a threshold. The threshold is first fixed, then
searched in each window. PyBroker is handed its features ready-made, skips its bootstrap, and scores
its search on the rows that its model was fitted to, which saves it the four inner fits that
quantsel makes. With the threshold fixed, most of either side's time is the same XGBoost fits.
Times are the best of several warm runs, without imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

HORIZON, THRESHOLD, FEES, REPEATS = 5, 0.05, 0.0005, 3
GRID = {"low": 0.0, "high": 0.19, "step": 0.01}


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

    threshold = pybroker.hyperparam("threshold", default=THRESHOLD, **GRID)

    def train(symbol: str, past: pd.DataFrame, unseen: pd.DataFrame | None = None) -> Any:
        past = past.dropna(subset="label")
        target = (past["label"] - past["label"].mean()) / past["label"].std()
        return xgboost.XGBRegressor(**boosting).fit(past[features].to_numpy(), target), features

    def train_between(symbol: str, start: Any, end: Any) -> Any:
        """PyBroker searches only around models that it loads, so this one is fitted on loading."""
        return train(symbol, table[table["date"].between(start, end)])

    def predict(model: Any, X: pd.DataFrame) -> Any:
        return model.predict(X.to_numpy())

    def walk(search: bool) -> Any:
        def trade(context: Any) -> None:
            level = context.hyperparam("threshold") if search else THRESHOLD
            wanted = context.preds("model")[-1] > level
            if wanted and not context.long_pos():
                context.buy_shares = context.calc_target_shares(1)
                context.buy_fill_price = pybroker.PriceType.OPEN
            elif not wanted and context.long_pos():
                context.sell_all_shares()
                context.sell_fill_price = pybroker.PriceType.OPEN

        config = pybroker.StrategyConfig(
            fee_mode=pybroker.FeeMode.ORDER_PERCENT,
            fee_amount=100 * FEES,
            enable_fractional_shares=True,
        )
        fit = train_between if search else train
        model = pybroker.model("model", fit, predict_fn=predict, pretrained=search)
        strategy = pybroker.Strategy(table, table["date"].iloc[0], table["date"].iloc[-1], config)
        searched = [threshold] if search else None
        strategy.add_execution(trade, ["NASDAQ"], models=model, hyperparams=searched)
        cuts = {"windows": windows, "lookahead": HORIZON + 1, "train_size": 0.75}
        if search:
            return strategy.optimize(lambda result: result.metrics.sharpe, seed=0, **cuts).result
        return strategy.walkforward(**cuts)

    runs = [best_time(lambda: walk(False)), best_time(lambda: walk(True), 2)]
    print(json.dumps([[seconds, len(r.portfolio), len(r.trades)] for seconds, r in runs]))


def main(peer: str) -> None:
    import quantsel as qs
    from quantsel.trading.model.learners import BOOSTING

    prices = qs.sample_prices("nasdaq")
    base = {"walk_forward": {"train": "3Y", "test": "1Y"}}
    fixed = base | {
        "label": {"kind": "direction", "horizon": HORIZON},
        "selection": False,
        "model": {"shrink": False},
        "strategy": {"params": {"threshold": THRESHOLD, "smoothing": 1, "side": "long"}},
        "backtest": {"fees": FEES},
    }
    searched = fixed | {
        "strategy": {"params": {"side": "long"}},
        "optimize": {"grid": {"threshold": GRID}},
    }
    ours = [best_time(partial(qs.run, config, prices=prices)) for config in (fixed, searched)]
    windows, features = len(ours[0][1].windows), len(ours[0][1].descriptions)
    print(f"{len(prices):,} daily bars, {features} features, {windows} windows")
    for kind in ("direction", "volatility"):
        config = base | {"label": {"kind": kind, "horizon": HORIZON}}
        seconds, _ = best_time(partial(qs.run, config, prices=prices), 1)
        print(f"yearly selection, search and all-features run, {kind}: {seconds:.1f} s")

    table = prices.join(qs.build_features(prices).add_prefix("x_"))
    table = table.assign(label=qs.make_labels(prices, "direction", HORIZON), symbol="NASDAQ")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.parquet"
        table.rename_axis("date").reset_index().to_parquet(file)
        job = json.dumps([str(file), windows, BOOSTING])
        done = subprocess.run([peer, __file__, "--job", job], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"PyBroker did not run: {done.stderr.strip().splitlines()[-1]}")
    theirs = json.loads(done.stdout.splitlines()[-1])
    for case, (own, result), (other, bars, trades) in zip(
        ("fixed", "searched"), ours, theirs, strict=True
    ):
        print(f"no selection, threshold {case}: {other / own:.1f} times as fast as PyBroker")
        print(f"  quantsel {own:6.2f} s, {len(result.returns):,} bars, {len(result.trades)} trades")
        print(f"  PyBroker {other:6.2f} s, {bars:,} bars, {trades} trades")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        pybroker_side(*json.loads(args.job))
    else:
        main(args.peer)
