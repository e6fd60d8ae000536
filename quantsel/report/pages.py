"""Fill the page templates. Everything is escaped, and the page fetches nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from inspect import getmembers, isfunction
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from quantsel.output import yaml_text
from quantsel.report import formats
from quantsel.report.diagnostics import diagnostics_view
from quantsel.report.features import dependence_charts, status_chart
from quantsel.report.performance import cost_chart, equity_chart, monthly_returns
from quantsel.report.search import search_charts
from quantsel.selection.plots import clusters_chart, history_chart, importance_chart
from quantsel.wording import plural

if TYPE_CHECKING:
    from quantsel.analysis.factors import Diagnostics
    from quantsel.result import RunResult
    from quantsel.selection.evidence import Evidence

MOST_FEATURES = 2000
MOST_TRADES = 200
MEASURES = {
    "qlike": "QLIKE loss",
    "qlike_ratio": "QLIKE over the baseline's",
    "rank_ic": "Rank IC",
    "ic": "IC",
    "auc": "AUC",
    "r2": "R²",
    "calibration": "Calibration slope",
}
# Read as a file, because `plotly.offline.get_plotlyjs` imports IPython on the way.
LIBRARY = files("plotly") / "package_data" / "plotly.min.js"


def render_report(result: RunResult) -> str:
    """The report of one run, as a page that opens offline.

    Returns
    -------
    str
        The HTML.

    Examples
    --------
    >>> import quantsel as qs
    >>> config = {"features": {"names": ["rsi"]}, "selection": False}
    >>> "</html>" in render_report(qs.run(config, prices=qs.sample_prices().loc["2016":]))
    True
    """
    if result.is_universe:
        return _render_universe(result)
    window = result.windows[-1]
    objective = result.config["optimize"]["objective"].capitalize()
    surface, profiles = search_charts(window.search, objective)
    stability = result.stability.rename(columns=formats.moment)
    symbol = result.provenance.get("universe_symbol")
    return _render(
        "run.html",
        in_universe=symbol is not None,
        title=symbol or _subject(result),
        result=result,
        window=window,
        curves={result.headings[key]: one.metrics for key, one in result.performances.items()},
        equity=equity_chart(result),
        screen=window.evidence and _screen(window.evidence, result.descriptions),
        stability=status_chart(stability) if stability.shape[1] > 1 else None,
        factors=result.diagnostics
        and diagnostics_view(result.diagnostics, result.descriptions, sort=False),
        measures=MEASURES,
        objective=objective,
        surface=surface,
        profiles=profiles,
        costs=cost_chart(result),
        months=monthly_returns(result.returns),
        trades=result.trades.iloc[::-1].head(MOST_TRADES).to_dict("records"),
    )


def render_selection(evidence: Evidence, *, title: str, notes: Sequence[str] = ()) -> str:
    """The page of one screen on its own.

    Returns
    -------
    str
        The HTML.

    Examples
    --------
    >>> import quantsel as qs
    >>> X = qs.build_features(qs.sample_prices().loc["2016":], names=["rsi", "natr"]).dropna()
    >>> selector = qs.BorutaShap(random_state=0).fit(X, X.iloc[:, 0] > X.iloc[:, 0].median())
    >>> "My screen" in render_selection(selector.evidence_, title="My screen")
    True
    """
    return _render("selection.html", title=title, notes=notes, screen=_screen(evidence, {}))


def render_diagnostics(
    diagnostics: Diagnostics,
    *,
    title: str = "Features",
    by: Sequence[str] = ("year",),
    descriptions: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> str:
    """The page of what `analyze` found, with a map of the rank IC for each of `by`.

    Returns
    -------
    str
        The HTML.

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices("indices").loc["2016":]
    >>> found = qs.analyze(qs.build_features(prices, names=["rsi"]), prices, quantiles=2)
    >>> "My factors" in render_diagnostics(found, title="My factors")
    True
    """
    view = diagnostics_view(diagnostics, descriptions or {}, [by] if isinstance(by, str) else by)
    return _render("diagnostics.html", title=title, view=view, notes=[*notes, *diagnostics.notes])


def _render_universe(result: RunResult) -> str:
    """The page of a universe, which links to its symbols' own."""
    statuses = result.selection["status"].unstack("symbol").reindex(result.features.index)
    return _render(
        "universe.html",
        title=f"Universe of {plural(len(result.symbols), 'symbol')}",
        result=result,
        feature_rows=result.features.head(MOST_FEATURES).reset_index().to_dict("records"),
        statuses=None if statuses.empty else status_chart(statuses),
    )


def _screen(evidence: Evidence, descriptions: Mapping[str, str]) -> dict[str, Any]:
    summary = evidence.summary
    members = summary.index.groupby(summary["cluster"].to_numpy()).values()
    return {
        "evidence": evidence,
        "counts": summary["status"].value_counts().to_dict(),
        "rows": summary.head(MOST_FEATURES).rename_axis("feature").reset_index().to_dict("records"),
        "descriptions": descriptions,
        "groups": sorted(
            (list(names) for names in members if len(names) > 1),
            key=lambda names: summary.at[names[0], "rank"],
        ),
        "importance": importance_chart(evidence, top=25),
        "history": history_chart(evidence),
        "clusters": clusters_chart(evidence),
        "dependence": dependence_charts(evidence),
    }


def _subject(result: RunResult) -> str:
    """Name what was traded, as briefly as the config allows."""
    if result.prices.index.nlevels > 1:
        symbols = result.prices.index.unique("symbol")
        return ", ".join(map(str, symbols)) if len(symbols) <= 4 else f"{len(symbols):,} symbols"
    data = result.config.get("data") or {}
    source = data.get("symbols") or data.get("path") or str(data.get("sample") or "").upper()
    return formats.short_name(source[0] if isinstance(source, list) else source) or "Backtest"


def _render(template: str, in_universe: bool = False, **values: Any) -> str:
    # The chart library is 5 MB, so the pages of a universe's symbols share one copy beside them.
    plotly = None if in_universe else LIBRARY.read_text(encoding="utf-8")
    return _environment().get_template(template).render(values, plotly=plotly)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("quantsel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= dict(getmembers(formats, isfunction), yaml_text=yaml_text, plural=plural)
    # Charts are embedded as JavaScript, where NaN is a number like any other.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
