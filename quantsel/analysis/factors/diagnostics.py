"""`analyze`, and the tables and plots of what it finds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantsel.analysis.factors import charts
from quantsel.analysis.factors.cross_sections import MEASURES, CrossSections
from quantsel.analysis.factors.inputs import check_options, long_table, member_rows, require_panel
from quantsel.analysis.factors.tables import Averages, averages, joined
from quantsel.errors import ConfigError, DataError, unknown
from quantsel.panel import PRICE_COLUMNS, Panel, row_name
from quantsel.progress import step
from quantsel.wording import plural

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

HORIZONS, QUANTILES = (1, 5, 20), 5
MOST_GROUPS = 1_000
_NO_GROUPS = [*PRICE_COLUMNS, "volume", "member"]
PERIODS = {"year": "Y", "quarter": "Q", "month": "M"}


def analyze(
    X: Any,
    prices: pd.DataFrame | Panel,
    horizons: Sequence[int] | int = HORIZONS,
    *,
    quantiles: int = QUANTILES,
) -> Diagnostics:
    """Measure how each feature ranks the members' returns, from the next open that can be traded.

    Parameters
    ----------
    X
        A Series or table indexed by (time, symbol), one feature as a table of times by symbols,
        or a dict of single features by name. Each value must be known at its bar's close.
    prices
        A panel. Cut it at the end of the training period to keep the rest unseen.
    horizons
        How many bars each return is held for.
    quantiles
        How many groups the members are sorted into on each date.

    Returns
    -------
    Diagnostics
        Its `summary()` has a row for each feature.

    Examples
    --------
    >>> import quantsel as qs
    >>> bars = qs.sample_prices("nasdaq")
    >>> prices = qs.load_prices({"NASDAQ": bars, "SP500": qs.sample_prices("sp500")})
    >>> momentum = prices["close"].unstack().pct_change(20)
    >>> summary = qs.analyze({"momentum": momentum}, prices, horizons=[1, 5]).summary()
    >>> summary[["rank_ic_5", "rank_ic_error_5"]].round(2)
              rank_ic_5  rank_ic_error_5
    feature
    momentum       0.03             0.02
    """
    horizons, quantiles = check_options(horizons, quantiles)
    panel = require_panel(prices)
    diagnostics = Diagnostics(long_table(X, panel), panel, horizons, quantiles)
    first = diagnostics.times[0]
    if horizons[-1] + 1 > (left := (panel.times > first).sum()):
        raise DataError(
            f"no return over {plural(horizons[-1], 'bar')} is known, since the prices end "
            f"{plural(left, 'bar')} after {row_name(first)}; use shorter horizons"
        )
    return diagnostics


class Diagnostics:
    """What `analyze` finds. Figures are worked out when first asked for, and then kept.

    `by` is "year", "quarter", "month", or a field of the prices such as "industry", within whose
    values the members are then ranked. A `horizon` that is left out is `main_horizon`.

    Attributes
    ----------
    features, times, horizons, quantiles
        What was measured.
    main_horizon
        The middle one, or in a run its label's.
    bars
        The place of each of those times among the prices' own.
    notes
        What the user should know about the input.
    """

    level = 0.05

    def __init__(self, X: pd.DataFrame, panel: Panel, horizons: list[int], quantiles: int) -> None:
        self._X, self._panel = X, panel
        self._rows, self._positions, self.notes = member_rows(X, panel)
        self._tables: dict[str | None, pd.DataFrame] = {}
        self.features = X.columns.to_flat_index().rename("feature")
        self.horizons, self.quantiles = horizons, quantiles
        self.main_horizon = horizons[(len(horizons) - 1) // 2]
        self.bars = np.flatnonzero(np.bincount(panel.cells[0][self._rows]))
        self.times = panel.times[self.bars]

    def summary(self, by: str | None = None) -> pd.DataFrame:
        """A row for each feature, or each (group, feature). Columns are named as in `rank_ic_5`."""
        table = self._table(by).drop(columns=range(1, self.quantiles + 1), level="measure")
        return table.set_axis([f"{name}_{horizon}" for name, horizon in table], axis=1)

    def decay(self, measure: str = "rank_ic", by: str | None = None) -> pd.DataFrame:
        """One of the summary's measures, with a column for each horizon."""
        table = self._table(by)
        if measure not in (names := table.columns.unique("measure")[: -self.quantiles]):
            raise ConfigError(unknown("measure", measure, names))
        return table.xs(measure, axis=1)

    def quantile_returns(self, horizon: int | None = None, by: str | None = None) -> pd.DataFrame:
        """Each quantile's mean return less the members' mean. Quantile 1 has the lowest values."""
        table = self._table(by).xs(self._horizon(horizon), axis=1, level="horizon")
        return table[list(range(1, self.quantiles + 1))].rename_axis(columns="quantile")

    def by_date(self, measure: str | int = "rank_ic", horizon: int | None = None) -> pd.DataFrame:
        """Times by features, of ic, rank_ic, spread, turnover, autocorrelation or a quantile."""
        names = [*MEASURES, *range(1, self.quantiles + 1)]
        if measure not in names:
            raise ConfigError(unknown("measure", measure, names))
        place = self.horizons.index(self._horizon(horizon))
        figures = self._figures[:, place, names.index(measure)]
        return pd.DataFrame(figures.T.astype(float), self.times, self.features)

    def strongest(self, horizon: int | None = None) -> pd.Index:
        """The features in order of the evidence that their rank IC is not zero."""
        return self.decay("raw_p_value")[self._horizon(horizon)].sort_values(kind="stable").index

    @property
    def significant(self) -> list[Hashable]:
        """The features with a rank IC beyond luck at 5%, allowing for all features and horizons."""
        passed = self.decay("p_value").min(axis=1).sort_values(kind="stable") <= self.level
        return passed.index[passed].tolist()

    @property
    def headline(self) -> str:
        """The finding in a few words."""
        count, tested = len(self.significant), plural(len(self.features), "feature")
        return (
            f"{count or 'None'} of {tested} {'rank' if count > 1 else 'ranks'} returns beyond luck"
        )

    @property
    def groupings(self) -> list[str]:
        """What `by` can be."""
        return [*PERIODS, *self._panel.frame.columns.drop(_NO_GROUPS, errors="ignore")]

    def plot(
        self,
        kind: str = "rank_ic",
        features: Iterable[Hashable] | None = None,
        horizon: int | None = None,
    ) -> Figure:
        """Plot rank_ic, spread, quantiles, decay or turnover, by default of the strongest features.

        Any other `kind` is a `by`, and gives a map of the rank IC in each group.
        """
        from plotly.graph_objects import Figure

        if kind not in (kinds := [*charts.CHARTS, *self.groupings]):
            raise ConfigError(unknown("plot", kind, kinds))
        horizon = self._horizon(horizon)
        if features is None:
            names = list(self.strongest(horizon))
            names = names[: charts.MOST_LINES if kind in charts.CHARTS else charts.MOST_MAPPED]
        else:
            names = [features] if isinstance(features, str) else list(features)
        for name in names:
            if name not in self.features:
                raise ConfigError(unknown("feature", name, self.features))
        draw = charts.CHARTS.get(kind, partial(charts.group_map, by=kind))
        return Figure(draw(self, names, horizon))

    def _horizon(self, horizon: int | None) -> int:
        if horizon is not None and horizon not in self.horizons:
            raise ConfigError(f"horizon {horizon!r} was not analyzed; choose from {self.horizons}")
        return horizon or self.main_horizon

    @property
    def _columns(self) -> list[np.ndarray]:
        return [column.to_numpy() for _, column in self._X.items()]

    @cached_property
    def _sections(self) -> CrossSections:
        return CrossSections.of(self._panel, self._rows, self._positions, self.horizons)

    @cached_property
    def _figures(self) -> np.ndarray:
        with step(f"Analyzing {plural(len(self.features), 'feature')}"):
            return self._sections.measure(self._columns, self.quantiles)

    def _table(self, by: str | None) -> pd.DataFrame:
        if by not in self._tables:
            if by is None:
                index, found = self.features, [averages(self._figures, self.bars, self.horizons)]
            else:
                groups = dict(self._groups(by))
                index = pd.MultiIndex.from_product(
                    [list(groups), self.features], names=[by, "feature"]
                )
                found = list(groups.values())
            self._tables[by] = joined(found, index, self.horizons)
        return self._tables[by]

    def _groups(self, by: str) -> Iterator[tuple[Hashable, Averages]]:
        if by not in self.groupings:
            advice = "load_prices keeps a field only if `fields` names it"
            raise ConfigError(f"{unknown('grouping', by, self.groupings)} ({advice})")
        if by in PERIODS:
            periods = self.times.tz_localize(None).to_period(PERIODS[by])
            keys = pd.Series(periods.year if by == "year" else periods.astype(str))
            for key, dates in keys.groupby(keys).indices.items():
                yield key, averages(self._figures[..., dates], self.bars[dates], self.horizons)
            return
        keys = self._panel.frame[by].iloc[self._rows].reset_index(drop=True)
        if not 0 < (count := keys.nunique()) <= MOST_GROUPS:
            raise DataError(f"{by!r} has {count:,} values, but groups number 1 to {MOST_GROUPS:,}")
        columns = self._columns
        with step(f"Analyzing by {by}", count) as advance:
            for key, rows in keys.groupby(keys, observed=True).indices.items():
                part = self._sections.subset(rows)
                figures = part.measure(columns, self.quantiles)
                yield key, averages(figures, part.dates, self.horizons)
                advance()

    def __repr__(self) -> str:
        span = f"{row_name(self.times[0])} to {row_name(self.times[-1])}"
        return f"<Diagnostics of {plural(len(self.features), 'feature')}, {span}>"
