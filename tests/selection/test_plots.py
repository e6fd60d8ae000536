import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError
from quantsel.selection import BorutaShap
from quantsel.selection.plots import STATUS_COLOURS, label


@pytest.fixture(scope="module", params=["holdout", "zones", "classic"])
def selector(request):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 6)), columns=["<b>a</b>", *"bcdef"])
    X = X.assign(copy=X["<b>a</b>"] + 0.01 * X["f"], flat=1.0)
    y = X["<b>a</b>"] + X["b"] + rng.normal(size=500) > 0
    return BorutaShap(method=request.param, max_iter=15, random_state=0).fit(X, y)


def test_importance_shows_each_score_in_its_decisions_colour(selector):
    figure, summary = selector.plot_importance(top=5), selector.summary()
    *bars, shadows, threshold = figure.data
    drawn = {
        row: (x, bar.marker.color) for bar in bars for row, x in zip(bar.y, bar.x, strict=True)
    }
    rows = enumerate(summary.head(5).itertuples())
    assert drawn == {row: (one.score, STATUS_COLOURS[one.status]) for row, one in rows}
    assert figure.layout.yaxis.ticktext == (*map(label, summary.index[:5]), "shadows")
    assert list(shadows.x) == selector.evidence_.best_shadow.tolist()
    assert threshold.x[0] == selector.evidence_.threshold


def test_history_ends_with_the_final_decisions(selector):
    counts = {bar.name: bar.y for bar in selector.plot_history().data}
    assert set(np.sum(list(counts.values()), axis=0)) == {8}
    assert counts["confirmed"][-1] == len(selector.confirmed_)


def test_near_copies_are_outlined(selector):
    layout = selector.plot_clusters().layout
    (box,) = layout.shapes
    inside = layout.yaxis.ticktext[int(box.y0 + 0.5) : int(box.y1 + 0.5)]
    assert set(inside) == {"&lt;b&gt;a&lt;/b&gt;", "copy"}


def test_top_must_be_positive(selector):
    with pytest.raises(ConfigError, match="top must be"):
        selector.plot_importance(top=0)


def test_long_names_keep_both_ends_and_never_split_an_escape():
    assert label("a" * 50 + "<window>", 12) == "aaa…&lt;window&gt;"


@pytest.mark.parametrize("names", [[0, 1], [("rsi", 7), ("rsi", 14)]])
def test_names_need_not_be_text(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=pd.Index(names))
    selector = BorutaShap(n_trials=2, random_state=0).fit(X, X.iloc[:, 0] > 0)
    assert selector.plot_importance().layout.yaxis.ticktext[0] == str(names[0])
    assert set(selector.plot_clusters().layout.yaxis.ticktext) == set(map(str, names))
