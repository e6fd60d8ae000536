"""Checks on what a caller passes to `fit`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from quantsel.errors import DataError

NEGLIGIBLE = 1e-12
CELLS_WORTH_COPYING = 1 << 21


def as_frame(X: Any) -> pd.DataFrame:
    """View NumPy, pandas or Polars input as a DataFrame with unique column names."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        values = check_array(X, ensure_all_finite=False, input_name="X")
        return pd.DataFrame(values, copy=False).add_prefix("x")
    if X.columns.has_duplicates:
        raise DataError(
            f"X has more than one column named {X.columns[X.columns.duplicated()][0]!r}"
        )
    if X.empty:
        raise DataError(f"X is empty: it has {len(X)} rows and {X.shape[1]} columns")
    return X


def as_column(values: Any, name: str, X: Any) -> np.ndarray:
    """Check that `values` has one entry for each row of `X`, on the same index if both have one."""
    if values is None:
        raise DataError("BorutaShap requires y to be passed, but the target y is None")
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    # NumPy would turn a missing label in a list of words into the word "nan".
    column = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if column.ndim != 1:
        column = column_or_1d(column, warn=True)
    if len(column) != len(X):
        raise DataError(f"X has {len(X)} rows but {name} has {len(column)}")
    if labelled and isinstance(X, pd.DataFrame) and not X.index.equals(values.index):
        pairs = zip(X.index, values.index, strict=True)
        row, ours, theirs = next(
            ((row, a, b) for row, (a, b) in enumerate(pairs) if a != b),
            (0, X.index.dtype, values.index.dtype),
        )
        raise DataError(
            f"X and {name} have different indexes, first at row {row} ({ours} and {theirs}); "
            f"align them with {name}.reindex(X.index)"
        )
    return column


def as_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """Check sample weights; with none, every row weighs the same."""
    if sample_weight is None:
        return np.ones(len(X))
    if np.asarray(sample_weight).ndim != 1:
        raise DataError("sample_weight must be one-dimensional")
    return as_column(sample_weight, "sample_weight", X).astype(np.float64)


def usable_rows(labels: np.ndarray, weights: np.ndarray, minimum: int) -> np.ndarray:
    """The positions of the rows that have a label and a weight above zero."""
    labelled = pd.notna(labels)
    if (bad := labelled & ~(np.isfinite(weights) & (weights >= 0))).any():
        row = bad.argmax()
        raise DataError(
            f"sample_weight must be finite and not negative: row {row} is {weights[row]}"
        )
    if labelled.any() and not weights[labelled].any():
        raise DataError("every sample_weight is zero")
    rows = np.flatnonzero(labelled & (weights > NEGLIGIBLE * weights[labelled].max(initial=0)))
    if len(rows) < minimum:
        raise DataError(
            f"too few rows for the folds: {len(rows)} sample(s) have a label, "
            f"and at least {minimum} are needed"
        )
    return rows


def numeric_columns(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Number the categories of text and categorical columns, commonest first, and flag them."""
    # A deep copy joins the columns, which `read_csv` leaves apart and slow to slice.
    frame = frame.copy(deep=frame.size <= CELLS_WORTH_COPYING)
    categorical = np.zeros(frame.shape[1], np.bool_)
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            continue
        name, column = frame.columns[position], frame.iloc[:, position].infer_objects()
        if column.dtype.kind in "mMc":
            raise DataError(
                f"column {name!r} holds {column.dtype} values; move times to the index "
                "of a pandas table, and turn anything else into real numbers"
            )
        if dtype.kind in "biuf":
            pass  # flags and nullable numbers only need converting
        elif dtype == "category" and dtype.ordered:
            column = column.cat.codes.where(column.notna())
        elif (numbers := _numbers_among_text(column, name)) is not None:
            column = numbers
        else:
            categorical[position] = True
            column = pd.Series(column.value_counts().index.get_indexer(column), frame.index)
            column = column.where(column >= 0)
        frame.isetitem(position, column.astype(np.float64))
    return frame, categorical


def _numbers_among_text(column: pd.Series, name: object) -> pd.Series | None:
    """Numbers held as objects are numbers; as categories they would lose their order unnoticed."""
    if column.dtype == "category":
        return None
    numbers = pd.to_numeric(column, errors="coerce")
    stray = column[numbers.isna() & column.notna()]
    if stray.empty:
        return numbers
    if numbers.nunique() > max(10, stray.nunique()):
        raise DataError(
            f"column {name!r} mixes numbers with text such as {stray.iloc[0]!r}; "
            "set that text to NaN, or give the column the 'category' dtype"
        )
    return None
