from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from quantsel.report import formats
from quantsel.report.performance import monthly_returns, thin
from quantsel.report.search import search_charts


@pytest.mark.parametrize("length", [10, 2001, 12_345, 100_000])
def test_thinning_keeps_the_ends_and_the_extremes(length):
    curve = pd.Series(np.random.default_rng(length).normal(size=length))
    kept = thin(curve)
    assert len(kept) <= 2002
    assert kept.index.is_monotonic_increasing
    assert {0, length - 1, curve.idxmin(), curve.idxmax()} <= set(kept.index)


def test_months_and_years_compound():
    times = pd.to_datetime(["2020-01-02", "2020-01-03", "2020-03-02", "2021-12-31"])
    table = monthly_returns(pd.Series([0.1, 0.1, -0.5, 0.2], times))
    assert table.loc[2020].dropna().to_dict() == pytest.approx({1: 0.21, 3: -0.5, "year": -0.395})
    assert table.loc[2021].dropna().to_dict() == pytest.approx({12: 0.2, "year": 0.2})


def search_of(candidates, objective, eligible=True):
    marks = {"objective": objective, "chosen": objective == objective.max(), "eligible": eligible}
    return SimpleNamespace(searched=list(candidates), candidates=candidates.assign(**marks))


def test_one_parameter_is_a_line_in_its_own_order():
    grid = pd.DataFrame({"window": [100, 5, 20]})
    surface, (profile,) = search_charts(search_of(grid, pd.Series([1.0, 2.0, 3.0])), "Sharpe")
    figure = Figure(profile)
    assert surface is None
    assert figure.layout.xaxis.ticktext == ("5", "20", "100")
    assert figure.data[0].y == (2.0, 3.0, 1.0)
    assert (figure.data[-1].x, figure.data[-1].y) == ((1,), (3.0,))


def test_the_map_shows_the_two_parameters_that_matter_most():
    rows = product([0, 1], ["long", None], [1, 2, 3])
    grid = pd.DataFrame(rows, columns=["slight", "side", "size"])
    objective = 10 * grid["size"] + 4 * (grid["side"] == "long") + grid["slight"]
    surface, profiles = search_charts(search_of(grid, objective, grid["size"] > 1), "Sharpe")
    figure = Figure(surface)
    assert (figure.layout.xaxis.title.text, figure.layout.yaxis.title.text) == ("size", "side")
    assert figure.layout.yaxis.ticktext == ("long", "none")
    np.testing.assert_array_equal(figure.data[0].z, [[np.nan, 25, 35], [np.nan, 21, 31]])
    assert (figure.data[1].x, figure.data[1].y) == ((2,), (0,))
    assert len(profiles) == 3


def test_sampled_parameters_are_grouped_into_ranges():
    grid = pd.DataFrame(np.random.default_rng(0).uniform(size=(500, 2)), columns=["a", "b"])
    surface, _ = search_charts(search_of(grid, 2 * grid["a"] + grid["b"]), "Sharpe")
    cells = np.array(Figure(surface).data[0].z)
    assert cells.shape == (8, 8)
    assert (np.diff(np.nanmean(cells, axis=0)) > 0).all()


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (formats.percent, -0.0001, "0.0%"),
        (formats.percent, -0.25, f"{formats.MINUS}25.0%"),
        (formats.percent, np.nan, formats.DASH),
        (formats.probability, 1e-9, "< 0.001"),
        (formats.basis_points, 0.0005, "5 bp"),
        (formats.basis_points, np.inf, "> 500 bp"),
        (formats.moment, pd.Timestamp("2020-01-10"), "2020-01-10"),
        (formats.moment, pd.Timestamp("2020-01-10 10:00"), "2020-01-10 10:00"),
        (formats.moment, pd.Timestamp("2020-01-10 00:00:05"), "2020-01-10 00:00:05"),
        (formats.setting, 1234567.8, "1,234,568"),
        (formats.setting, True, "true"),
    ],
)
def test_formats(function, value, text):
    assert function(value) == text
