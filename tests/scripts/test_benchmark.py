import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark.py"


def test_every_section_runs_and_finds_exact_neighbours(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=400), "b": rng.choice(["x", "y", None], 400)})
    frame.assign(c=rng.normal(size=400), label=frame["a"] > 0).to_parquet(tmp_path / "mine.parquet")
    small = ["--repeats", "1", "--queries", "20", "--seconds", "0.01", "--sizes", "500"]
    command = [
        sys.executable,
        SCRIPT,
        "--data",
        tmp_path,
        "--sets",
        "mine",
        "--only",
        "all",
        *small,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "fsync on, synchronous_commit on" in result.stdout
    assert result.stdout.count("\n### ") == 11
