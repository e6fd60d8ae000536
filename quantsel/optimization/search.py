"""Choose parameters on in-sample forecasts, and measure how much the choosing flatters them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError
from quantsel.optimization.scoring import ForecastSource, Map, Scorer
from quantsel.optimization.space import (
    MAX_CANDIDATES,
    Axis,
    Candidate,
    Search,
    Space,
    upstream,
)
from quantsel.optimization.statistics import deflated_sharpe, overfit_probability
from quantsel.panel import Panel
from quantsel.progress import step
from quantsel.trading.builtin import load_strategy
from quantsel.trading.metrics import trades_made
from quantsel.trading.rules import FILTER, Rule
from quantsel.trading.strategies import section
from quantsel.trading.terms import DEFAULT_TERMS, Terms

DEFAULT_SEARCH = Search()
FIGURES = ("sharpe", "total_return", "max_drawdown", "trades", "rebalances", "turnover")
OPTUNA_BATCH = 8  # trials drawn together, so that their model settings can be fitted side by side


@dataclass(frozen=True, eq=False)
class SearchResult:
    """What a search chose. Every figure is in-sample.

    Attributes
    ----------
    parameters
        All the strategy's parameters, and the searched ones of other sections as "SECTION.NAME".
    searched
        The names of the parameters that were searched.
    candidates
        A row for each candidate: its searched parameters, then objective, score (the objective
        with its neighbours'), sharpe, total_return, max_drawdown, trades, rebalances, turnover,
        eligible and chosen.
    weights, in_sample
        The winner's target weights and metrics; None and empty if nothing was tried.
    deflated_sharpe
        The probability that the winner's true Sharpe ratio beats the best that luck would give.
    overfit_probability
        How often the best candidate on half the period falls in the worse half on the rest.
    note
        Why there is no winner, or "". The parameters are then the allowed ones nearest to the
        strategy's defaults.
    upstream
        The winner's searched parameters that forecasts depend on.
    """

    parameters: dict[str, Any]
    searched: list[str]
    candidates: pd.DataFrame
    weights: pd.Series | None
    in_sample: dict[str, Any]
    deflated_sharpe: float
    overfit_probability: float
    note: str
    upstream: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def skipped(cls, parameters: dict[str, Any]) -> "SearchResult":
        """Stand in for a search that had nothing to choose."""
        columns = ["objective", "score", *FIGURES, "eligible", "chosen"]
        return cls(parameters, [], pd.DataFrame(columns=columns), None, {}, np.nan, np.nan, "")

    @property
    def found(self) -> bool:
        """Whether any candidate traded enough to win."""
        return not self.note

    @property
    def model_params(self) -> dict[str, Any]:
        """The winner's model parameters, under the model's own names."""
        return section(self.parameters, "model")


def optimize(
    prices: pd.DataFrame | Panel,
    forecasts: ForecastSource,
    strategy: Callable[..., Any] | str,
    search: Search = DEFAULT_SEARCH,
    *,
    terms: Terms = DEFAULT_TERMS,
    seed: int = 0,
    map: Map = map,
) -> SearchResult:
    """Backtest candidates on `forecasts` and choose one. No price after them is read.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    forecasts
        Out-of-fold forecasts, or a function that makes them. It is given the upstream part of a
        candidate: its "model.", "features." and "label." keys and, for a rule, all but the
        filter's, since they change the labels. None searches a rule alone on all of `prices`.
    strategy
        A strategy, a rule or a name. A plugin is audited for look-ahead.
    search
        What to try and how to choose.
    terms
        Costs and trading rules.
    seed
        Seeds Optuna.
    map
        Called as `map(forecasts, upstream_parts)`; give your own to fit them in parallel.

    Returns
    -------
    SearchResult

    Examples
    --------
    >>> import quantsel as qs
    >>> @qs.rule(grid={"fall": [0.01, 0.02], "backtest.max_hold": [3, 5, 10]})
    ... def dip(bars, *, fall=0.02):
    ...     return bars["close"].pct_change() < -fall, None
    >>> len(optimize(qs.sample_prices().loc[:"2010"], None, dip).candidates)
    6
    """
    strategy, prices = load_strategy(strategy), Panel.of(prices, "searches")
    if forecasts is None and isinstance(strategy, Rule):
        for name in FILTER.keys() & (search.grid or {}).keys():
            raise ConfigError(f"{name} filters trades by a forecast, but there is no model")
        strategy = strategy.with_params(FILTER)
    space, scorer = Space(search, strategy), Scorer(prices, forecasts, strategy, terms, map)
    exhaustive = search.method == "grid" or not space.axes
    grid = list(space.grid()) if exhaustive else []
    with step("Searching parameters", len(grid) or search.trials) as advance:
        if exhaustive:
            scorer.score(grid, advance)
        else:
            _sample(space, scorer, search, seed, advance)

    figures, tried = scorer.figures(), scorer.candidates
    objective, eligible = _objective(figures, search)
    score = objective
    if search.prefer == "plateau" and space.axes:
        # A neighbour that barely trades is no support, however well its few trades did.
        support = np.where(eligible, objective, np.minimum(objective, 0.0))
        score = plateau(_positions(space.axes, tried), support, exhaustive)
    if eligible.any():
        best, note = int(np.lexsort((-objective, -score, ~eligible))[0]), ""
    else:
        best = _nearest_to_defaults(space, tried)
        most = trades_made(figures["trades"], figures["rebalances"]).max()
        note = (
            f"No candidate made {search.min_trades} trades in-sample (the most was "
            f"{most}), so the parameters nearest the defaults were kept."
        )
    scorer.audit(tried[best])

    shown = {name: figures[name] for name in FIGURES}
    marks = {"eligible": eligible, "chosen": np.arange(len(tried)) == best}
    results = pd.DataFrame({"objective": objective, "score": score, **shown, **marks})
    clashes = {name: f"{name}_result" for name in tried[0]}
    winner, traded = scorer.backtest(tried[best]), figures["trades"] > 0
    per_bar = figures["sharpe"][traded] / winner.market.bars_per_year**0.5
    return SearchResult(
        parameters=strategy.defaults | tried[best],
        searched=[axis.name for axis in space.axes],
        candidates=pd.DataFrame(tried).join(results.rename(columns=clashes)),
        weights=winner.market.panel.long(winner.weights, "weight"),
        in_sample=winner.metrics,
        deflated_sharpe=deflated_sharpe(pd.Series(winner.excess_returns), per_bar, len(tried)),
        overfit_probability=overfit_probability(figures["moments"][eligible]),
        note=note,
        upstream=upstream(tried[best], strategy),
    )


def plateau(positions: np.ndarray, objective: np.ndarray, on_grid: bool = True) -> np.ndarray:
    """Average each candidate with its neighbours, counting none above their median.

    The cap stops a lone peak from lifting itself or those beside it, while a cliff still counts.
    On a grid the neighbours are one step away; among sampled points they are the nearest.
    """
    from scipy.spatial import KDTree

    reach = 1.001 if on_grid else MAX_CANDIDATES / 2
    count = 2 * positions.shape[1] + 1
    _, nearest = KDTree(positions).query(positions, count, distance_upper_bound=reach)
    values = np.sort(np.append(objective, np.nan)[nearest], axis=1)  # absent ones sort last
    middle = (np.isfinite(values).sum(axis=1, keepdims=True) - 1) // 2
    return np.nanmean(np.minimum(values, np.take_along_axis(values, middle, axis=1)), axis=1)


def _objective(figures: dict[str, np.ndarray], search: Search) -> tuple[np.ndarray, np.ndarray]:
    name = "total_return" if search.objective == "return" else search.objective
    return figures[name], trades_made(figures["trades"], figures["rebalances"]) >= search.min_trades


def _positions(axes: list[Axis], candidates: list[Candidate]) -> np.ndarray:
    return np.column_stack([axis.positions([c[axis.name] for c in candidates]) for axis in axes])


def _nearest_to_defaults(space: Space, tried: list[Candidate]) -> int:
    distance = np.zeros(len(tried))
    for axis in space.axes:
        default = space.defaults.get(axis.name)
        if default in axis.values or (axis.ordered and isinstance(default, int | float)):
            distance += np.abs(_positions([axis], tried)[:, 0] - axis.positions([default]))
    return int(distance.argmin())


def _sample(
    space: Space, scorer: Scorer, search: Search, seed: int, advance: Callable[[], None]
) -> None:
    """Let Optuna's TPE sampler propose candidates. A repeated one is scored and counted once."""
    import optuna

    def draw(trial: optuna.Trial, axis: Axis) -> Any:
        if axis.continuous:
            low, high = axis.values[0], axis.values[-1]
            suggest: Any = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            return suggest(axis.name, low, high, log=axis.log)
        if axis.ordered:
            return axis.values[trial.suggest_int(axis.name, 0, len(axis.values) - 1)]
        return axis.values[trial.suggest_categorical(axis.name, range(len(axis.values)))]

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each new study
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    rows: dict[str, int] = {}
    for done in range(0, search.trials, OPTUNA_BATCH):
        trials = [study.ask() for _ in range(min(OPTUNA_BATCH, search.trials - done))]
        drawn = [{axis.name: draw(trial, axis) for axis in space.axes} for trial in trials]
        new = {repr(c): c for c in drawn if repr(c) not in rows and space.allows(c)}
        if new:
            rows |= {key: row for row, key in enumerate(new, len(rows))}
            scorer.score(list(new.values()), advance)
            objective, eligible = _objective(scorer.figures(), search)
        for trial, candidate in zip(trials, drawn, strict=True):
            row = rows.get(repr(candidate))
            study.tell(trial, objective[row] if row is not None and eligible[row] else -np.inf)
    if not rows:
        raise space.nothing_allowed()
