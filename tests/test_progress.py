import subprocess
import sys

from quantsel.progress import COMPILING

SCRIPT = """
from threading import Thread

from quantsel.progress import show_progress, step

with show_progress(), step("Working"):
    from numba import njit

    @njit(cache=True)
    def kept(x):
        return x + 1

    njit(lambda x: x)(1)
    for value in (1, 1.5):
        thread = Thread(target=kept, args=[value])
        thread.start()
        thread.join()
"""


def test_a_pipe_hears_of_compiling_once_and_only_on_the_first_run(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    first, second = (
        subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert (first.stdout, first.stderr.strip()) == ("", COMPILING)
    assert (second.stdout, second.stderr) == ("", "")
