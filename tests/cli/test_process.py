"""What only a real process shows."""

import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

# The feature stands for a compiled kernel: for ten minutes, no Python signal handler can run.
STUCK = """
import hashlib, signal
import quantsel as qs

# A shell starts a background job with Ctrl-C ignored, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

@qs.feature
def stuck(bars):
    print("working", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
"""


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "quantsel", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "rich"}
    assert "signal" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_run_that_is_inside_compiled_code(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    (tmp_path / "c.yaml").write_text("data: {sample: nasdaq}\nfeatures: {plugins: [stuck.py]}")
    command = [sys.executable, "-m", "quantsel", "run", "c.yaml", "--out", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == "working\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert not (tmp_path / "run").exists()


def test_a_name_that_a_windows_code_page_lacks_is_printed(tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, 300))
    table = pd.DataFrame({"Δprice": noise[0], "café": noise[1], "y": noise[0] > noise[1]})
    table.to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "quantsel", "select", "t.csv", "--target", "y"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=windows).decode("cp1252")
    assert r"\u0394price" in printed
    assert "café" in printed
