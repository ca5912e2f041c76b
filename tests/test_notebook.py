import nbformat
import pytest
from nbclient import NotebookClient

from tests.conftest import ROOT


@pytest.mark.slow
def test_the_example_study_runs_and_shows_its_table_hits_and_figures(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "study.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    table, hits = (data["text/html"] for data in shown if "text/html" in data)
    assert "Ours" in table and "chance" in table.lower() and hits.count("distance") == 6
    assert sum("image/png" in data for data in shown) == 6
