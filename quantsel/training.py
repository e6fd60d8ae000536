"""Screen features and fit a model on one training period, which is all that either may see."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from quantsel.errors import DataError
from quantsel.labels import Labels, uniqueness_weights
from quantsel.panel import Panel, row_name, times_of
from quantsel.selection import BorutaShap
from quantsel.selection.evidence import Evidence
from quantsel.trading import Forecaster, Model, bars_per_year, fit_model, walk_forward_forecasts

MIN_ROWS = 100
Basis = Literal["confirmed", "tentative", "all", "unscreened"]
_BASIS_WORDS = {
    "confirmed": "The model uses {n} confirmed feature{s}",
    "tentative": "No feature was confirmed, so the model uses {n} tentative one{s}",
    "all": "No feature was confirmed or tentative, so the model uses all {n}",
    "unscreened": "Selection is switched off, so the model uses all {n} feature{s}",
}


@dataclass(frozen=True)
class Shortlist:
    """The features that a model takes, and why.

    Attributes
    ----------
    features, basis
        The model's inputs, and which step of confirmed, tentative, all supplied them.
    evidence, device
        What the selector found and where it ran; None when selection is switched off.
    """

    features: list[str]
    basis: Basis
    evidence: Evidence | None = None
    device: str | None = None

    @property
    def note(self) -> str:
        """One sentence on which features the model uses and why."""
        count = len(self.features)
        if self.evidence is not None and self.basis != "all":
            count = int((self.evidence.summary["status"][self.features] == self.basis).sum())
        note = _BASIS_WORDS[self.basis].format(n=count, s="" if count == 1 else "s")
        extra = len(self.features) - count
        return f"{note}, and {extra} that the settings keep." if extra else f"{note}."


class Training:
    """A training period. `prices` end with it, and `labels` hold only what was known by then."""

    def __init__(
        self, prices: Panel, X: pd.DataFrame, labels: Labels, uniqueness: bool, seed: int
    ) -> None:
        y = labels.values
        known = times_of(y.index)[y.notna()]
        if len(known) < MIN_ROWS:
            raise DataError(
                f"too few rows: the {len(known)} labelled training rows up to "
                f"{row_name(prices.times[-1])} are under the {MIN_ROWS} that a run needs"
            )
        self.first, self.last = known[0], known[-1]
        period = (
            f"the {len(known)} training rows from {row_name(known[0])} to {row_name(known[-1])}"
        )
        if y.min() == y.max():
            raise DataError(f"the {labels.kind.name} label is constant ({y.min():g}) on {period}")
        rows = slice(None, self.last)
        # A column may exist only because of later bars, as when volume starts in the test period.
        varies = X.loc[rows].max() > X.loc[rows].min()
        if not varies.any():
            raise DataError(f"no feature varies on {period}; they may all still be warming up")
        self.X = X.loc[rows] if varies.all() else X.loc[rows, varies]
        self.y, self.ends = y.loc[rows], labels.end_time.loc[rows]
        self.horizon, self.seed = labels.horizon, seed
        self.sample_weight = uniqueness_weights(self.ends) if uniqueness else None
        self._fitting: dict[str, Any] = {
            "kind": labels.kind,
            "sample_weight": self.sample_weight,
            "seed": seed,
            # A short window or fold may never meet a weekend, so the whole past sets the calendar.
            "per_year": bars_per_year(prices.times, since=self.first),
        }

    def shortlist(self, selection: dict[str, Any] | None) -> Shortlist:
        """Screen with these options of `BorutaShap`, or with None take every feature."""
        if selection is None:
            return Shortlist(list(self.X), "unscreened")
        always_keep = [name for name in selection["always_keep"] or () if name in self.X]
        options: dict[str, Any] = selection | {"always_keep": always_keep}
        selector = BorutaShap(**options, horizon=self.horizon, random_state=self.seed)
        selector.fit(self.X, self.y, sample_weight=self.sample_weight)
        kept = set(selector.get_feature_names_out())
        basis: Basis = "confirmed" if selector.confirmed_ else "tentative"
        if not selector.confirmed_:
            kept.update(selector.tentative_ or self.X)
            basis = basis if selector.tentative_ else "all"
        features = [name for name in self.X if name in kept]
        return Shortlist(features, basis, selector.evidence_, selector.device_)

    def forecasts(self, shortlist: Shortlist, model: Model, folds: int) -> pd.Series:
        """Out-of-fold forecasts for the later part of the period, on which a search is scored."""
        X = self.X[shortlist.features]
        return walk_forward_forecasts(
            X, self.y, model, ends=self.ends, folds=folds, **self._fitting
        )

    def fit(self, shortlist: Shortlist, model: Model) -> Forecaster:
        """The model, fitted on the whole period."""
        return fit_model(self.X[shortlist.features], self.y, model, **self._fitting)
