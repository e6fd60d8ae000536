import numpy as np
import pandas as pd
import pytest

from quantsel.errors import DataError
from quantsel.trading import Terms, evaluate, load_strategy, target_weights
from tests.markets import ragged_panel

PRICES = ragged_panel(80, 24)
PRICES["industry"] = [["Oil", "Food", "Food"][int(s[1:]) % 3] for _, s in PRICES.index]
NOISE = pd.Series(np.random.default_rng(0).normal(size=len(PRICES)), PRICES.index)
BOOKS = ("top_k", "quantile", "rank")


def weights_for(name, forecasts, **parameters):
    forecasts = np.array(forecasts, float)
    prices = ragged_panel(*forecasts.shape, ragged=False)
    given = pd.Series(forecasts.ravel(), prices.index)
    found = target_weights(load_strategy(name), given, prices, parameters, Terms(max_leverage=2))
    return found.unstack().to_numpy()


ROW = [[5, 1, 4, 2, 3]]


@pytest.mark.parametrize(
    ("name", "forecasts", "parameters", "expected"),
    [
        ("quantile", ROW, {}, [[0.5, -0.5, 0, 0, 0]]),
        ("quantile", ROW, {"share": 0.4, "leverage": 2}, [[0.5, -0.5, 0.5, -0.5, 0]]),
        ("quantile", ROW, {"share": 0.4, "side": "long"}, [[0.5, 0, 0.5, 0, 0]]),
        ("quantile", ROW, {"cap": 0.1}, [[0.1, -0.1, 0, 0, 0]]),
        ("rank", ROW, {"leverage": 1.2}, [[0.4, -0.4, 0.2, -0.2, 0]]),
        ("rank", ROW, {"cap": 0.2}, [[0.2, -0.2, 1 / 6, -1 / 6, 0]]),
        ("rank", [[1, np.nan, 2, 2]], {}, [[-0.5, 0, 0.25, 0.25]]),
        ("rank", [[1, 1, 1]], {}, [[0, 0, 0]]),
        ("top_k", [[7, 7, 7, 1]], {"k": 1, "buffer": 1}, [[1 / 3] * 3 + [0]]),
        (
            "top_k",
            [[3, 2, 1], [2, 3, 1], [1, 3, 2], [3, 2, 1]],
            {"k": 1, "buffer": 1},
            [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]],
        ),
    ],
)
def test_weights(name, forecasts, parameters, expected):
    np.testing.assert_allclose(weights_for(name, forecasts, **parameters), expected, atol=1e-12)


@pytest.mark.parametrize("name", BOOKS)
def test_only_the_order_of_a_raw_factor_counts(name):
    book = load_strategy(name)
    raw = target_weights(book, 1e6 * np.exp(NOISE), PRICES)
    np.testing.assert_allclose(raw, target_weights(book, NOISE, PRICES))


@pytest.mark.parametrize("cap", [None, 0.06])
@pytest.mark.parametrize("name", BOOKS)
def test_a_neutral_book_nets_to_zero_in_each_industry(name, cap):
    prices = PRICES[PRICES.index.get_level_values(1).map(lambda s: int(s[1:]) % 4 != 3)]
    prices = prices.loc[: prices.index[-1][0] - pd.Timedelta(days=45)]  # before any delisting
    tilted = NOISE[prices.index] + 5 * (prices["industry"] == "Oil")
    book = load_strategy(name, {"side": "long_short", "cap": cap})
    plain, neutral = (
        target_weights(book, tilted, prices, {"neutral": f}) for f in (None, "industry")
    )
    groups = [prices.index.get_level_values(0), prices["industry"]]
    assert plain.groupby(groups).sum().abs().min() > 0.05
    np.testing.assert_allclose(neutral.groupby(groups).sum(), 0, atol=1e-12)
    if cap:
        assert neutral.abs().max() == pytest.approx(cap)
    else:
        np.testing.assert_allclose(neutral.abs().groupby(level=0).sum(), 1)
    assert book.fields({"neutral": "industry"}) == ["industry"]


def test_a_buffer_cuts_turnover_and_keeps_the_number_of_names():
    slow = NOISE.groupby(level=1).transform(lambda own: own.ewm(span=10).mean())
    loose, tight = (
        target_weights(load_strategy("quantile"), slow, PRICES, {"buffer": b}) for b in (1, 0)
    )
    np.testing.assert_allclose(loose.abs().max(), tight.abs().max())
    turnover = [evaluate(PRICES, weights).metrics["turnover"] for weights in (loose, tight)]
    assert turnover[0] < 0.7 * turnover[1]


def test_leverage_needs_room_and_a_field_must_exist():
    with pytest.raises(DataError, match="max_leverage"):
        target_weights(load_strategy("rank"), NOISE, PRICES, {"leverage": 2})
    with pytest.raises(DataError, match="did you mean 'industry'"):
        target_weights(load_strategy("rank"), NOISE, PRICES, {"neutral": "indstry"})
