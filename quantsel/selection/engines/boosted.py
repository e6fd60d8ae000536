"""Random forests grown by XGBoost, on the CPU or on a GPU."""

import json
from typing import Any

import numpy as np
import xgboost as xgb

from quantsel.errors import ResourceError
from quantsel.selection.engines.base import Explainer, ForestSpec, gather, thinned
from quantsel.selection.sampling import column_chunks
from quantsel.selection.shadows import View
from quantsel.selection.table import Table
from quantsel.selection.target import Target

MISSING = -1
SAMPLED_BINS = 32
FULL_BINS = 256


class XGBoostEngine:
    """Holds the binned table on the device of the array library `xp`, and makes shadows there."""

    def __init__(
        self, table: Table, target: Target, spec: ForestSpec, xp: Any, device: str
    ) -> None:
        self.spec, self.xp, self.device = spec, xp, device
        self.freedom = np.full(len(table.codes), np.inf)
        self.bins = SAMPLED_BINS if spec.randomised else FULL_BINS
        self._references: dict[int, xgb.QuantileDMatrix] = {}
        self.outputs, self.weights = xp.asarray(target.outputs.T), xp.asarray(target.weights)
        self.codes = xp.empty(table.codes.shape[::-1], xp.int16)
        for columns in column_chunks(*table.codes.shape):
            self.codes[:, columns] = self._bin(xp.asarray(table.finite_values(columns)))

    def fit(self, train: View, rng: np.random.Generator) -> Explainer:
        if self.spec.randomised:
            train = thinned(train, rng)
        spec, width, rows = self.spec, len(train.sources), self.xp.asarray(train.rows)
        outputs, weights = self.outputs[rows], self.weights[rows]
        parameters = {
            "device": self.device,
            "nthread": 1,
            "seed": int(rng.integers(2**31)),
            "max_bin": self.bins,
            "num_parallel_tree": spec.trees_for(width),
            "max_depth": spec.max_depth,
            "min_child_weight": spec.min_leaf,
            "subsample": spec.row_share,
            "colsample_bynode": min(1.0, (spec.candidates_for(width) + 0.5) / width),
            "learning_rate": 1.0,
            "reg_lambda": 1e-5,
            "base_score": 0.0,
        }
        data = xgb.QuantileDMatrix(
            gather(self.codes, train, self.xp),
            label=outputs - (outputs * weights[:, None]).sum(axis=0) / weights.sum(),
            weight=weights,
            ref=self._reference(width),
            **self._matrix_options(),
        )
        booster = xgb.train(parameters, data, num_boost_round=1)
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        if not used.startswith(self.device):  # XGBoost itself only warns, and carries on
            raise ResourceError(f"XGBoost trained on {used!r} instead of {self.device!r}")

        def explain(view: View) -> np.ndarray:
            data = xgb.DMatrix(gather(self.codes, view, self.xp), missing=MISSING, nthread=1)
            shap = booster.predict(data, pred_contribs=True, strict_shape=True)
            return np.ascontiguousarray(shap[:, :, :-1].transpose(1, 2, 0))

        return explain

    def _matrix_options(self) -> dict[str, Any]:
        return {"max_bin": self.bins, "missing": MISSING, "nthread": 1}

    def _bin(self, values: Any) -> Any:
        """Bin columns (given as rows) at the edges that XGBoost would choose for them."""
        xp, leading = self.xp, values[:, : self.spec.binning_rows]
        sketch = xgb.QuantileDMatrix(xp.ascontiguousarray(leading.T), max_bin=self.bins, nthread=1)
        starts, cuts = sketch.get_quantile_cut()
        codes = [
            xp.searchsorted(xp.asarray(cuts[start:stop][1:-1]), column, side="right")
            for column, start, stop in zip(values, starts[:-1], starts[1:], strict=True)
        ]
        return xp.where(xp.isnan(values), MISSING, xp.stack(codes)).T

    def _reference(self, width: int) -> xgb.QuantileDMatrix:
        """A tiny matrix whose cuts are the bin numbers, so that no forest sketches quantiles."""
        if width not in self._references:
            ladder = self.xp.tile(self.xp.arange(self.bins, dtype="int16")[:, None], (1, width))
            self._references[width] = xgb.QuantileDMatrix(ladder, **self._matrix_options())
        return self._references[width]
