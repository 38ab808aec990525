"""Runs each notebook's code cells as a script, in a folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"

#: What each notebook's text tells the reader to expect.
CLAIMS = {
    "1-iris": """
assert explanations[0].correspondence == 1 and explanations[0].verdict == "supported"
assert sum(not e.is_correct() for e in weakest) == 3 and weakest[0].correspondence == 0
assert e.verdict == "no close precedent" and e.correspondence == 1
""",
    "2-breast-cancer": """
assert all(e.correspondence == 1 for e in results["tree leaf"])
assert outcomes.groupby("strategy")["flagged"].sum()["tree leaf"] == 0
""",
    "3-fraud": """
assert e.feature_names == ["amount", "km_from_home"]
assert {case.metadata["region"] for case in e.neighbors} == {"north"}
assert not {case.metadata["card"] for case in e.neighbors} & set(payments["card"])
""",
    "4-large": """
assert counts["contradicted", "wrong"] > counts["contradicted", "right"]
assert (report.added, report.unchanged) == (1000, 500)
assert (nearest.id, nearest.distance) == (100_000, 0)
""",
}


@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_runs_and_shows_what_it_says(path, tmp_path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] or cell["execution_count"] for cell in code), (
        "Clear the outputs."
    )

    script = tmp_path / "tutorial.py"
    sources = ["".join(cell["source"]) for cell in code]
    script.write_text("\n".join([*sources, CLAIMS[path.stem]]), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
