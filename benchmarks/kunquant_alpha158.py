"""KunQuant's compiled Alpha158, less the VWAP column."""

import os

import numpy as np

FIELDS = ["open", "high", "low", "close", "volume"]


def kunquant(fields):
    """Compile it, and lay out these time x symbol tables as float32. Call the result to compute."""
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.predefined.Alpha158 import AllData
    from KunQuant.runner import KunRunner
    from KunQuant.Stage import Function

    with (builder := Builder()):
        bars = {name: Input(name) for name in FIELDS}
        data = AllData(**bars, amount=bars["close"] * bars["volume"])
        lines, names = data.build({"kbar": {}, "price": {"windows": [0]}, "rolling": {}})
        for line, name in zip(lines, names, strict=True):
            Output(line, name)
    module = "m", Function(builder.ops), KunCompilerConfig(input_layout="TS", output_layout="TS")
    library = cfake.compileit([module], "alpha", cfake.CppCompilerConfig())
    wide = {name: np.ascontiguousarray(fields[name].ffill(), "f4") for name in FIELDS}
    threads = KunRunner.createMultiThreadExecutor(os.cpu_count())
    return lambda: KunRunner.runGraph(threads, library.getModule("m"), wide, 0, len(wide["close"]))
