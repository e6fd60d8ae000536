"""Rank stocks beside qlib's recipe, which is Alpha158 and one LightGBM, on the last 20% of a panel.

    python benchmarks/panels.py [PANEL ...] [--horizon 5] [--only quantsel]

PANEL is any file or folder of daily bars that load_prices reads, with a `member` column if it has
one. Without it, simulated stocks with a little reversal stand in. The recipe needs
`pip install KunQuant lightgbm` and a C++ compiler. quantsel's time is a whole default run; the
recipe's is its features and one fit. Each runs in a new process, on a copy in Parquet.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from kunquant_alpha158 import FIELDS, kunquant

# qlib's published settings for LightGBM on Alpha158.
LIGHTGBM = {"objective": "mse", "learning_rate": 0.2, "max_depth": 8, "num_leaves": 210}
LIGHTGBM |= {"colsample_bytree": 0.8879, "subsample": 0.8789, "lambda_l1": 205.7, "lambda_l2": 581}


def copy_panel(source: str | None, file: Path) -> None:
    from formulas import random_panel

    import quantsel as qs

    prices = qs.load_prices(source, bad_bars="drop") if source else random_panel(100)
    if not source:
        past = np.log(prices["close"].unstack()).diff(5).shift().fillna(0)
        prices[FIELDS[:4]] = prices[FIELDS[:4]].mul(np.exp(-0.01 * past.cumsum()).stack(), axis=0)
    prices.attrs = {}
    prices = prices[FIELDS].assign(member=prices.get("member", True))
    prices.rename_axis(["date", "symbol"]).reset_index().to_parquet(file)


def wide_fields(file: Path) -> dict[str, pd.DataFrame]:
    long = pd.read_parquet(file).set_index(["date", "symbol"])
    return {name: long[name].astype(float).unstack() for name in long}


def forward_returns(fields: dict[str, pd.DataFrame], horizon: int) -> pd.DataFrame:
    """From the next open, for members that traded on the day and can be traded on the next."""
    traded = fields["volume"] > 0
    fills = (traded & (fields["high"] > fields["low"])).shift(-1, fill_value=False)
    move = fields["open"].shift(-1 - horizon) / fields["open"].shift(-1) - 1
    return move.where((fields["member"] == 1) & traded & fills)


def qlib_recipe(file: Path, horizon: int) -> tuple[pd.DataFrame, int]:
    """Labels are standardised by date, and the last fifth of training stops the boosting early."""
    import lightgbm

    fields = wide_fields(file)
    y = forward_returns(fields, horizon)
    z = y.sub(y.mean(axis=1), axis=0).div(y.std(axis=1), axis=0).to_numpy()
    day, known, cut = np.arange(len(z))[:, None], np.isfinite(z), int(0.8 * len(z))
    fit = known & (day >= 60) & (day < int(0.8 * cut) - horizon - 1)
    stop = known & (day >= int(0.8 * cut)) & (day < cut - horizon - 1)
    test = known & (day >= cut)
    columns = kunquant(fields)()
    tables = [np.stack([c[rows] for c in columns.values()], axis=1) for rows in (fit, stop, test)]
    del columns
    model = lightgbm.train(
        LIGHTGBM | {"verbose": -1},
        lightgbm.Dataset(tables[0], z[fit]),
        1000,
        valid_sets=[lightgbm.Dataset(tables[1], z[stop])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    forecasts = np.full(z.shape, np.nan)
    forecasts[test] = model.predict(tables[2])
    return pd.DataFrame(forecasts, y.index, y.columns), tables[0].shape[1]


def quantsel(file: Path, horizon: int) -> tuple[pd.DataFrame, int]:
    """Features, screen, model, the comparison with all features, search, backtests and verdict."""
    import quantsel as qs

    result = qs.run(
        {
            "data": {"path": str(file)},
            "label": {"kind": "excess_return", "horizon": horizon},
            "strategy": {"name": "top_k", "params": {"k": 30}},
            "backtest": {"rebalance": horizon},
        }
    )
    return result.forecasts.unstack(), len(result.selected)


def measure(contender: Callable, file: Path, horizon: int) -> str:
    start = time.perf_counter()
    forecasts, used = contender(file, horizon)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    y = forward_returns(wide_fields(file), horizon)
    y = y[int(0.8 * len(y)) + 1 :].dropna(how="all")
    forecasts = forecasts.reindex_like(y).where(y.notna())
    daily = forecasts.rank(axis=1).corrwith(y.where(forecasts.notna()).rank(axis=1), axis=1)
    rank_ic, gib = daily.fillna(0).mean(), peak / 2**20
    return f"rank IC {rank_ic:.4f}, {used} features, {seconds:.0f} s, {gib:.1f} GiB"


def in_new_process(function: Callable, *arguments: object) -> object:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


if __name__ == "__main__":
    contenders = {one.__name__: one for one in (quantsel, qlib_recipe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", nargs="*", default=[None])
    parser.add_argument("--horizon", type=int, default=5)
    parser.add_argument("--only", choices=contenders)
    args = parser.parse_args()
    for source in args.panels:
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(copy_panel, source, file := Path(folder) / "panel.parquet")
            for name in [args.only] if args.only else contenders:
                line = in_new_process(measure, contenders[name], file, args.horizon)
                print(f"{Path(source or 'simulated').stem:10} {name:12} {line}", flush=True)
