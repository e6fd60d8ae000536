"""The notebooks run from top to bottom, and their outputs bear out what their text claims."""

import json
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
CLAIMS = {
    "1_pipeline": """
assert purged == 11 and kept
assert set(result.selected) & set(kept)
""",
    "2_your_own_features": """
assert list(qs.audit_features(prices, [downside, above_trend]).index) == ["above_trend"]
assert fooled["classic"] >= 5 and fooled["zones"] > 0 and fooled["holdout"] == 0
assert "downside_5" in selectors["holdout"].confirmed_
""",
    "3_walk_forward": """
assert (result.stability.loc["return_5"] == "confirmed").all()
assert "confirmed" not in set(result.stability.loc["volatility_20"])
assert result.verdict == "edge"
""",
    "4_factor_study": """
assert set(diagnostics.significant) == {"value", "industry_reversal", "reversal"}
decay = diagnostics.decay()
assert decay.size == 27 and decay.loc["value"].is_monotonic_increasing
assert decay[5].idxmax() == "industry_reversal" and decay.loc["industry_reversal"].idxmax() == 5
assert summary.at["industry_reversal", "turnover_5"] > 0.5 > summary.at["value", "turnover_5"]
assert result.windows[0].test_start == holdout_start and result.verdict == "edge"
assert {"value", "industry_reversal"} <= set(result.diagnostics.features)
""",
}


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook(file, tmp_path, tmp_path_factory):
    notebook = nbformat.read(file, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "store it without outputs"
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[file.stem]))
    # After `iopub_timeout`, a cell's late outputs are dropped with only a warning.
    waits = {"timeout": 600, "startup_timeout": 600, "iopub_timeout": 600}
    client = NotebookClient(notebook, **waits)
    if sys.platform == "linux":  # a port that Jupyter found free can be taken before it binds
        client.km = client.create_kernel_manager()
        client.km.transport, client.km.ip = "ipc", str(tmp_path_factory.mktemp("ipc") / "k")
    client.execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    assert shown
    assert all("text/html" in data or "plotly" in json.dumps(list(data)) for data in shown)
    assert any("widget" in json.dumps(list(output.get("data", ()))) for output in outputs)
    assert not list(tmp_path.iterdir())
