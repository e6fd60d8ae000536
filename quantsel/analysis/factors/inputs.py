"""Check what `analyze` is given, in the shapes that people have it, and match it to the prices."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from quantsel.errors import DataError
from quantsel.options import checked
from quantsel.panel import Panel, row_name

_SHAPES = "a Series or table indexed by (time, symbol), or a table of times by symbols"
_Horizons = Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1, max_length=100)]


def check_options(horizons: Sequence[int] | int, quantiles: int) -> tuple[list[int], int]:
    """The distinct horizons, shortest first, and the number of quantiles."""
    return (
        sorted(set(checked(np.array(horizons, object).ravel().tolist(), _Horizons, "horizons"))),
        checked(quantiles, Annotated[int, Field(ge=2, le=100)], "quantiles"),
    )


def require_panel(prices: pd.DataFrame | Panel) -> Panel:
    """Refuse prices with no symbols to compare."""
    panel = Panel.of(prices, "diagnostics")
    if panel.shape[1] < 2:
        raise DataError(
            "diagnostics compare symbols on each date, but the prices hold only one; "
            "to test features of one symbol, use BorutaShap or `quantsel run`"
        )
    return panel


def long_table(X: Any, panel: Panel) -> pd.DataFrame:
    """A column of numbers for each feature, indexed by (time, symbol). It copies what it must."""
    if isinstance(X, Mapping) and X:
        parts = [long_table(part, panel) for part in X.values()]
        for name, part in zip(X, parts, strict=True):
            if part.shape[1] > 1 or not part.index.is_unique:
                raise DataError(f"feature {name!r} must have one value for each time and symbol")
        return pd.concat(parts, axis=1).set_axis(pd.Index(X, tupleize_cols=False), axis=1)
    if not isinstance(X, pd.Series | pd.DataFrame):
        raise DataError(f"features must be {_SHAPES}, not {type(X).__name__}")
    if isinstance(X, pd.Series):
        X = X.to_frame("factor" if X.name is None else X.name)
    if X.empty:
        raise DataError("there is no feature to analyze: the table is empty")
    if X.index.nlevels == 1 and X.columns.isin(panel.symbols).any():
        return long_table(_stacked(X), panel)
    if X.index.nlevels != 2:
        raise DataError(
            f"features must be {_SHAPES}, but no column of this one is a symbol of the prices; if "
            "it has columns of times and symbols, pass X.set_index([time, symbol])"
        )
    if isinstance(X.index.levels[1], pd.DatetimeIndex):
        X = X.swaplevel()
    if not isinstance(times := X.index.levels[0], pd.DatetimeIndex):
        raise DataError(f"the features' times are {times.dtype} values; use pd.to_datetime on them")
    if (times.tz is None) != (panel.times.tz is None):
        raise DataError("only one of the features and the prices has a time zone")
    if not X.columns.is_unique:
        raise DataError(f"two features are named {X.columns[X.columns.duplicated()][0]!r}")
    return _numbers(X)


def member_rows(X: pd.DataFrame, panel: Panel) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The prices' rows that are members' and are in X, where each is in X, and any notes."""
    # A code of -1, for a missing time or symbol, picks the -1 that is added at the end.
    time, symbol = (
        np.r_[labels.get_indexer(X.index.levels[level]), -1][X.index.codes[level]]
        for level, labels in enumerate((panel.times, panel.symbols))
    )
    row = panel.wide(np.arange(len(panel.index)))[time, symbol]
    found = (time >= 0) & (symbol >= 0) & ~np.isnan(row)
    positions = np.flatnonzero(found & panel.member[time, symbol])
    if not len(positions):
        raise DataError(
            f"no row of the features is a member's bar: they start at {row_name(X.index[0])}, "
            f"and the prices at {row_name(panel.index[0])}"
        )
    positions = positions[np.argsort(row[positions], kind="stable")]
    rows = row[positions].astype(int)
    if len(repeated := rows[1:][np.diff(rows) == 0]):
        raise DataError(f"the features have two rows for {row_name(panel.index[repeated[0]])}")
    if not (np.diff(panel.cells[0][rows]) == 0).any():
        raise DataError("diagnostics compare symbols, but no time has features for two members")
    notes = []
    if not found.all():
        notes.append(
            f"{(~found).sum():,} of the features' {len(X):,} rows have no bar in the prices and "
            f"are left out; the first is {row_name(X.index[found.argmin()])}."
        )
    return rows, positions, notes


def _stacked(wide: pd.DataFrame) -> pd.Series:
    """The cells that have a value."""
    index = pd.MultiIndex.from_product([wide.index, wide.columns])
    return pd.Series(_numbers(wide).to_numpy(float).ravel(), index).dropna()


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    """The table in NumPy's types. It shares its memory, until the caller edits the original."""
    table = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            continue
        try:
            if dtype.kind in "cmM":  # complex numbers and times would convert without complaint
                raise TypeError
            table.isetitem(position, table.iloc[:, position].to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError):
            name = table.columns[position]
            raise DataError(
                f"diagnostics need numbers, but {name!r} holds {dtype} values"
            ) from None
    return table
