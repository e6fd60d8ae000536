import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError, LookAheadError, PluginError
from quantsel.labels import KINDS, build_labels, label_kind, make_labels, uniqueness_weights
from quantsel.lookahead import find_leaks
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize(
    ("columns", "entry", "price", "delay"),
    [
        (["open", "close"], "next_open", "open", 1),
        (["close"], "next_open", "close", 1),
        (["open", "close"], "close", "close", 0),
    ],
)
def test_labels_run_from_fill_to_fill(horizon, columns, entry, price, delay):
    prices = random_bars(60, columns=columns)
    fills = prices[price].shift(-delay)
    change = fills.shift(-horizon) / fills - 1
    steps = [np.log(fills.shift(-k - 1) / fills.shift(-k)) for k in range(horizon)]
    expected = {
        "return": change,
        "direction": (change > 0).astype(float).where(change.notna()),
        "volatility": np.sqrt(np.mean(np.square(steps), axis=0)),
    }
    for kind, values in expected.items():
        labels = build_labels(prices, kind, horizon=horizon, entry=entry)
        same(labels.values, values)
        assert labels.end_time.equals(prices.index.to_series().shift(-horizon - delay))
        assert labels.task == ("classification" if kind == "direction" else "regression")


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_panel_is_labelled_symbol_by_symbol(kind):
    prices = ragged_panel()
    labels = make_labels(prices, kind)
    for symbol in prices.index.unique("symbol"):
        same(labels.xs(symbol, level=1), make_labels(prices.xs(symbol, level=1), kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("entry", ["next_open", "close"])
def test_each_label_is_settled_by_its_end_time(kind, entry):
    prices = ragged_panel(150)
    end_time = build_labels(prices, kind, entry=entry).end_time
    assert not find_leaks(lambda p: make_labels(p, kind, entry=entry), prices, known_at=end_time)


def walk_the_path(prices, row, horizon, width, window):
    """The triple barrier, one price at a time."""
    returns = np.log(prices["close"]).diff().iloc[row - window + 1 : row + 1]
    reach = width * np.sqrt(horizon * (returns**2).mean())
    bars = list(prices.iloc[row + 1 : row + horizon + 2].itertuples())
    entry = getattr(bars[0], "open", bars[0].close)

    def side(price):
        return int(price >= entry * np.exp(reach)) - int(price <= entry / np.exp(reach))

    for bar in bars:
        if side(first := getattr(bar, "open", bar.close)) or bar is bars[-1]:
            return side(first), bar.Index
        touched = {side(getattr(bar, name, first)) for name in ("high", "low")} - {0}
        if touched:
            return (touched.pop() if len(touched) == 1 else np.sign(bar.close - entry)), bar.Index
    raise AssertionError


@pytest.mark.parametrize("columns", [["open", "high", "low", "close"], ["close"]])
@pytest.mark.parametrize(("horizon", "width", "window"), [(5, 1.0, 20), (3, 0.2, 10), (1, 1.0, 5)])
def test_triple_barrier_matches_a_plain_loop(columns, horizon, width, window):
    prices = random_bars(150, columns=columns)
    options = {"horizon": horizon, "barrier": width, "volatility_window": window}
    labels = build_labels(prices, "triple_barrier", **options)
    assert labels.values.iloc[:window].isna().all()
    assert labels.values.nunique() >= 2
    for row in range(window, 150 - horizon - 1):
        expected = walk_the_path(prices, row, horizon, width, window)
        assert (labels.values.iloc[row], labels.end_time.iloc[row]) == expected


def test_excess_return_over_the_cross_section():
    prices = ragged_panel(ragged=False)
    plain = make_labels(prices, "return")
    same(make_labels(prices, "excess_return"), plain - plain.groupby("time").transform("mean"))


def test_excess_return_over_a_benchmark(tmp_path):
    prices = ragged_panel(ragged=False)
    stock, market = prices.xs("S0", level=1), prices.xs("S1", level=1)
    expected = make_labels(stock, "return") - make_labels(market, "return")
    market.to_csv(tmp_path / "market.csv")
    same(make_labels(prices, "excess_return", benchmark="S1").xs("S0", level=1), expected)
    same(make_labels(stock, "excess_return", benchmark=market), expected)
    same(make_labels(stock, "excess_return", benchmark=tmp_path / "market.csv"), expected)
    short = make_labels(stock, "excess_return", benchmark=market.iloc[50:100])
    assert short.dropna().index.equals(stock.index[49:94])


def test_a_benchmark_must_cover_the_same_hours():
    with pytest.raises(DataError, match="opens"):
        make_labels(random_bars(), "excess_return", benchmark=random_bars(columns=["close"]))
    with pytest.raises(DataError, match="same length, stamps and period"):
        make_labels(random_bars(), "excess_return", benchmark=random_bars(start="1990"))
    with pytest.raises(DataError, match="same length, stamps and period"):
        make_labels(random_bars(freq="4h"), "excess_return", benchmark=random_bars())


def test_a_users_label_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def rise(bars, horizon):\n    return bars['close'].shift(-horizon) > bars['close']\n"
    )
    prices = ragged_panel()
    labels = build_labels(prices, f"{tmp_path}/mine.py:rise", horizon=3)
    known = labels.values.notna()
    same(labels.values[known], make_labels(prices, horizon=3, entry="close")[known])
    assert known.equals(make_labels(prices, horizon=3).notna())
    assert (labels.kind.name, labels.task) == ("rise", "classification")


def test_a_users_label_is_held_to_its_end_time():
    prices = random_bars()
    later = prices.index.to_series().shift(-20)
    with pytest.raises(LookAheadError, match="reaches past its end time"):
        make_labels(prices, lambda bars: bars["close"].shift(-20), horizon=5)
    labels = build_labels(prices, lambda b: (b["close"].shift(-20), b.index.to_series().shift(-20)))
    assert labels.end_time.equals(later)
    assert labels.task == "regression"


def test_average_uniqueness_has_the_reference_values():
    days = random_bars(6).index
    sparse = pd.Series(days[[2, 3, 5]], days[[0, 2, 4]])
    same(uniqueness_weights(sparse.reindex(days))[sparse.index], [5 / 6, 3 / 4, 1])


def test_uniqueness_matches_a_count_within_each_symbol():
    end_time = build_labels(ragged_panel(120), "triple_barrier").end_time
    weights = uniqueness_weights(end_time)
    for symbol in ("S1", "S3"):
        own = end_time.xs(symbol, level=1)
        covers = np.array([(own.index >= start) & (own.index <= end) for start, end in own.items()])
        shares = (covers / np.maximum(covers.sum(axis=0), 1)).sum(axis=1)
        same(weights.xs(symbol, level=1), shares / np.maximum(covers.sum(axis=1), 1))


def test_a_horizon_past_the_data_leaves_every_label_unknown():
    for kind in KINDS:
        assert make_labels(ragged_panel(15), kind, horizon=10**9).isna().all()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"kind": "directoin"}, PluginError, "did you mean 'direction'"),
        ({"horizon": 0}, ConfigError, "horizon"),
        ({"horizon": 2.5}, ConfigError, "horizon"),
        ({"entry": "open"}, ConfigError, "next_open"),
        ({"barrier": -1}, ConfigError, "barrier"),
        ({"benchmark": "SPY"}, ConfigError, "only by excess_return"),
        ({"kind": "excess_return"}, ConfigError, "needs a benchmark"),
        ({"kind": "excess_return", "benchmark": "SPY"}, ConfigError, "unknown benchmark"),
        ({"kind": lambda bars: bars["nope"]}, PluginError, "KeyError"),
        ({"kind": lambda bars: 1.0}, PluginError, "must return a Series"),
        ({"kind": lambda bars: bars["close"].map("a{}".format)}, PluginError, "numbers"),
        ({"kind": lambda b: (b["close"], b.index.to_series().shift())}, PluginError, "ends before"),
    ],
)
def test_bad_input(options, error, words):
    with pytest.raises(error, match=words):
        make_labels(random_bars(50), **options)


def test_negative_prices_are_refused_with_the_reason():
    with pytest.raises(DataError, match="need positive prices"):
        make_labels(random_bars() - 100, "return")


@pytest.mark.parametrize("hours", ["5h", "16h"])
def test_daily_bars_meet_the_benchmark_by_date(hours):
    prices = random_bars()
    excess = make_labels(prices, "excess_return", benchmark=prices.shift(freq=hours))
    assert excess.abs().max() == 0


def test_a_hole_in_the_benchmark_is_not_a_flat_market():
    prices = random_bars()
    excess = make_labels(prices, "excess_return", benchmark=prices.drop(prices.index[100:200]))
    assert excess.iloc[110:190].isna().all()
    assert excess.iloc[200:400].notna().all()


def test_a_benchmark_whose_bars_never_line_up_is_refused():
    prices = random_bars(freq="h")
    with pytest.raises(DataError, match="stamps"):
        make_labels(prices, "excess_return", benchmark=prices.shift(freq="30min"))


def test_a_users_label_may_be_an_array():
    prices = random_bars()
    y = make_labels(prices, lambda bars: np.where(bars.open.shift(-6) > bars.open.shift(-1), 1, 0))
    np.testing.assert_array_equal(y, make_labels(prices))


def halt(prices, rows):
    """The same prices with these rows suspended at the close before them."""
    prices = prices.copy()
    prices.iloc[rows] = [*[prices["close"].iloc[rows[0] - 1]] * 4, 0]
    return prices


def test_labels_wait_for_a_bar_that_trades():
    prices = halt(random_bars(40), range(20, 23))
    prices.iloc[30, :4] = 1.1 * prices["close"].iloc[29]  # locked at the upper limit
    labels, price = build_labels(prices, "return", horizon=2), prices["open"].to_numpy()
    for row, start, end in [(16, 17, 19), (17, 18, 23), (19, 23, 25), (27, 28, 31), (29, 31, 33)]:
        same(labels.values.iloc[row], price[end] / price[start] - 1)
        assert labels.end_time.iloc[row] == prices.index[end]
    steps = np.diff(np.log(price[18:24]))
    same(make_labels(prices, "volatility", horizon=2).iloc[17], np.sqrt(np.mean(steps**2)))


@pytest.mark.parametrize("kind", [*KINDS[:4], lambda bars: bars["close"].shift(-1)])
def test_a_halted_row_has_no_label_and_ends_none(kind):
    prices = halt(random_bars(80), range(40, 44))
    labels = build_labels(prices, kind)
    assert labels.values.iloc[39:45].isna().tolist() == [False, *[True] * 4, False]
    assert callable(kind) or not labels.end_time.isin(prices.index[40:44]).any()


def test_non_members_have_no_label_and_no_share_of_the_mean():
    prices = ragged_panel(100, symbols=8, ragged=False)
    member = np.random.default_rng(0).random(len(prices)) < 0.8
    plain = make_labels(prices, "return").where(member)
    excess = make_labels(Panel.of(prices.assign(member=member)), "excess_return")
    same(excess, plain - plain.groupby("time").transform("mean"))


def test_a_kind_says_how_it_is_traded():
    defaults = {kind: label_kind(kind).default_strategy(symbols=5) for kind in (*KINDS, halt)}
    assert defaults.pop("volatility") == "volatility_target"
    assert defaults.pop("excess_return") == "top_k"
    assert {*defaults.values(), label_kind("excess_return").default_strategy(1)} == {"threshold"}
