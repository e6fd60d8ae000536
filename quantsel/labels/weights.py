"""Weights that count overlapping labels once."""

import numpy as np
import pandas as pd

from quantsel.panel import symbol_rows, times_of


def uniqueness_weights(end_time: pd.Series) -> pd.Series:
    """Each label's average uniqueness: the mean, over its bars, of 1 / labels covering the bar.

    A label covers the bars from its own row to its end, and overlaps only its own symbol's.
    Pass the training rows alone, so that later labels have no say. An unknown label weighs 0.
    Keep the rows that have no label, as NaT, so that their bars count.

    Returns
    -------
    pandas.Series
        On the rows of `end_time`.

    Examples
    --------
    >>> days = pd.bdate_range("2020-01-06", periods=3)
    >>> uniqueness_weights(pd.Series(days[1:], days[:2])).tolist()
    [0.75, 0.75]
    """
    weights = np.zeros(len(end_time))
    starts, ends = times_of(end_time.index), pd.Index(end_time)
    known = ends.notna()
    for own in symbol_rows(end_time.index):
        rows = own[known[own]]
        bars = starts[own].append(ends[rows]).unique().sort_values()
        first, stop = bars.searchsorted(starts[rows]), bars.searchsorted(ends[rows]) + 1
        opened, closed = (np.bincount(edge, minlength=len(bars) + 1) for edge in (first, stop))
        shares = np.r_[0, np.cumsum(1 / np.maximum(np.cumsum(opened - closed), 1))]
        weights[rows] = (shares[stop] - shares[first]) / (stop - first)
    return pd.Series(weights, index=end_time.index, name="weight")
