import numpy as np
import pandas as pd
import pytest

import quantsel as qs
from quantsel.report import render_diagnostics, render_report
from tests.markets import ragged_panel, random_bars

MARKUP = '</script><img src=x onerror="alert(1)"><b>$x$ %{y}'
CONFIG = {
    "features": {"preset": "none", "formulas": {"tip": "tip", "size": "volume", "level": "close"}},
    "label": {"kind": "excess_return", "horizon": 2},
    "strategy": {"name": "top_k", "params": {"k": 3, "smoothing": 1}},
    "model": {"params": {"n_estimators": 5}},
}


@pytest.fixture(scope="module")
def prices():
    """The field `tip` knows something of the return after the next open."""
    prices = ragged_panel(400, 24)
    opens, rng = prices["open"].groupby("symbol"), np.random.default_rng(0)
    coming = (opens.shift(-2) / opens.shift(-1) - 1).fillna(0)
    industry = np.where(prices.index.codes[1] % 2, MARKUP, "oil")
    return prices.assign(tip=20 * coming + rng.normal(size=len(prices)), industry=industry)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_shows_the_figures_and_keeps_names_as_text(show, prices, width):
    X = pd.DataFrame({"size": prices["volume"], MARKUP: prices["tip"], "flat": 1.0})
    found = qs.analyze(X, prices)
    html = render_diagnostics(found, title=MARKUP, by=["year", "industry"], notes=[MARKUP])
    page = show(html, width)
    assert page.inner_text("h1") == page.inner_text("#finding li") == MARKUP
    assert "1 of 3 features" in page.inner_text("#finding")
    assert page.locator("#features td.name b").all_inner_texts() == [MARKUP, "size", "flat"]
    assert page.locator("#features .pill").first.inner_text() == f"{found.decay().iat[1, 0]:.3f}"
    assert page.locator(".legendtext").first.text_content().startswith("</script><img src")
    assert page.locator(".chart").count() == 7
    assert page.locator("main img").count() == 0


def test_a_panel_run_shows_its_forecast_and_core_on_the_holdout(show, prices):
    result = qs.run(CONFIG, prices=prices)
    start = result.windows[0].test_start
    X = {"(forecast)": result.forecasts, "tip": prices["tip"].loc[start:]}
    expected = qs.analyze(X, prices, [1, 2, 5, 20]).summary()
    pd.testing.assert_frame_equal(result.diagnostics.summary(), expected, atol=1e-6)
    page = show(render_report(result))
    assert page.locator("#diagnostics td.name b").all_inner_texts() == list(X)
    assert "Spread, 2 bars" in page.inner_text("#diagnostics")


def test_a_walk_forward_shows_the_first_core_on_every_test_period(prices):
    result = qs.run(CONFIG | {"walk_forward": {"train": 250, "test": 100}}, prices=prices)
    assert list(result.diagnostics.times) == list(prices.index.unique("time")[250:])
    assert "first window's core" in " ".join(render_report(result).replace("&#39;", "'").split())


def test_a_holdout_shorter_than_a_horizon_leaves_that_horizon_out(prices):
    result = qs.run(CONFIG | {"split": {"train_size": 0.96}, "selection": False}, prices=prices)
    assert result.diagnostics.horizons == [1, 2, 5]
    assert set(result.diagnostics.features) == {"(forecast)", "tip", "size", "level"}


def test_the_report_is_at_the_horizon_that_a_search_chose(prices):
    result = qs.run(CONFIG | {"optimize": {"grid": {"label.horizon": [3, 4]}}}, prices=prices)
    assert f"Spread, {result.parameters['label.horizon']} bars" in render_report(result)


def test_one_symbol_has_none():
    config = {"features": {"preset": "small"}, "selection": False, "model": CONFIG["model"]}
    assert qs.run(config, prices=random_bars(400)).diagnostics is None
