import os
import subprocess
import sys
import tempfile

import pytest

from quantsel.caches import cache_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's cache folder")

# Root can write anywhere, so a file stands where each folder would have to be.
READ_ONLY_INSTALL = """
import os
access = os.access
os.access = lambda path, mode: "site-packages" not in str(path) and access(path, mode)

import quantsel, numba, kernels
print(kernels.twice(2), numba.config.CACHE_DIR)
"""


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.delenv("QUANTSEL_CACHE")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / f"quantsel-{os.getuid()}"


def test_the_chosen_folder_comes_first_and_then_the_users_own(homeless, tmp_path, monkeypatch):
    assert cache_folder() == cache_folder() == homeless
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    assert cache_folder() == tmp_path / "own" / "quantsel"
    monkeypatch.setenv("QUANTSEL_CACHE", str(tmp_path / "chosen"))
    assert cache_folder() == tmp_path / "chosen"


def test_a_temporary_folder_that_others_can_write_to_is_not_used(homeless):
    homeless.mkdir()
    homeless.chmod(0o777)
    assert cache_folder() != homeless
    assert not cache_folder().stat().st_mode & 0o077


def test_kernels_compile_with_a_read_only_install_and_no_home(homeless, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "kernels.py").write_text(
        "import numba\n@numba.njit(cache=True)\ndef twice(x):\n    return 2 * x\n"
    )
    printed = subprocess.check_output([sys.executable, "-c", READ_ONLY_INSTALL], cwd=tmp_path)
    assert printed.decode().split() == ["4", str(homeless / "numba")]
    assert list(homeless.rglob("kernels.twice*"))
