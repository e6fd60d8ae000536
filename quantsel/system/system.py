"""Fit on a past, then forecast and give weights on whatever follows it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from quantsel.config.root import PYTHON_OBJECT
from quantsel.dataset import Dataset
from quantsel.errors import DataError
from quantsel.folder_format import read_system
from quantsel.optimization import SearchResult, optimize
from quantsel.optimization.scoring import Map
from quantsel.optimization.space import Space
from quantsel.output import CONFIG, new_folder
from quantsel.panel import Panel, row_name, times_of
from quantsel.progress import step
from quantsel.system.fit import Fit
from quantsel.system.learner import SIDE, Learner, dataset, entry_sides
from quantsel.system.recipe import Recipe
from quantsel.trading import target_weights, unfiltered_weights
from quantsel.training import Shortlist


class System(Recipe):
    """All that turns prices into target weights. `run` fits one in each window.

    Parameters
    ----------
    config
        A YAML file or a dict, as for `run`. What it says of data, splits and jobs is not used.

    Attributes
    ----------
    fitted
        What `fit` chose.

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices("nasdaq")
    >>> system = qs.System({"features": {"preset": "small"}, "label": {"kind": "volatility"}})
    >>> system.fit(prices.loc["2010":"2016"]).save("system")
    >>> weights = qs.System.load("system").weights(prices)
    >>> str(weights.index[0].date()), bool(weights.between(0, 1).all())
    ('2016-12-30', True)
    """

    _fitted: Fit | None = None

    @property
    def fitted(self) -> Fit:
        if self._fitted is None:
            raise DataError("this System is not fitted yet; call fit with some prices first")
        return self._fitted

    @fitted.setter
    def fitted(self, fit: Fit) -> None:
        self._fitted = fit

    def prepare(self, prices: pd.DataFrame | Panel) -> Dataset:
        """Compute the features and labels, once for any number of windows."""
        panel = Panel.of(prices)
        self.settle(len(panel.symbols))
        return dataset(self, panel)

    def fit(self, past: pd.DataFrame | Panel | Learner, map: Map = map) -> Self:
        """Screen the features, search the parameters and fit the model, on all of `past`.

        `map` is called as `map(function, settings)`; give your own to fit a search's settings
        in parallel.
        """
        learner = past if isinstance(past, Learner) else Learner(self, self.prepare(past))
        config, prices, rows = self.config, learner.past.prices, learner.past.X.index
        selection = config.selection.options() if config.selection else None
        first, last = times_of(rows[[0, -1]])
        search = SearchResult.skipped(self.strategy.defaults)
        if self.searches:
            forecasts = partial(learner.forecasts, selection) if config.model else None
            scored = prices if config.model else prices.between(first)
            options: dict = {"terms": self.terms, "seed": config.seed, "map": map}
            search = optimize(scored, forecasts, self.strategy, config.optimize, **options)
        shortlist, forecaster = Shortlist([], "no model"), None
        if config.model:
            with step("Fitting the model"):
                training, shortlist, forecaster = learner.fit(selection, search.parameters)
            first, last = training.first, training.last
        self.fitted = Fit(first, last, prices.times[-1], shortlist, forecaster, search)
        return self

    def inputs(self, prices: pd.DataFrame | Panel) -> pd.DataFrame:
        """The model's features, on the members' bars from the System's start."""
        panel, fit = self._reaching_start(prices), self.fitted
        rows = (panel.member & (panel.times >= fit.start)[:, None])[panel.cells]
        if fit.forecaster is None:
            return pd.DataFrame(index=panel.index[rows])
        names = [name for name in fit.forecaster.features if name != SIDE]
        candidates = self.varied(fit.search.parameters).candidates
        X = candidates.build(panel, rows, only=names, dtype=np.float32)[0]
        if SIDE in fit.forecaster.features:
            X[SIDE] = entry_sides(self, panel, fit.search.parameters)
        return X

    def forecast(self, prices: pd.DataFrame | Panel, X: pd.DataFrame | None = None) -> pd.Series:
        """A forecast for each bar from the System's start on. Earlier bars warm features up.

        `X` saves computing the `inputs` again, if they are at hand.
        """
        panel, model = self._reaching_start(prices), self.fitted.forecaster
        rows = panel.between(self.fitted.start).index
        if model is None:
            return pd.Series(np.nan, rows, name="forecast")
        return model.predict(self.inputs(panel) if X is None else X, panel).reindex(rows)

    def weights(
        self, prices: pd.DataFrame | Panel, forecasts: pd.Series | None = None
    ) -> pd.Series:
        """The target weight on each of the same bars, to be filled at the next open."""
        panel = Panel.of(prices)
        if self.fitted.forecaster is None:
            return self.unfiltered_weights(panel)
        forecasts = self.forecast(panel) if forecasts is None else forecasts
        parameters = self.fitted.search.parameters
        return target_weights(self.strategy, forecasts, panel, parameters, self.terms)

    def unfiltered_weights(self, prices: pd.DataFrame | Panel) -> pd.Series:
        """For a rule, the weights on those bars if it took every trade."""
        panel, fit = self._reaching_start(prices), self.fitted
        if self.rule is None:
            raise DataError(
                f"strategy {self.strategy.name!r} is no rule, so has no trades to filter"
            )
        rows = panel.between(fit.start).index
        return unfiltered_weights(self.rule, rows, panel, fit.search.parameters, self.terms)

    def _reaching_start(self, prices: pd.DataFrame | Panel) -> Panel:
        panel, start = Panel.of(prices), self.fitted.start
        if (panel.times.tz is None) != (start.tz is None):
            raise DataError("these prices and the System's own must both have a time zone, or none")
        if panel.times[-1] < start:
            raise DataError(
                f"the prices end before {row_name(start)}, so inside the model's training period"
            )
        return panel

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a folder that `System.load` reads. Nothing in it is a pickle."""
        fit = self.fitted
        with new_folder(folder, overwrite) as new:
            super().write(new)
            fit.write(new)

    def write(self, folder: Path) -> None:
        """Write the settings and the fit, if there is one, into an existing folder."""
        super().write(folder)
        if self._fitted is not None:
            self.fitted.write(folder)

    @classmethod
    def load(cls, folder: str | Path) -> System:
        """Read what `save` wrote, or a run folder's latest System. This runs its plugins."""
        folder = Path(folder)
        read_system(folder)  # so that a folder of another kind is called that, before all else
        system = cls(folder / CONFIG)
        if PYTHON_OBJECT in repr((system.config.features, system.config.strategy)):
            raise DataError(
                f"{folder} used a function or table from Python, which a run folder cannot hold; "
                "put the code in a file, name that in the config, and run again"
            )
        known = {name: [value] for name, value in system.strategy.defaults.items()}
        for axis in Space(system.config.optimize, system.strategy).axes:
            known[axis.name] = [*axis.values, *known.get(axis.name, ())]
        system.fitted = Fit.read(folder, known)
        return system
