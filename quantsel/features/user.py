"""Features that users write: functions of the bars, or tables computed elsewhere."""

import inspect
from collections.abc import Callable, Iterator, Sequence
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
from quantsel.panel import Panel, symbol_rows, times_of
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

    def hidden_leaks(self, table: pd.DataFrame, panel: Panel) -> Iterator[tuple[str, str]]:
        """Columns that know the future from somewhere other than the bars, which no cut can show.

        A strong feature may be honest, so one is named only if it all but copies the coming
        return, or predicts it as well from each symbol's bars in reverse.
        """
        found = sorted(_foresight(table, panel), key=lambda suspect: suspect[1])
        scores = {column: (score, words) for column, score, words in found}
        if not scores:
            return
        mirror = np.arange(len(table))
        for rows in symbol_rows(panel.index):
            mirror[rows] = rows[::-1]
        blind = self.table(Panel.of(panel.frame.iloc[mirror].set_axis(panel.index)), table)
        still = {column for column, _, _ in _foresight(blind, panel)}
        for column, (score, words) in scores.items():
            if score > 0.9 or column in still:
                yield column, f"it {words}, so it reads something other than its bars' past"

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
        Pass the whole (time, symbol) table at once, for features that compare symbols. It may
        also return a table of times x symbols, or a value for each time.

    Returns
    -------
    callable
        The marked function.

    Examples
    --------
    >>> import quantsel as qs
    >>> span = qs.feature(lambda bars: bars["high"] / bars["low"], name="span")
    >>> list(qs.build_features(qs.sample_prices(), preset="none", plugins=[span]))
    ['span']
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
                for column, reason in plugin.hidden_leaks(table, panel):
                    raise LookAheadError(f"feature {column!r} looks ahead: {reason}")
    else:
        table = _finished(plugin, panel)
    return [Feature(str(name), words, partial(_given, values)) for name, values in table.items()]


def _given(values: pd.Series, panel: Panel) -> np.ndarray:
    return values.reindex(panel.index).to_numpy()


def audit_cuts(panel: Panel) -> int:
    """Short histories are cheap to recompute, so they are cut more often."""
    return int(np.clip(300_000 // len(panel.index), 12, 64))


def _finished(result: Any, panel: Panel) -> pd.DataFrame:
    """Finished columns cannot be recomputed, so see whether they know the coming returns."""
    name = getattr(result, "short_name" if hasattr(result, "output_names") else "name", None)
    result = _stacked(result, panel.index)
    if isinstance(result, pd.Series | pd.DataFrame) and result.index.isin(panel.index).any():
        result = result[result.index.isin(panel.index)]  # It may cover a longer history.
    table = as_table(result, panel.index, name if isinstance(name, str) else "feature")
    for column, _, words in _foresight(table, panel):
        advice = "pass the function that computes it, so that it can be audited"
        raise LookAheadError(f"feature {column!r} {words}; {advice}")
    return table


def _foresight(table: pd.DataFrame, panel: Panel) -> Iterator[tuple[str, float, str]]:
    """The columns that are suspect against the coming returns, with their scores."""
    close = panel.frame["close"]
    for bars in (1, 5, 20):
        ahead = close.groupby(panel.cells[1]).shift(-bars) / close
        for column, score in flag_suspects(table, ahead)["score"].items():
            yield column, score, f"predicts the return of the next {bars} bar(s) implausibly well"


def _stacked(result: Any, index: pd.Index) -> Any:
    """On a panel, a table with a column for each symbol, or values by time alone, in long form."""
    is_timed = isinstance(getattr(result, "index", None), pd.DatetimeIndex)
    if index.nlevels == 1 or not is_timed or not result.index.is_unique:
        return result
    if isinstance(result, pd.DataFrame) and result.columns.isin(index.levels[1]).all():
        return result.stack().reindex(index)
    return result.reindex(times_of(index)).set_axis(index)


def as_table(result: Any, index: pd.Index, name: str) -> pd.DataFrame:
    """Whatever a user gave, as finite floats or NaN on `index`. Unnamed columns take `name`."""
    result = _stacked(result, index)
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
