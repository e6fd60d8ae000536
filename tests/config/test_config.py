import inspect
import json
import pickle
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import quantsel as qs
from quantsel.config import load_config, reference
from quantsel.config.root import sections
from quantsel.config.sections import WalkForward
from quantsel.errors import ConfigError
from quantsel.jobs import executor
from quantsel.labels import build_labels
from quantsel.output import plain_data, write_yaml
from quantsel.splits import time_split, walk_forward
from quantsel.trading import Terms, load_strategy
from quantsel.yaml_files import read_yaml

ROOT = Path(__file__).parents[2]
SHIPPED = [*ROOT.glob("configs/*.yaml"), *ROOT.glob("strategies/*.yaml")]
SAMPLE = "data: {sample: nasdaq}\n"


def aliases(form):
    """Ten levels, each of which repeats the one before it ten times."""
    levels = [f"k{n + 1}: &a{n + 1} {form.format(f'*a{n}, ' * 10)}" for n in range(10)]
    return "\n".join(["k0: &a0 {x: 1}", *levels])


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "c.yaml", overrides)

    return load


def test_defaults_are_the_stages_own(load):
    config = load("data: {path: spy.csv}\nlabel: {kind: direction, horizon: 5}")
    assert config.backtest == Terms()
    download = load("data: {symbols: A}").data.source_options()
    del download["members"], download["resample"]  # these apply to what was downloaded
    for options, stage in [
        (config.data.source_options(), qs.load_prices),
        (download, qs.download_prices),
        (config.features.options(), qs.build_features),
        (config.label.options("uniqueness"), build_labels),
        (config.split.options(), time_split),
        (WalkForward().options(), walk_forward),
        (config.selection.options(), qs.BorutaShap),
        (config.strategy.options("name"), load_strategy),
        (config.jobs.options(), executor),
    ]:
        parameters = inspect.signature(stage).parameters
        for key, value in options.items():
            if (default := parameters[key].default) is not inspect.Parameter.empty:
                assert plain_data(value) == plain_data(default), (stage, key)
    assert (config.split.train_size, config.walk_forward) == (0.8, False)


def test_paths_are_relative_to_the_file_and_overrides_to_the_shell(load, tmp_path, monkeypatch):
    (tmp_path / "shell").mkdir()
    (tmp_path / "index.csv").touch()
    monkeypatch.chdir(tmp_path / "shell")
    text = """
        data: {path: [a.csv, b.csv]}
        features: {plugins: ["f.py:one", entry], outside: [{path: vix.csv, lag: 1D}]}
        label: {kind: excess_return, benchmark: index.csv}
        strategy: {name: s.py}
    """
    config = load(text)
    assert config.data.path == [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]
    assert config.features.plugins == [f"{tmp_path / 'f.py'}:one", "entry"]
    assert config.features.outside[0].path == str(tmp_path / "vix.csv")
    assert config.label.benchmark == str(tmp_path / "index.csv")
    changed = load(text, "data.path=c.csv", "label.benchmark=SPY")
    assert changed.data.path == str(tmp_path / "shell" / "c.csv")
    assert changed.label.benchmark == "SPY"
    assert changed.strategy.name == str(tmp_path / "s.py")


def test_a_link_keeps_its_name(load, tmp_path):
    (tmp_path / "SPY.csv").symlink_to(tmp_path / "blob")
    assert load("data: {path: SPY.csv}").data.path == str(tmp_path / "SPY.csv")


def test_yaml_means_what_it_looks_like(load):
    config = load("data: {symbols: [ON, NO]}\nmodel: {params: {gamma: 1e-4}}\nselection:\n")
    assert config.data.symbols == ["ON", "NO"]
    assert config.model.params == {"gamma": 0.0001}
    assert config.selection.method == "holdout"


def test_aliases_of_an_ordinary_size_work(load):
    config = load("data: {symbols: &mine [A, B]}\nselection: {always_keep: *mine}")
    assert config.selection.always_keep == ["A", "B"]


def test_overrides_reach_any_depth(load):
    config = load(
        SAMPLE + "optimize: {grid: {threshold: [0, 1]}}",
        "label.horizon=10",
        "walk_forward.train=5Y",
        "selection=false",
        "optimize.grid.model.max_depth=[2, 3]",
        "strategy.params.side=long",
    )
    assert (config.label.horizon, config.selection) == (10, False)
    assert config.walk_forward.options() == {"train": "5Y", "test": "1Y", "expanding": False}
    assert config.optimize.grid == {"threshold": [0, 1], "model.max_depth": [2, 3]}
    assert config.strategy.params == {"side": "long"}
    assert load_config(config, ["label.kind=return"]).label.horizon == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLE + "lable: {}", "unknown key 'lable'; did you mean 'label'"),
        (SAMPLE + "horizon: 5", "did you mean 'label.horizon'"),
        (SAMPLE + "label: {horizn: 5}", "label: unknown key 'horizn'; did you mean 'horizon'"),
        (SAMPLE + "selection: {alhpa: 1}", "selection: unknown key 'alhpa'; did you mean 'alpha'"),
        (SAMPLE + "label: {horizon: 0}", "label.horizon: should be greater than or equal to 1"),
        (SAMPLE + "label: {horizon: soon}", "label.horizon: should be a valid integer, not 'soon'"),
        (SAMPLE + "label: {horizon: true}", "label.horizon: should be a number"),
        (SAMPLE + "label: {1: 2}", "label: unknown key 1"),
        (SAMPLE + "backtest: {fees: 1}", "backtest.fees: should be less than or equal to 0.1, not"),
        (SAMPLE + "label: direction", "label: should be a set of 'key: value' settings"),
        (SAMPLE + "selection: {method: x}", "selection.method: should be 'holdout', 'zones' or"),
        (SAMPLE + "features: {outside: [{lag: 1D}]}", "features.outside.0.path: .* required"),
        (SAMPLE + "features: {outside: [{path: a, lagg: 1D}]}", "did you mean 'lag'"),
        (SAMPLE + "optimize: {constraints: a < b}", "optimize.constraints: should be a"),
        (SAMPLE + "split: {train_size: 0.5}\nwalk_forward: true", "split or walk_forward"),
        (SAMPLE + "universe: true\nstrategy: {name: top_k}", "top_k compares symbols"),
        (SAMPLE + SAMPLE, "line 2: invalid YAML: .*duplicate key"),
        ("data: {sample: nasdaq, path: a.csv}", "sample cannot be used with path"),
        ("data: {path: a.csv, interval: 1h}", "interval cannot be used with path"),
        ("data: {start: 2020-01-01}", "give one of path, sample and symbols"),
        ("data: {sample: nasdaq, start: 2020-13-01}", "invalid YAML: month"),
        ("data: [", "invalid YAML"),
        ("data: *nowhere", "invalid YAML"),
        ("? {a: [b]}\n: 1", "invalid YAML|unknown key"),
        ("model: &m {params: *m}", "line 1: .* limit of 100,000 values"),
        pytest.param(aliases("[{}]"), "line 6: .* limit of 100,000 values", id="aliases"),
        pytest.param(aliases("{{<<: [{}]}}"), "limit of 100,000 values", id="merges"),
        pytest.param(f"a: &a {'x' * 9999}\nb: [{'*a, ' * 200}]", "1 MiB", id="long aliases"),
        pytest.param("a: " + "[" * 9999, "nested over the limit of 50", id="deep"),
        ("", "should hold settings"),
        pytest.param("#" * 2**21, "too large", id="huge"),
    ],
)
def test_a_fault_gets_one_line_with_the_file_and_the_key(load, text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(text)
    assert "c.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_and_a_bad_override(load, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read config .*none.yaml"):
        load_config(tmp_path / "none.yaml")
    with pytest.raises(ConfigError, match="key=value"):
        load(SAMPLE, "label.horizon")


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.stem)
def test_a_resolved_config_loads_as_itself_and_fits_the_schema(file, tmp_path):
    config = load_config(file)
    write_yaml(config.resolved(), tmp_path / "c.yaml")
    assert load_config(tmp_path / "c.yaml").resolved() == config.resolved()
    assert pickle.loads(pickle.dumps(config)) == config
    schema = json.loads(json.dumps(reference.json_schema()))
    for settings in (read_yaml(file), config.resolved()):
        jsonschema.validate(plain_data(settings), schema)


def test_the_schema_refuses_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"label": {"horizn": 5}}, reference.json_schema())


def test_every_setting_is_described_and_the_reference_is_current():
    for section in sections().values():
        assert all(field.description for field in section.model_fields.values()), section
    page = (ROOT / "docs" / "config.md").read_text(encoding="utf-8")
    assert page == reference.markdown(), "run: quantsel schema --markdown > docs/config.md"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, False),
        ({"strategy": {"name": "top_k"}, "model": {"estimator": "sklearn.svm.SVR"}}, False),
        ({"features": {"plugins": ["mine.py"]}}, True),
        ({"label": {"kind": lambda bars: bars}}, True),
        ({"strategy": {"name": "an_entry_point"}}, True),
    ],
)
def test_a_config_knows_whether_it_runs_a_users_code(settings, expected):
    assert load_config(settings).runs_user_code is expected


def test_a_config_screens_with_a_named_estimator_that_shap_explains(load):
    text = "selection: {estimator: sklearn.tree.DecisionTreeRegressor, n_trials: 2}"
    config = load(text, "selection.estimator_params.min_samples_leaf=20")
    X = np.random.default_rng(0).normal(size=(400, 3))
    selector = qs.BorutaShap(**config.selection.options(), random_state=0).fit(X, X[:, 1])
    assert selector.estimator.min_samples_leaf == 20
    assert selector.get_support().tolist() == [False, True, False]
    assert load_config(config, ["selection.alpha=0.1"]).selection.estimator.startswith("sklearn")
    with pytest.raises(ConfigError, match="did you mean 'max_depth'"):
        load(text, "selection.estimator_params.max_dept=2").selection.options()
