import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from casestore.cli import build_app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls the command in this process, from an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CASESTORE_URL", raising=False)
    app = build_app()

    def call(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "unexpected" not in result.stderr or code == 2, result.stderr
        return result

    return call


@pytest.fixture
def cli(run, url, monkeypatch):
    monkeypatch.setenv("CASESTORE_URL", url)
    return run


@pytest.fixture
def records(cli):
    def call(*arguments):
        return list(map(json.loads, cli(*arguments, "--format", "json").stdout.splitlines()))

    return call


@pytest.fixture
def table():
    """Generated loans."""
    random = np.random.default_rng(0)
    age = random.integers(18, 80, 120)
    return pd.DataFrame(
        {
            "loan": [f"L-{number}" for number in range(120)],
            "age": age,
            "income": random.normal(50_000, 10_000, 120).round(),
            "branch": random.choice(["north", "south", "east, old"], 120),
            "day": pd.date_range("2024-01-01", periods=120).date,
            "outcome": np.where(age > 50, "late", "paid"),
        }
    )


@pytest.fixture
def loans(cli, store, table):
    table.head(7).assign(guess="paid").to_csv("new.csv", index=False)
    return store.load("loans", table, label="outcome", id="loan", metadata=["branch", "day"])
