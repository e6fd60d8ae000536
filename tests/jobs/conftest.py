import pytest


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """The folder of kept jobs, private to each test."""
    monkeypatch.setenv("QUANTSEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "jobs"
