import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from quantsel.jobs import identity
from quantsel.jobs.identity import digest, pack, platform
from quantsel.plugins import load_plugin


def table():
    times = pd.date_range("2020-01-01", periods=6, name="time")
    return pd.DataFrame({"a": np.arange(6.0), "b": np.arange(6.0) ** 2}, index=times)


def with_notes(frame):
    frame.attrs["notes"] = ("a gap",)
    return frame


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(a=np.nextafter(t["a"], 9)),
        lambda t: t.rename(columns={"a": "c"}),
        lambda t: t.iloc[::-1],
        lambda t: t[["b", "a"]],
        lambda t: t.shift(1, freq="D"),
        lambda t: t.tz_localize("UTC"),
        lambda t: t.astype("float32"),
        with_notes,
    ],
)
def test_any_change_of_a_table_changes_its_digest(change):
    assert digest(change(table())) != digest(table())


def test_memory_layout_does_not_change_a_digest():
    pieces = table()[["a"]].assign(b=table()["b"])
    assert digest(pieces) == digest(table()) == digest(pickle.loads(pickle.dumps(table())))


def test_the_order_of_settings_counts():
    assert digest({"a": 1, "b": 2}) != digest({"b": 2, "a": 1})


def test_a_digest_is_the_same_in_another_process(tmp_path):
    (tmp_path / "rule.py").write_text("def rule(x):\n    return x in {'up', 'down', 'flat'}\n")
    code = (
        "from quantsel.jobs.identity import *; from quantsel.plugins import load_plugin;"
        "print(digest((load_plugin('rule.py', 'feature'), {'x', 'y', 'z'}, platform())))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_a_function_is_known_by_its_code_and_what_it_closes_over():
    def scaled(factor):
        return lambda x: x * factor

    assert digest(scaled(2)) == digest(scaled(2)) != digest(scaled(3))


def test_editing_a_plugins_neighbour_changes_its_digest(tmp_path):
    (tmp_path / "rule.py").write_text("import helper\ndef rule():\n    return helper.LEVEL\n")
    digests = set()
    for level in (1, 2):
        (tmp_path / "helper.py").write_text(f"LEVEL = {level}\n")
        digests.add(digest(load_plugin(tmp_path / "rule.py", "feature")))
    assert len(digests) == 2


def test_a_users_module_travels_without_its_file(tmp_path, monkeypatch):
    (tmp_path / "my_helper.py").write_text("def answer():\n    return 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    parcel = pack(__import__("my_helper").answer)
    del sys.modules["my_helper"]
    (tmp_path / "my_helper.py").unlink()
    assert pickle.loads(parcel)() == 7


def test_the_platform_follows_library_versions_and_our_own_source(tmp_path, monkeypatch):
    (tmp_path / "numpy-99.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(identity, "_PACKAGE", tmp_path)
    (tmp_path / "stage.py").write_text("LEVEL = 1")
    before = platform.__wrapped__()
    assert before["numpy"] == "99.0"
    (tmp_path / "stage.py").write_text("LEVEL = 2")
    assert platform.__wrapped__() != before
