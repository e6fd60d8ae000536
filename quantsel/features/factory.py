"""Turn prices into a table of features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError, LookAheadError, ResourceError, unknown
from quantsel.features.indicator import Bars
from quantsel.features.outside import Outside, join_outside, load_outside
from quantsel.features.registry import OTHER_DESCRIPTIONS, Choice, Preset, Windows, choose
from quantsel.features.suspects import flag_suspects
from quantsel.features.user import UserFeature, as_table, is_recipe, user_features
from quantsel.lookahead import refuse_leaks
from quantsel.panel import (
    PRICE_COLUMNS,
    check_prices,
    is_panel,
    require_positive,
    shift_rows,
    symbol_rows,
    times_of,
)
from quantsel.progress import step


def build_features(
    prices: pd.DataFrame,
    *,
    preset: Preset | Sequence[Preset] | None = None,
    names: Sequence[str] = (),
    windows: Windows = None,
    plugins: Sequence[Any] = (),
    ranks: bool | Sequence[str] = False,
    outside: Sequence[Outside] = (),
    scale_free: bool = True,
) -> pd.DataFrame:
    """Compute features for each symbol, from its bars up to and including each row.

    The result has the prices' index, with NaN during warm-up and on bars that lack an input.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    preset
        Ready-made sets: default, small, ta, candles, calendar, all or none. Left out, it is
        default, or none if `names` are given. A set drops what the prices cannot support.
    names
        Features from the catalogue, such as rsi, or rsi_21 for one window.
    windows
        Windows in bars in place of the usual ones: one list for every built-in feature, or a
        list for each name.
    plugins
        Your own features, as "file.py", "file.py:name" or an entry point; from Python also
        functions or finished columns. One that looks ahead is refused.
    ranks
        In a panel, add each feature's rank among the symbols, or only those of the listed columns.
    outside
        Series from elsewhere, joined as of the time at which they were known.
    scale_free
        Give indicators that are in units of price or volume as ratios. False keeps their units.
    """
    check_prices(prices, "features")
    ranks = ranks if isinstance(ranks, bool) else listed(ranks)
    if ranks and not is_panel(prices.index):
        raise ConfigError("ranks compare symbols, so they need a panel of several")
    parts = [builtin_features(prices, preset, names, windows, scale_free)]
    parts += [(_audited if is_recipe(one) else _screened)(one, prices) for one in _loaded(plugins)]
    shared = [choice.indicator.name for choice in choose(["calendar"], (), None)]
    own = [column for part in parts for column in part if column not in shared]
    parts += [join_outside(source, prices.index) for source in listed(outside)]
    table = _joined(parts)
    if ranks:
        table = _joined([table, _ranks(table, own if ranks is True else ranks)])
    if table.columns.empty:
        raise ConfigError("no feature is chosen that these prices support; name a preset or some")
    return table


def resolve_options(**options: Any) -> dict[str, Any]:
    """Check the options of `build_features` without prices, and load the files that they name."""
    _choices(options.get("preset"), options.get("names", ()), options.get("windows"))
    return options | {
        "plugins": _loaded(options.get("plugins")),
        "outside": [load_outside(source) for source in listed(options.get("outside"))],
    }


def _loaded(plugins: Any) -> list[Any]:
    groups = [
        user_features(plugin) if is_recipe(plugin) else [plugin] for plugin in listed(plugins)
    ]
    return [one for group in groups for one in group]


def _choices(preset: Any, names: Any, windows: Windows) -> list[Choice]:
    names = listed(names)
    presets = ["none" if names else "default"] if preset is None else listed(preset)
    return choose(presets, names, windows)


def listed(value: Any) -> list[Any]:
    """Let one item stand for a list of one."""
    if isinstance(value, list | tuple | set | pd.Index):
        return list(value)
    return [] if value is None else [value]


def builtin_features(
    prices: pd.DataFrame,
    preset: str | Sequence[str] | None = None,
    names: Sequence[str] = (),
    windows: Windows = None,
    scale_free: bool = True,
) -> pd.DataFrame:
    chosen = {}
    for choice in _choices(preset, names, windows):
        indicator = choice.indicator
        if missing := [name for name in indicator.needs if name not in prices]:
            if choice.named:
                raise DataError(
                    f"feature {indicator.name!r} needs {missing[0]}; the prices lack it"
                )
        else:
            chosen[indicator.column(choice.window, scale_free)] = choice
    if any(choice.indicator.needs for choice in chosen.values()):
        require_positive(prices, "the built-in features")
    _check_memory(len(prices), len(chosen))
    for column in chosen:  # A user's feature may have held the name before.
        OTHER_DESCRIPTIONS.pop(column, None)

    values = np.full((len(chosen), len(prices)), np.nan)
    inputs = {name: prices[name].to_numpy(float) for name in PRICE_COLUMNS if name in prices}
    if "volume" in prices:  # Feeds write zero where they have no volume.
        volume = prices["volume"].to_numpy(float)
        inputs["volume"] = np.where((volume > 0) & (volume < np.inf), volume, np.nan)
    symbols, times = symbol_rows(prices.index), times_of(prices.index)
    with step("Computing features", len(symbols)) as advance, np.errstate(all="ignore"):
        for rows in symbols.values():
            own = {name: column[rows] for name, column in inputs.items()}
            _fill(values, rows, times[rows], own, chosen, scale_free)
            advance()
    return pd.DataFrame(values.T, prices.index, list(chosen), copy=False)


def _fill(
    values: np.ndarray,
    rows: np.ndarray,
    times: pd.DatetimeIndex,
    inputs: Mapping[str, np.ndarray],
    chosen: Mapping[str, Choice],
    scale_free: bool,
) -> None:
    """Write one symbol's features. Each skips the bars that lack its inputs, as if a holiday."""
    gappy = {name for name, column in inputs.items() if np.isnan(column).any()}
    usable: dict[frozenset[str], tuple[Any, Bars]] = {}
    for row, (column, (indicator, window, _)) in zip(values, chosen.items(), strict=True):
        gaps = frozenset(gappy & {"close", *indicator.needs})
        if gaps not in usable:
            keep = ~np.isnan([inputs[name] for name in gaps]).any(axis=0) if gaps else slice(None)
            kept = {name: array[keep] for name, array in inputs.items()}
            usable[gaps] = rows[keep], Bars(times[keep], **kept)
        target, bars = usable[gaps]
        if not len(target):
            continue
        try:
            result = indicator.compute(bars, window, scale_free)
        except Exception as error:  # TA-Lib raises nothing more specific.
            if "TA_BAD_PARAM" not in str(error):
                raise
            raise ConfigError(f"feature {column!r}: its window is too short") from None
        row[slice(None) if len(target) == len(row) else target] = np.where(
            np.isinf(result), np.nan, result
        )


def _check_memory(rows: int, columns: int) -> None:
    if (need := rows * columns * 8) < 2**28:
        return
    import psutil

    if need > (free := psutil.virtual_memory().available):
        raise ResourceError(
            f"{columns} features on {rows} rows need {need / 2**30:.1f} GiB, but "
            f"{free / 2**30:.1f} GiB is free; choose fewer features or rows"
        )


def audit_cuts(prices: pd.DataFrame) -> int:
    """Short histories are cheap to recompute, so they are cut more often."""
    return int(np.clip(300_000 // len(prices), 12, 64))


def _audited(one: UserFeature, prices: pd.DataFrame) -> pd.DataFrame:
    with step(f"Auditing feature {one.name}"):
        refuse_leaks(one.recipe(prices), prices, f"feature {one.name!r}", cuts=audit_cuts(prices))
    table = one.table(prices)
    OTHER_DESCRIPTIONS.update(dict.fromkeys(table.columns, one.description or "Your own feature"))
    return table


def _screened(result: Any, prices: pd.DataFrame) -> pd.DataFrame:
    """Finished columns cannot be recomputed, so see whether they know the coming returns."""
    name = getattr(result, "short_name" if hasattr(result, "output_names") else "name", None)
    name = name if isinstance(name, str) else "feature"
    if isinstance(result, pd.Series | pd.DataFrame) and result.index.isin(prices.index).any():
        result = result[result.index.isin(prices.index)]  # It may cover a longer history.
    table = as_table(result, prices.index, name)
    close = prices["close"]
    for bars in (1, 5, 20):
        later = shift_rows(prices.index, bars)
        ahead = (close.to_numpy()[later] / close).where(later >= 0)
        for column in flag_suspects(table, ahead).index:
            raise LookAheadError(
                f"feature {column!r} predicts the return of the next {bars} bar(s) implausibly "
                "well; pass the function that computes it, so that it can be audited"
            )
    return table


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(parts, axis=1) if len(parts) > 1 else parts[0]
    for column in table.columns[table.columns.duplicated()]:
        raise ConfigError(f"two features are named {column!r}; give yours another name")
    return table


def _ranks(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Ranks from 0 to 1 that centre on a half however many symbols trade at the time."""
    for column in set(columns) - set(table.columns):
        raise ConfigError(unknown("feature to rank", column, table.columns))
    bars = pd.factorize(times_of(table.index))[0]
    seats = np.arange(len(bars)) - bars.searchsorted(bars)
    wide = np.full((bars[-1] + 1, seats.max() + 1), np.nan)
    ranks = {}
    for column in columns:
        wide[bars, seats] = table[column]
        ranks[f"{column}_rank"] = _row_ranks(wide)[bars, seats]
    return pd.DataFrame(ranks, index=table.index)


def _row_ranks(wide: np.ndarray) -> np.ndarray:
    """Many short sorts are several times quicker than the one long sort of a grouped rank."""
    places = pd.DataFrame(wide, copy=False).rank(axis=1).to_numpy()
    count = np.isfinite(wide).sum(axis=1, keepdims=True)
    return (places - 0.5) / np.where(count > 1, count, np.nan)
