import runpy
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from urllib.error import URLError

import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from sklearn import datasets
from sklearn.utils import Bunch

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def script(url, monkeypatch, capsys):
    monkeypatch.setenv("CASESTORE_URL", url)

    def run(name, *arguments, code=0):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(SCRIPTS / f"{name}.py"), run_name="__main__")
        output = "".join(capsys.readouterr())
        assert ended.value.code == code, output
        return output

    before = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, before)


def test_quickstart(capsys):
    runpy.run_path(str(SCRIPTS / "quickstart.py"))
    output = capsys.readouterr().out
    assert "prediction right" in output
    assert "case_keys" in output


@pytest.mark.parametrize(
    ("name", "size", "task"), [("iris", 150, "classification"), ("diabetes", 442, "regression")]
)
def test_bundled_sets(script, store, name, size, task):
    script("load_sklearn", name)
    assert "unchanged" in script("load_sklearn", name)
    assert (len(store[name]), store[name].schema.task) == (size, task)
    assert store[name].loads().source.tolist() == [f"sklearn.datasets.load_{name}"]


def test_openml_with_a_stand_in_for_the_download(script, store, monkeypatch):
    def fetch(name, *, version, as_frame):
        if (name, version) != ("toy", 2):
            raise URLError("no route")
        frame = pd.DataFrame({"x": [1.0, None, 3.0], "class": pd.Categorical(["a", "b", "a"])})
        details = {"name": "toy", "version": "2", "id": "7"}
        return Bunch(frame=frame, target_names=["class"], details=details)

    monkeypatch.setattr(datasets, "fetch_openml", fetch)
    script("load_openml", "toy", "--version", "2")
    assert [case.label for case in store["toy"].cases()] == ["a", "b", "a"]
    assert store["toy"].loads().source[0] == "OpenML toy version 2 (data id 7)"
    assert "Cannot get 'other' from OpenML" in script("load_openml", "other", code=1)


def test_sqlite_across_several_fetches(script, store, tmp_path):
    rows = [(n, None if n < 20_000 else n / 2, n % 997, "ab"[n % 2]) for n in range(20_010)]
    with closing(sqlite3.connect(tmp_path / "other.db")) as other, other:
        other.execute("CREATE TABLE t (n, x, z, y)")
        other.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    source = f"sqlite:///{tmp_path}/other.db"
    script("load_sql", "t", "SELECT * FROM t", "--from", source, "--label", "y", "--id", "n")
    assert len(store["t"]) == 20_010
    assert store["t"].cases(skip=20_009)[0].features[0] == 20_009 / 2
    empty = script(
        "load_sql", "e", "SELECT * FROM t WHERE 0", "--from", source, "--label", "y", code=1
    )
    assert "returned no rows" in empty


def test_postgres_keeps_values_and_hides_the_password(script, store, new_login, empty_url):
    parts = psycopg.conninfo.conninfo_to_dict(new_login(database=empty_url).conninfo)
    place = {key: parts[key] for key in ("host", "port") if key in parts}
    other = sa.URL.create(
        "postgresql", parts["user"], parts["password"], database=parts["dbname"], query=place
    ).render_as_string(hide_password=False)
    query = "SELECT * FROM (VALUES (1.5, 9007199254740993, '5%:a'), (2, NULL, 'b')) t(x, big, y)"
    output = script("load_sql", "t", query, "--from", other, "--label", "y", "--metadata", "big")
    first = store["t"].cases()[0]
    assert (first.label, first.metadata) == ("5%:a", {"big": 2**53 + 1})
    source = store["t"].loads().source[0]
    assert parts["dbname"] in source
    output += script("load_sql", "t", "SELECT nothing", "--from", other, code=1)
    output += script("load_sql", "t", query, "--from", other.replace("://", ":/"), code=1)
    assert '"nothing" does not exist' in output
    assert parts["password"] not in output + source
