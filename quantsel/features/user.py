"""Features that users write: functions of the bars, or tables computed elsewhere."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import LookAheadError, PluginError
from quantsel.features.feature import Feature
from quantsel.features.registry import check_windows
from quantsel.features.suspects import flag_suspects
from quantsel.lookahead import Recipe, refuse_leaks
from quantsel.panel import Panel
from quantsel.plugins import blame, load_plugins
from quantsel.progress import step

_SHORT_LIFE = 300


@dataclass(frozen=True)
class UserFeature:
    """A function marked with `feature`. Calling it calls the function."""

    function: Callable[..., Any]
    name: str
    windows: tuple[int, ...] = ()
    description: str = ""
    panel: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def table(self, panel: Panel, fallback: pd.DataFrame | None = None) -> pd.DataFrame:
        """The feature's columns. A symbol too short for them has NaN, or `fallback`'s values."""
        if self.panel:
            return self._columns(panel.frame, f"feature {self.name!r}")
        parts: list[pd.DataFrame] = []
        rows_of = panel.frame.groupby(panel.cells[1]).indices.values()
        symbols = zip(rows_of, panel.each_symbol(), strict=True)
        for rows, (symbol, bars) in sorted(symbols, key=lambda item: -len(item[0])):
            place = f" on {symbol}" * (panel.shape[1] > 1)
            try:
                part = self._columns(bars, f"feature {self.name!r}{place}")
            except PluginError:
                # Many indicators raise on a history shorter than their window. That is warm-up.
                if not parts or len(bars) >= min(len(parts[0]), _SHORT_LIFE):
                    raise
                part = (
                    pd.DataFrame(index=rows)
                    if fallback is None
                    else fallback.reindex(panel.index[rows])
                )
            parts.append(part.set_axis(rows))
        return pd.concat(parts).sort_index().set_axis(panel.index)

    def recipe(self, panel: Panel) -> Recipe:
        """What the audit recomputes: a symbol that a cut leaves too short is not compared."""
        whole = self.table(panel)
        return lambda past: self.table(Panel.of(past), whole)

    def _columns(self, bars: pd.DataFrame, what: str) -> pd.DataFrame:
        parts = []
        for window in self.windows or [0]:
            with blame(what):
                result = self.function(bars.copy(deep=False), *[window] * bool(window))
            part = as_table(result, bars.index, self.name)
            parts.append(part.add_suffix(f"_{window}") if window else part)
        return pd.concat(parts, axis=1) if len(parts) > 1 else parts[0]


def feature(
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    windows: Sequence[int] = (),
    description: str | None = None,
    panel: bool = False,
) -> Any:
    """Mark a function of one symbol's bars as a feature, for `build_features(plugins=...)`.

    It may return a Series, a DataFrame, an array with a row a bar, or a vectorbt indicator.

    Parameters
    ----------
    name
        The column's name, by default the function's. A DataFrame's columns keep their own.
    windows
        Call the function once with each of these as its second argument.
    description
        Words for the report. By default the first line of the docstring.
    panel
        Pass the whole (time, symbol) table at once, for features that compare symbols.
    """
    if function is None:
        return partial(feature, name=name, windows=windows, description=description, panel=panel)
    if not callable(function):
        raise PluginError(f"a feature must be a function, not {type(function).__name__}")
    summary = inspect.getdoc(function) if inspect.isfunction(function) else ""
    return UserFeature(
        function,
        name or getattr(function, "__name__", "feature").strip("<>"),
        tuple(check_windows(windows)) if np.size(windows) else (),
        description or (summary or "").partition("\n")[0].rstrip("."),
        panel,
    )


def load_features(plugin: Any) -> list[Any]:
    """The features that a function or a plugin spec stands for. Finished columns pass through."""
    found = [plugin]
    if isinstance(plugin, str | Path):
        found = load_plugins(plugin, "feature", lambda value: isinstance(value, UserFeature))
    elif not callable(plugin):
        return found
    return [one if isinstance(one, UserFeature) else feature(one) for one in found]


def plugin_features(plugin: Any, panel: Panel, audit: bool) -> list[Feature]:
    """A plugin's columns on this panel. It has to run before their names are known."""
    words = "Your own feature"
    if isinstance(plugin, UserFeature):
        table, words = plugin.table(panel), plugin.description or words
        if audit:
            what = f"feature {plugin.name!r}"
            with step(f"Auditing {what}"):
                refuse_leaks(plugin.recipe(panel), panel.frame, what, cuts=audit_cuts(panel))
    else:
        table = _screened(plugin, panel)
    return [Feature(str(name), words, partial(_given, values)) for name, values in table.items()]


def _given(values: pd.Series, panel: Panel) -> np.ndarray:
    return values.reindex(panel.index).to_numpy()


def audit_cuts(panel: Panel) -> int:
    """Short histories are cheap to recompute, so they are cut more often."""
    return int(np.clip(300_000 // len(panel.index), 12, 64))


def _screened(result: Any, panel: Panel) -> pd.DataFrame:
    """Finished columns cannot be recomputed, so see whether they know the coming returns."""
    name = getattr(result, "short_name" if hasattr(result, "output_names") else "name", None)
    if isinstance(result, pd.Series | pd.DataFrame) and result.index.isin(panel.index).any():
        result = result[result.index.isin(panel.index)]  # It may cover a longer history.
    table = as_table(result, panel.index, name if isinstance(name, str) else "feature")
    close = panel.frame["close"]
    for bars in (1, 5, 20):
        for column in flag_suspects(
            table, close.groupby(panel.cells[1]).shift(-bars) / close
        ).index:
            raise LookAheadError(
                f"feature {column!r} predicts the return of the next {bars} bar(s) implausibly "
                "well; pass the function that computes it, so that it can be audited"
            )
    return table


def as_table(result: Any, index: pd.Index, name: str) -> pd.DataFrame:
    """Whatever a user gave, as finite floats or NaN on `index`. Unnamed columns take `name`."""
    if hasattr(result, "output_names"):
        result = _vectorbt_outputs(result, name)
    if isinstance(result, tuple) and {np.shape(line) for line in result} == {(len(index),)}:
        result = np.column_stack(result)  # As TA-Lib gives several lines.
    if isinstance(result, np.ndarray | list) and np.ndim(result) in (1, 2):
        if len(result) != len(index):
            raise PluginError(f"feature {name!r} gave {len(result)} values for {len(index)} bars")
        result = pd.DataFrame(result, index=index)
        result = result[0] if result.shape[1] == 1 else result
    if isinstance(result, pd.Series):
        table = result.to_frame(name)
    elif isinstance(result, pd.DataFrame):
        names = [key if isinstance(key, str) else _joined(name, key) for key in result.columns]
        table = result.set_axis(names, axis=1)
    else:
        raise PluginError(
            f"feature {name!r} gave {type(result).__name__}, not a Series, DataFrame or array"
        )
    if not table.index.equals(index):
        if not (table.index.is_unique and table.index.isin(index).all()):
            raise PluginError(f"feature {name!r} gave rows that are not on the prices' index")
        table = table.reindex(index)
    try:
        values = table.astype(float).to_numpy()
    except (TypeError, ValueError):
        raise PluginError(f"feature {name!r} gave values that are not numbers") from None
    return pd.DataFrame(np.where(np.isinf(values), np.nan, values), index, table.columns)


def _vectorbt_outputs(indicator: Any, name: str) -> pd.DataFrame:
    parts = {}
    for output in indicator.output_names:
        values = getattr(indicator, output)
        for key, column in values.items() if values.ndim > 1 else [("", values)]:
            parts[_joined(_joined(name, output), key)] = column
    return pd.DataFrame(parts)


def _joined(prefix: str, key: object) -> str:
    parts = [str(part) for part in (key if isinstance(key, tuple) else [key])]
    return "_".join([prefix, *(part for part in parts if part not in ("", prefix))])
