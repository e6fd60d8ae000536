"""What every kind of feature comes down to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quantsel.panel import Panel


class Feature(NamedTuple):
    """One column. `function` gives a number for each row of the Panel. Infinity counts as NaN."""

    name: str
    description: str
    function: Callable[[Panel], np.ndarray]
    rankable: bool = True  # whether `ranks=True` takes it in
