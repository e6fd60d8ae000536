"""A drop-in for the function in QuantInsti's article on Boruta-Shap."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from quantsel.selection.inputs import as_frame
from quantsel.selection.selector import BorutaShap
from quantsel.selection.settings import Device


def boruta_shap_algorithm(
    X: Any,
    y: Any,
    trials: int = 20,
    workers: int = 2,
    significance_level: float = 0.05,
    seed: int = 2024,
    *,
    device: Device = "auto",
) -> list[Hashable]:
    """Name the green-zone columns; with none, the blue ones; with none of those, all.

    This is the published recipe, which overlapping labels fool. `BorutaShap()` is the safe call.

    Returns
    -------
    list
        The columns' names.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> len(boruta_shap_algorithm(X, X[:, 1] > 0, trials=8))
    1
    """
    frame = as_frame(X)
    selector = BorutaShap(
        "zones",
        n_trials=trials,
        n_jobs=workers,
        alpha=significance_level,
        random_state=seed,
        device=device,
    )
    # Numbered columns, because scikit-learn refuses a mix of text and other names.
    numbered = frame.set_axis(range(frame.shape[1]), axis=1)
    selector.fit(numbered, y if frame is X or y is None else np.asarray(y))
    return frame.columns[selector.confirmed_ or selector.tentative_ or selector.rejected_].tolist()
