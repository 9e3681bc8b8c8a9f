"""The manual's example, cell by cell in a real Jupyter kernel."""

import re

import pytest
from jupyter_client.manager import start_new_kernel

from tests.support import ROOT


@pytest.fixture
def execute(project):
    environment = project.environment | {"IPYTHONDIR": str(project.folder / "ipython")}
    manager, client = start_new_kernel(cwd=project.folder, env=environment)

    def run_cell(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [message["content"] for message in messages if message["msg_type"] not in ("status", "execute_input")]

    yield run_cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_fitter_from_a_cell(execute):
    page = (ROOT / "docs" / "api.md").read_text()
    (example,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def fit(" in block]
    assert execute(example) == []
    assert execute("result")[0]["data"]["text/markdown"].startswith("## FAIL")
    assert any("image/png" in output.get("data", {}) for output in execute("result.plot(quantities='mu')"))
    # Running the cell again makes new functions, which must find the stored fits.
    said = execute(example.replace("n_sims=", "progress=True, plots=False, n_sims="))
    assert "fits are already in the store" in "".join(output.get("text", "") for output in said)
    assert "\x1b" not in str(said)
