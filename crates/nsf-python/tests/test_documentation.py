"""Runs the examples of docs/python.md, and the notebook."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCUMENTATION = Path(__file__).parents[3] / "docs"


def test_the_manuals_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCUMENTATION / "python.md").read_text("utf-8"), re.DOTALL)
    namespace = {}
    exec("\n".join(examples), namespace)  # noqa: S102
    assert namespace["samples"].shape == (1000, 2)


def test_the_notebook_runs_and_shows_its_progress(tmp_path):
    notebook = nbformat.read(DOCUMENTATION / "examples" / "simulator.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert error < 0.05, error"))
    messages = []

    class RecordingClient(NotebookClient):
        def process_message(self, message, *arguments):
            messages.append(str(message["content"]))
            return super().process_message(message, *arguments)

    RecordingClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<progress" in message for message in messages)
    assert any("image/png" in message for message in messages)
