import csv
import errno
import json

import numpy as np
import pandas as pd
import pytest

from quantsel import output
from quantsel.errors import DataError, QuantselError, ResourceError
from quantsel.folder_format import FORMAT_VERSION, read_summary
from quantsel.output import new_file, new_folder, write_csv, write_json


def save(folder, text="first", overwrite=False, extra=()):
    with new_folder(folder, overwrite) as new:
        for name in ("report.html", *extra):
            (new / name).write_text(text)
        write_json({"format_version": FORMAT_VERSION, "text": text}, new / "summary.json")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_folder_appears_only_when_it_is_complete(tmp_path):
    with new_folder(tmp_path / "a" / "run") as new:
        (new / "summary.json").write_text("{}")
        assert not (tmp_path / "a" / "run").exists()
    assert names(tmp_path / "a") == ["run"]
    assert "summary.json" in names(tmp_path / "a" / "run")


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_crash_leaves_nothing_and_spares_the_old_run(tmp_path, failure):
    save(tmp_path / "old")
    before = names(tmp_path / "old")
    for name in ("old", "new"):
        with pytest.raises(failure), new_folder(tmp_path / name, overwrite=True):
            raise failure
    assert names(tmp_path) == ["old"]
    assert names(tmp_path / "old") == before
    assert json.loads((tmp_path / "old/summary.json").read_text())["text"] == "first"


def test_a_disk_that_reports_being_full_late_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(output.os, "fsync", full)
    with pytest.raises(ResourceError, match=r"cannot write .*run: No space left"):
        save(tmp_path / "run")
    assert names(tmp_path) == []


def test_an_overwrite_must_be_asked_for_and_keeps_the_users_files(tmp_path):
    save(tmp_path, extra=["stability.csv"])
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(QuantselError, match="--overwrite"):
        save(tmp_path, "second")
    save(tmp_path, "second", overwrite=True)
    assert names(tmp_path) == ["manifest.json", "notes.txt", "report.html", "summary.json"]
    assert (tmp_path / "report.html").read_text() == "second"


def test_a_folder_of_other_files_is_never_overwritten(tmp_path):
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(QuantselError, match="not a quantsel folder"):
        save(tmp_path, overwrite=True)
    with pytest.raises(QuantselError, match="is not a folder"):
        save(tmp_path / "summary.json" / "run")
    assert (tmp_path / "summary.json").read_text() == "{}"


def test_of_two_runs_into_one_folder_the_first_to_finish_stays(tmp_path):
    with pytest.raises(QuantselError, match="already holds"), new_folder(tmp_path / "run"):
        save(tmp_path / "run", "quick")
    assert json.loads((tmp_path / "run/summary.json").read_text())["text"] == "quick"


def test_a_file_is_replaced_only_if_asked(tmp_path):
    (tmp_path / "x.csv").write_text("old")
    with pytest.raises(QuantselError, match="already exists"), new_file(tmp_path / "x.csv"):
        pass
    with new_file(tmp_path / "x.csv", overwrite=True) as file:
        file.write_text("new")
    assert names(tmp_path) == ["x.csv"]
    assert (tmp_path / "x.csv").read_text() == "new"


def test_text_that_a_spreadsheet_would_evaluate_stays_text(tmp_path):
    table = pd.DataFrame(
        {"=head": ["+1", "plain"], "kind": pd.Categorical(["@a", None]), "number": [-1.5, np.nan]},
        index=pd.Index(["-x", "=y"], name="feature"),
    )
    write_csv(table, tmp_path / "t.csv")
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["feature", "'=head", "kind", "number"],
        ["'-x", "'+1", "'@a", "-1.5"],
        ["'=y", "plain", "", ""],
    ]
    assert table.iloc[0, 0] == "+1"


def test_json_is_strict():
    data = {"a": np.nan, "b": np.int64(2), "c": pd.Timestamp("2020-01-02"), "d": np.float32("inf")}
    assert json.loads(output.json_text(data), parse_constant=pytest.fail) == {
        "a": None,
        "b": 2,
        "c": "2020-01-02T00:00:00",
        "d": None,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "not a finished run"),
        ("{", "damaged"),
        ('{"format_version": 99}', "format version 99"),
        ('{"format_version": 1, "kind": "universe"}', "holds a universe"),
    ],
)
def test_a_summary_that_cannot_be_used_says_why(tmp_path, text, cause):
    if text:
        (tmp_path / "summary.json").write_text(text)
    with pytest.raises(DataError, match=cause):
        read_summary(tmp_path, "run")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_large_table_reads_back_as_a_small_one_does(tmp_path, monkeypatch, name):
    columns = {"=x": [1 / 3, np.nan, -np.inf], 7: ['a,"b"', None, "=1"], "on": [True, False, True]}
    table = pd.DataFrame(columns, pd.date_range("2020-01-01", periods=3, name="time"))
    write_csv(table, tmp_path / "small.csv")
    monkeypatch.setattr(output, "_MANY_CELLS", 0)
    write_csv(table, tmp_path / name)
    large, small = pd.read_csv(tmp_path / name), pd.read_csv(tmp_path / "small.csv")
    pd.testing.assert_frame_equal(large, small, check_exact=True)


def test_an_overwrite_spares_the_users_files_at_any_depth(tmp_path):
    def write(*symbols):
        with new_folder(tmp_path, overwrite=True) as staging:
            for symbol in symbols:
                (staging / "symbols" / symbol).mkdir(parents=True)
                (staging / "symbols" / symbol / "report.html").touch()

    write("A", "B")
    (tmp_path / "symbols/A/notes.txt").write_text("mine")
    write("C")
    assert names(tmp_path / "symbols") == ["A", "C"]
    assert names(tmp_path / "symbols/A") == ["notes.txt"]


@pytest.mark.parametrize(
    "symbol",
    ["CON.DE", "con", "AUX.TO.X", "NUL", "COM1.L", "PRN.", "..", "", "a:b?", "x" * 59 + ".y"],
)
def test_any_symbol_gets_a_name_that_windows_takes(symbol):
    first, second = output.folder_names([symbol, symbol.upper()])
    assert first.casefold() != second.casefold()
    for name in (first, second):
        assert name.partition(".")[0].upper() not in ("CON", "AUX", "NUL", "COM1", "PRN", "")
        assert not set(name) & set('<>:"/\\|?*')
        assert not name.endswith(".")
