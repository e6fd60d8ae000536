"""The GPU path, on a card if there is one, and otherwise with its kernel run as plain Python."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from quantsel import BorutaShap
from quantsel.errors import ResourceError
from quantsel.selection.device_tally import DeviceTally
from quantsel.selection.engines.choice import array_library, choose_engine
from tests.selection.tables import fit


class PlainJit:
    """Stands in for `cupyx.jit`: a launch is a loop over its threads."""

    def grid(self, _dimensions):
        return self.thread

    def rawkernel(self, device=False):
        jit = self

        class Kernel:
            def __init__(self, function):
                self.function = function

            def __getitem__(self, shape):
                def launch(*arguments):
                    for jit.thread in range(shape[0] * shape[1]):
                        self.function(*arguments)

                return launch

        return (lambda function: function) if device else Kernel


@pytest.fixture(autouse=True)
def _a_card_or_a_stand_in(monkeypatch):
    try:
        array_library("cuda")
    except ResourceError:
        monkeypatch.setitem(sys.modules, "cupy", np)
        monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(jit=PlainJit()))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"n_trials": 1, "cv": 2},
        {"method": "classic", "max_iter": 1, "n_estimators": 2},
        {"method": "zones", "engine": "native", "n_trials": 1},
    ],
    ids=["holdout", "classic", "zones"],
)
def test_the_gpu_gives_the_cpus_numbers(options, classes, monkeypatch):
    monkeypatch.setattr(DeviceTally, "chunk_cells", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = pd.qcut(np.sign(X[:, 0] * X[:, 1]) + 0.5 * X[:, 2], classes, labels=False)
    X[::17, 2], weights = np.nan, rng.uniform(0.5, 2, 600)

    cpu, gpu = (fit(X, y, weights, device=device, **options) for device in ("cpu", "cuda"))

    assert gpu.device_ == "cuda"
    pd.testing.assert_frame_equal(gpu.summary(), cpu.summary(), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(gpu.evidence_.sample_shap, cpu.evidence_.sample_shap, atol=1e-5)


def test_auto_takes_the_card_only_for_long_tables(monkeypatch):
    def device(rows, width, **options):
        return choose_engine(BorutaShap(**options).check_settings(), rows, width).device

    assert device(2_000_000, 100) == "cuda"
    assert device(100_000, 100) == device(20_000, 10_000) == "cpu"
    assert device(2_000_000, 100, device="cpu") == "cpu"
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert device(2_000_000, 100) == "cpu"


def test_a_full_card_names_the_way_out(monkeypatch):
    def allocate(*_):
        raise MemoryError("Out of memory allocating 1,024 bytes")

    monkeypatch.setattr(DeviceTally, "read_chunk", allocate)
    with pytest.raises(ResourceError, match="use device='cpu'"):
        fit(np.eye(20), np.arange(20) % 2, device="cuda")
