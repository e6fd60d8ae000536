import subprocess
import sys

import cloudpickle
import pytest

from quantsel.errors import PluginError
from quantsel.plugins import (
    blame,
    load_plugin,
    load_plugins,
    plugin_file,
    plugin_sources,
    resolve_spec,
)


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.py"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def test_a_file_gives_its_own_public_functions_or_the_named_one(write):
    file = write("from os.path import join\ndef a(): return 1\ndef b(): return 2\ndef _c(): pass")
    assert [function() for function in load_plugins(file, "label")] == [1, 2]
    assert load_plugin(f"{file}:b", "label")() == 2
    assert load_plugin(file, "label", lambda value: value.__name__ == "a")() == 1
    with pytest.raises(PluginError, match="more than one label"):
        load_plugin(file, "label")


def test_an_edit_is_reloaded_and_an_unchanged_file_is_not(write):
    file = write("def f(): return 1")
    first = load_plugin(file, "label")
    assert load_plugin(file, "label") is first
    write("def f(): return 2")
    assert load_plugin(file, "label")() == 2


def test_an_edit_to_an_imported_neighbour_counts_too(write):
    file, path = write("from my_numbers import N\ndef f(): return N"), list(sys.path)
    for number in (1, 2):
        write(f"N = {number}", "my_numbers.py")
        assert load_plugin(file, "label")() == number
    assert [source.name for source in plugin_sources(file, "label")[1:]] == ["my_numbers.py"]
    assert sys.path == path


def test_a_file_named_like_a_library_does_not_replace_it(write):
    file = write("import json\ndef f(): return json.dumps(1)", "json.py")
    assert load_plugin(file, "label")() == "1"
    assert hasattr(sys.modules["json"], "dumps")


def test_a_plugin_runs_in_a_process_that_cannot_import_it(write):
    packed = cloudpickle.dumps(load_plugin(write("N = 7\ndef f(): return N"), "label"))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
    done = subprocess.run([sys.executable, "-c", code], input=packed, capture_output=True)
    assert done.stdout.strip() == b"7"


def test_entry_points_and_modules(write, tmp_path, monkeypatch):
    write("def magic(): return 3", "installed_labels.py")
    (tmp_path / "mine-1.dist-info").mkdir()
    write("Name: mine\nVersion: 1", "mine-1.dist-info/METADATA")
    write("[quantsel.labels]\nmagic = installed_labels:magic", "mine-1.dist-info/entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_plugin("magic", "label")() == load_plugin("installed_labels:magic", "label")() == 3
    assert plugin_sources("direction", "label") == []
    with pytest.raises(PluginError, match="did you mean 'magic'"):
        load_plugin("magik", "label")
    with pytest.raises(PluginError, match="unknown strategy"):
        load_plugin("magic", "strategy")


@pytest.mark.parametrize(
    ("text", "suffix", "words"),
    [
        ("def f(:", "", "SyntaxError.*line 1"),
        ("\n1 / 0", "", r"ZeroDivisionError.*\(mine.py, line 2\)"),
        ("import no_such_thing", "", "No module named"),
        ("raise SystemExit(3)", "", "SystemExit"),
        ("x = 1", "", "defines no label"),
        ("def alpha(): pass", ":alpah", "did you mean 'alpha'"),
        ("", "x.py", "does not exist"),
    ],
)
def test_faults_are_one_line(write, text, suffix, words):
    with pytest.raises(PluginError, match=words) as caught:
        load_plugin(write(text) + suffix, "label")
    assert "\n" not in str(caught.value)


def test_blame_points_at_the_users_line_and_not_the_librarys(write):
    function = load_plugin(write("import pandas\ndef f():\n  pandas.DataFrame()['x']"), "label")
    with (
        pytest.raises(PluginError, match=r"f raised KeyError: 'x' \(mine.py, line 3\)"),
        blame("f"),
    ):
        function()


def test_specs_are_anchored_at_a_folder(tmp_path):
    assert resolve_spec("a.py:f", tmp_path) == f"{tmp_path / 'a.py'}:f"
    assert resolve_spec("package.module:f", tmp_path) == "package.module:f"
    assert plugin_file("C:/code/a.py") == plugin_file("C:/code/a.py:f")
