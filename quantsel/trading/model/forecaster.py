"""A fitted model: how it forecasts, and how it is saved."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from quantsel.errors import DataError
from quantsel.folder_format import reading
from quantsel.labels import Kind, label_kind
from quantsel.panel import LONE_SYMBOL, Panel, symbol_codes, times_of
from quantsel.trading.calendar import LEAST_EVIDENCE, bars_per_year
from quantsel.trading.model import scaling
from quantsel.trading.model.learners import XGBOOST, Boosted, Estimated
from quantsel.trading.model.market_state import market_state, state_scores

FILE = "model.json"


@dataclass(frozen=True)
class Forecaster:
    """A fitted model. It adds up a baseline, a linear fit and a learner, in standardised labels.

    Attributes
    ----------
    learner, estimator, learner_weight
        The trees or estimator, if any, its name, and the share of its prediction that is believed.
    features, learner_inputs
        The columns that it reads, and how many of the first of them the learner does, if not all.
    volatility
        For volatility, the intercept and slope that turn the sum into its logarithm.
    kind, horizon, center, spread
        The label, with its training mean and standard deviation on the scale that is learnt.
    baseline
        The coefficients of a constant and of each of the baseline's terms.
    slopes, knots
        For each feature, its linear coefficient and its map to normal scores.
    ranked
        Whether features are ranked within each date, in place of that map.
    state_slopes, state_knots
        For a ranked model, how each slope varies with each measure of the market's state.
    factor
        Whether the one feature is the forecast, as it is.
    per_year
        For volatility, each symbol's bars in a year.
    """

    learner: Any = field(default=None, repr=False)
    estimator: str | None = None
    features: list[Any] = field(default_factory=list)
    volatility: tuple[float, float] | None = None
    learner_weight: float = 1.0
    learner_inputs: int | None = None
    kind: str = "direction"
    horizon: int = 1
    center: float = 0.0
    spread: float = 1.0
    baseline: list[float] = field(default_factory=lambda: [0.0])
    slopes: list[float] = field(default_factory=list)
    knots: list[scaling.Knots] = field(default_factory=list, repr=False)
    ranked: bool = False
    state_slopes: list[list[float]] = field(default_factory=list, repr=False)
    state_knots: list[scaling.Knots] = field(default_factory=list, repr=False)
    factor: bool = False
    per_year: dict[str, float] = field(default_factory=dict, repr=False)

    def predict(self, X: pd.DataFrame, prices: pd.DataFrame | Panel | None = None) -> pd.Series:
        """Forecast each row. One with no feature, and no baseline to fall back on, gets NaN.

        A model that was fitted with `prices` may need them here too, up to the last row of `X`.
        """
        if X.columns.tolist() != self.features:
            if missing := [name for name in self.features if name not in X]:
                raise DataError(
                    f"the model needs the feature {missing[0]!r}, which the table lacks"
                )
            X = X[self.features]
        panel = None if prices is None else Panel.of(prices)
        if not len(X):
            forecasts = np.empty(0)
        elif self.factor:
            forecasts = scaling.numbers(X, float)[:, 0] * self.annualiser(X.index, panel)
        else:
            forecasts = self.in_units(self._standardised(X, panel), X.index, panel)
        if len(self.baseline) == 1:
            forecasts = np.where(scaling.blank_rows(X), np.nan, forecasts)
        return pd.Series(forecasts, X.index, name="forecast")

    def in_units(
        self, standardised: np.ndarray, index: pd.Index, prices: Panel | None
    ) -> np.ndarray:
        """Turn expected standardised labels into forecasts. A score is one already."""
        if not self.volatility:
            return standardised
        per_bar = np.exp(self.volatility[0] + self.volatility[1] * standardised)
        return per_bar * self.annualiser(index, prices)

    def outcomes(self, y: pd.Series, prices: Panel | None = None) -> pd.Series:
        """Labels in the units of the forecasts: what a perfect forecast would have said."""
        if self.per_year:
            return y * self.annualiser(y.index, prices)
        return (y - self.center) / self.spread

    def annualiser(self, index: pd.Index, prices: Panel | None) -> np.ndarray | float:
        """For each row, the square root of its symbol's bars in a year. For a score, one."""
        if len(self.per_year) < 2:
            return np.sqrt(next(iter(self.per_year.values()), 1.0))
        counts = np.full(len(index), np.median([*self.per_year.values()]))
        for symbol, rows in rows_by_symbol(index).items():
            if symbol in self.per_year:
                counts[rows] = self.per_year[symbol]
                continue
            # A newly listed symbol counts as a typical one until it has shown its own calendar.
            times = own = times_of(index)[rows]
            if prices is not None and symbol in (names := prices.symbols.astype(str)):
                own = prices.times[prices.has_bar[:, names.get_loc(symbol)]]
            shown = own[: own.searchsorted(own[0] + LEAST_EVIDENCE) + 1]
            if shown[-1] >= own[0] + LEAST_EVIDENCE:
                counts[rows[times >= shown[-1]]] = bars_per_year(shown)
        return np.sqrt(counts)

    def _standardised(self, X: pd.DataFrame, prices: Panel | None) -> np.ndarray:
        # Column by column, so that a row's sum does not depend on which rows come with it.
        total, slopes = np.full(len(X), self.baseline[0]), iter(self.slopes)
        if prices is None and (len(self.baseline) > 1 or self.state_slopes):
            raise DataError("this model was fitted with prices, so predict needs them too")
        if prices is not None and len(self.baseline) > 1:
            terms = baseline_terms(label_kind(self.kind), prices, self.horizon, X.index)
            for slope, term in zip(self.baseline[1:], terms.T, strict=True):
                total += slope * term.astype(float)
        if prices is not None and self.state_slopes:
            measures, places = market_state(prices, X.index)
            state, pairs = (
                state_scores(measures, self.state_knots),
                zip(self.slopes, self.state_slopes, strict=True),
            )
            slopes = ((slope + (state * changes).sum(axis=1))[places] for slope, changes in pairs)
        values = scaling.date_ranks(X) if self.ranked else scaling.numbers(X)
        for position, slope in enumerate(slopes):
            if self.ranked:
                total += slope / scaling.RANK_DEVIATION * values[:, position]
            else:
                total += slope * scaling.normal_scores(values[:, position], self.knots[position])
        if self.learner is not None:
            total += self.learner_weight * self.learner.predict(values[:, : self.learner_inputs])
        return total

    def save(self, folder: str | Path) -> None:
        """Write the model into an existing folder, with no pickles."""
        if self.learner is not None:
            self.learner.save(Path(folder))
        about = {key: value for key, value in vars(self).items() if key != "learner"}
        (Path(folder) / FILE).write_text(json.dumps(about, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> "Forecaster":
        """Read what `save` wrote."""
        folder = Path(folder)
        with reading(folder / FILE):
            about = json.loads((folder / FILE).read_text(encoding="utf-8"))
            name, count = about["estimator"], len(about["features"])
            plain = TypeAdapter(cls).validate_python(about | {"learner": None})
            if len(plain.slopes) not in (0, count) or len(plain.knots) != len(plain.slopes) * (
                not plain.ranked
            ):
                raise ValueError("its coefficients do not match its features")
        if name is None:
            return plain
        count = plain.learner_inputs or count
        learner = Boosted.load(folder, count) if name == XGBOOST else Estimated.load(folder, name)
        return replace(plain, learner=learner)


def baseline_terms(kind: Kind, prices: Panel, horizon: int, index: pd.Index) -> np.ndarray:
    """The terms of the label's baseline on these rows of the prices."""
    rows = prices.index.get_indexer(index)
    if (rows < 0).any():
        raise DataError("the features have rows that the prices lack")
    return kind.baseline_terms(prices, horizon)[rows]


def rows_by_symbol(index: pd.Index) -> dict[str, np.ndarray]:
    """The positions of each symbol's rows."""
    codes = symbol_codes(index)
    names = index.levels[1] if index.nlevels > 1 else [LONE_SYMBOL]
    return {
        str(names[code]): rows for code, rows in pd.Series(codes).groupby(codes).indices.items()
    }
