import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial

import joblib
import psutil
import pytest

from quantsel.errors import ConfigError, DataError, PluginError, ResourceError
from quantsel.jobs import backends, kept_results, pool
from quantsel.jobs import store as store_module
from quantsel.plugins import load_plugin

executor = partial(pool.executor, user_code=False)
ITEMS = {"c": 3, "a": 1, "b": 2}


def scale(item, factor):
    return item * factor


def logged(item, factor, log):
    with open(log, "a") as file:
        file.write(str(item))
    return item * factor


def picky(item):
    if item == 1:
        raise DataError("too few\nrows")
    return 1 // (item - 2)


def process_id(item):
    return os.getpid()


def interrupted(*arguments, **options):
    """Finish every job, then die before the run ends."""
    with pytest.raises(KeyboardInterrupt), executor(**options) as jobs:  # noqa: PT012
        jobs.map(*arguments)
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def address():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["here", "processes", "dask"])
def place(request):
    if request.param == "dask":
        return {"address": request.getfixturevalue("address")}
    return {"workers": 2} if request.param == "processes" else {}


def test_results_come_back_in_the_order_given(place):
    with executor(**place) as jobs:
        assert list(jobs.map(scale, ITEMS, 10).items()) == [("c", 30), ("a", 10), ("b", 20)]
        assert (os.getpid() in jobs.map(process_id, ITEMS).values()) == (not place)


def test_failures_are_reported_while_the_rest_finish(place):
    with executor(**place) as jobs:
        results, failures = jobs.attempt(picky, ITEMS)
    assert results == {"c": 1}
    assert failures["a"] == "too few rows"
    assert failures["b"].startswith("ZeroDivisionError: ")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_map_raises_a_failure_as_it_was_raised(place):
    with pytest.raises(DataError, match="too few"), executor(**place) as jobs:
        jobs.map(picky, {"a": 1, "c": 3})


def test_a_failure_stops_the_queue_and_spares_the_callers_own_processes(tmp_path):
    def job(item):
        (tmp_path / str(item)).touch()
        time.sleep(0.05 * bool(item))
        return 1 // item

    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as own:
        with executor(workers=2) as jobs:
            with pytest.raises(ZeroDivisionError):
                jobs.map(job, {str(n): n for n in range(500)})
            assert jobs.map(scale, ITEMS, 1) == ITEMS
        own.communicate(b"\n")
    assert own.returncode == 0
    assert not (tmp_path / "499").exists()


def test_a_plugin_works_where_its_files_are_absent(place, tmp_path):
    (tmp_path / "helper.py").write_text("def twice(x):\n    return 2 * x\n")
    (tmp_path / "rule.py").write_text("import helper\ndef rule(x):\n    return helper.twice(x)\n")
    rule = load_plugin(tmp_path / "rule.py", "feature")
    for file in tmp_path.glob("*.py"):
        file.unlink()
    with executor(**place) as jobs:
        assert jobs.map(rule, ITEMS) == {"c": 6, "a": 2, "b": 4}


def test_workers_split_the_cores(place):
    with executor(**place) as jobs:
        cores = jobs.map(lambda item: joblib.cpu_count(), ITEMS)
    assert cores["a"] == max(1, joblib.cpu_count() // (2 if place else 1))


def test_a_single_job_and_a_nested_one_are_plain_calls(store):
    def nested(item):
        with executor(workers=2) as inner:
            return set(inner.map(process_id, ITEMS).values())

    with executor(workers=2) as jobs:
        assert jobs.map(nested, {"only": 0}) == {"only": {os.getpid()}}
    assert not store.exists()


def test_many_jobs_go_to_processes_unless_they_cannot_be_sent(monkeypatch):
    monkeypatch.setattr(pool, "cpu_count", lambda: 2)
    items, lock = {str(n): n for n in range(pool.MANY_SYMBOLS)}, threading.Lock()
    with executor() as jobs:
        first, *rest = jobs.attempt(process_id, items)[0].values()
        held, _ = jobs.attempt(lambda item: lock and os.getpid(), items)
    assert first == os.getpid() not in rest
    assert set(held.values()) == {os.getpid()}


def test_an_interrupted_run_resumes_and_then_leaves_nothing(tmp_path, store):
    log = tmp_path / "log"
    interrupted(logged, {"c": 3, "a": 1}, 10, log)
    with executor() as jobs:
        assert jobs.map(logged, ITEMS, 10, log) == {"c": 30, "a": 10, "b": 20}
    assert log.read_text() == "312"
    assert not list(store.iterdir())


def test_other_arguments_never_reuse_a_result(tmp_path):
    interrupted(scale, ITEMS, 10)
    with executor() as jobs:
        assert jobs.map(scale, ITEMS, 11)["a"] == 11
        assert jobs.map(scale, ITEMS | {"a": 5}, 10)["a"] == 50


def test_results_outlast_a_failure_to_save_them(tmp_path, store):
    def run(save):
        with kept_results():
            with executor() as jobs:
                results = jobs.map(logged, ITEMS, 10, tmp_path / "log")
            return save(results)

    with pytest.raises(FileNotFoundError):
        run(lambda results: (tmp_path / "none/out").write_text(str(results)))
    assert run(dict) == {"c": 30, "a": 10, "b": 20}
    assert (tmp_path / "log").read_text() == "312"
    assert not list(store.iterdir())


@pytest.mark.parametrize(("resume", "expected"), [(True, 11), ("always", 7)])
def test_a_users_code_is_reused_only_if_asked(tmp_path, resume, expected):
    def job(item):
        return item * int((tmp_path / "factor").read_text())

    (tmp_path / "factor").write_text("7")
    interrupted(job, ITEMS, resume=resume, user_code=True)
    (tmp_path / "factor").write_text("11")
    with executor(resume=resume, user_code=True) as jobs:
        assert jobs.map(job, ITEMS)["a"] == expected


def test_other_library_versions_never_reuse_a_result(tmp_path, monkeypatch):
    interrupted(logged, ITEMS, 10, tmp_path / "log")
    monkeypatch.setattr(pool, "platform", lambda: {"numpy": "99"})
    interrupted(logged, ITEMS, 10, tmp_path / "log")
    assert (tmp_path / "log").read_text() == "312312"


def test_resume_can_be_switched_off(store):
    interrupted(scale, ITEMS, 10, resume=False)
    assert not store.exists()


def test_a_damaged_result_is_computed_again(store):
    interrupted(scale, ITEMS, 10)
    for file in store.iterdir():
        file.write_bytes(file.read_bytes()[:-2])
    with executor() as jobs:
        assert jobs.map(scale, ITEMS, 10)["a"] == 10


def test_an_unusable_cache_folder_stops_nothing(store):
    store.parent.write_text("a file, not a folder")
    with executor() as jobs:
        assert jobs.map(scale, ITEMS, 10)["a"] == 10


def test_abandoned_results_are_bounded_in_age_and_size(store, monkeypatch):
    store.mkdir(parents=True)
    for name, days in {"new": 0, "older": 1, "ancient": 30}.items():
        (store / name).write_bytes(b"x" * 10)
        os.utime(store / name, (time.time() - days * 86400,) * 2)
    assert {file.name for file in store_module.open_store().iterdir()} == {"new", "older"}
    monkeypatch.setattr(store_module, "KEEP_BYTES", 15)
    assert {file.name for file in store_module.open_store().iterdir()} == {"new"}


def test_an_unpicklable_plugin_runs_here_and_is_refused_elsewhere():
    lock = threading.Lock()
    with executor() as jobs:
        assert jobs.map(lambda item: lock.locked(), ITEMS)["a"] is False
    with pytest.raises(PluginError, match="no worker"), executor(workers=2) as jobs:
        jobs.map(lambda item: lock.locked(), ITEMS)


def test_a_dead_process_is_explained():
    with pytest.raises(ResourceError, match="run again to resume"), executor(workers=2) as jobs:
        jobs.map(lambda item: os._exit(1), ITEMS)


def test_workers_and_an_address_are_refused_together():
    with (
        pytest.raises(ConfigError, match="not both"),
        executor(workers=2, address="tcp://127.0.0.1"),
    ):
        pass


def test_a_scheduler_that_does_not_answer_is_explained(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(backends, "CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ResourceError, match="no Dask sch"), executor(address=address) as jobs:
            jobs.map(scale, ITEMS, 1)


def test_a_worker_with_other_code_is_refused(address, monkeypatch):
    ours = backends.platform() | {"xgboost": "0.1"}
    monkeypatch.setattr(backends, "platform", lambda: ours)
    with pytest.raises(ResourceError, match="has xgboost"), executor(address=address) as jobs:
        jobs.attempt(scale, ITEMS, 1)


ENDLESS = """
import os, pathlib, signal, time
from quantsel.jobs import executor

def job(item):
    pathlib.Path(f"{{os.getpid()}}.started").touch()
    while not pathlib.Path("stop").exists():
        time.sleep(0.05)

signal.signal(signal.SIGINT, signal.default_int_handler)
with executor(**{}) as jobs:
    jobs.map(job, dict.fromkeys("abcd"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_does_not_wait_for_running_jobs(place, tmp_path):
    script = ENDLESS.format(place).replace("Path(", f"Path({str(tmp_path)!r}, ")
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as run:
        try:
            while not (started := list(tmp_path.glob("*.started"))):
                assert run.poll() is None
                time.sleep(0.05)
            os.killpg(run.pid, signal.SIGINT)  # as a terminal does
            assert b"KeyboardInterrupt" in run.communicate(timeout=60)[1]
            assert psutil.pid_exists(int(started[0].stem)) == ("address" in place)
        finally:
            (tmp_path / "stop").touch()


def test_a_job_that_kills_every_worker_is_reported(address):
    """Last in the file, since the cluster may be left without its worker."""

    def job(item):
        if not item:
            time.sleep(0.5)  # Dask does not restart a worker that dies as it starts
            os._exit(1)
        return item

    with executor(address=address) as jobs:
        results, failures = jobs.attempt(job, {"bad": 0} | ITEMS)
    assert results == ITEMS
    assert failures == {"bad": "bad killed every worker that tried it"}
