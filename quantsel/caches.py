"""Where quantsel and Numba keep what can be made again, even with a read-only install and home."""

import os
import tempfile
from pathlib import Path
from types import ModuleType


def cache_folder() -> Path:
    """$QUANTSEL_CACHE, or else the user's cache folder, or if that is read-only a temporary one."""
    from platformdirs import user_cache_path

    if chosen := os.environ.get("QUANTSEL_CACHE"):
        return Path(chosen).expanduser()
    usual = user_cache_path("quantsel")
    return usual if _can_write(usual) else _private_temporary_folder()


def give_numba_a_cache(numba: ModuleType) -> None:
    """Numba caches beside each source file or in the home folder, and fails if it can do neither.

    That goes for vectorbt's kernels too, which are installed beside Numba itself.
    """
    beside_sources = (
        Path(str(file)).with_name("__pycache__") for file in (__file__, numba.__file__)
    )
    if not numba.config.CACHE_DIR and not all(map(_can_write, beside_sources)):
        os.environ["NUMBA_CACHE_DIR"] = str(cache_folder() / "numba")
        numba.config.reload_config()


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _private_temporary_folder() -> Path:
    """The same folder on every run, if no one else can write to it: what it holds is executed."""
    if not hasattr(os, "getuid"):  # Windows gives each user a temporary folder of their own
        return Path(tempfile.gettempdir(), "quantsel")
    folder = Path(tempfile.gettempdir(), f"quantsel-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if private else Path(tempfile.mkdtemp(prefix="quantsel-"))
