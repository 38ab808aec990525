"""What only a real process shows: signals, pipes, terminals, locales and imports."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from psycopg.conninfo import conninfo_to_dict

from casestore import CaseStore, __version__
from casestore.cli.psql import connection_for

COMMAND = [sys.executable, "-m", "casestore"]


def start(*arguments, **options):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *arguments], **(streams | options))


def test_help_imports_no_heavy_library(run):
    command = [sys.executable, "-X", "importtime", "-m", "casestore", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "explain" in result.stdout
    assert not imported & {"numpy", "pandas", "psycopg", "rich", "sklearn", "sqlalchemy"}
    assert run("--version").stdout == f"casestore {__version__}\n"


def test_the_demo_is_repeatable_and_keeps_to_its_own_store(cli, url, store):
    output = cli("demo").stdout
    assert "prediction right" in output
    assert "prediction wrong" in output
    assert list(store) == []
    cli("demo", "--store", url)
    cli("demo", "--store", url)
    assert store["breast_cancer_demo"].version == 1


def test_a_closed_pipe_and_ctrl_c_end_quietly(loans, table):
    pd.concat([table.drop(columns="loan")] * 100).to_csv("many.csv", index=False)
    arguments = ("explain", "loans", "many.csv", "--predicted", "outcome", "--format", "json")
    with start(*arguments) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")
    with start(*arguments, "-o", "out.json") as process:
        while process.poll() is None and not any(p.stat().st_size for p in Path().glob(".*.part")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")
    assert sorted(path.name for path in Path().iterdir()) == ["many.csv", "new.csv"]


def test_an_ascii_locale(cli, store):
    store.load("t", [[1], [2]], label=["é", "日"])
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with start("explain", "t", "--case", "0", "--format", "csv", env=plain) as process:
        assert "日" in process.communicate()[0].decode()
    screen, terminal = pty.openpty()
    with start("explain", "t", "--case", "0", env=plain, stdout=terminal) as process:
        assert (process.wait(60), process.stderr.read()) == (0, b"")
    assert b"(predicted)" in os.read(screen, 65536)  # the side-by-side table
    os.close(screen)
    os.close(terminal)


def test_psql_keeps_a_folder_open_through_ctrl_c(run):
    with CaseStore("cases") as store:
        store.load("t", [[1], [2]], label=["a", "b"])
    with start("psql", "--store", "cases", "-XAt", text=True) as process:
        process.stdin.write("SELECT 1;\n")
        process.stdin.flush()
        assert process.stdout.readline() == "1\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate("SELECT name FROM casestore.case_sets;\n") == ("t\n", "")
    assert process.returncode == 0
    assert not Path("cases/data/postmaster.pid").exists()


def test_psql_takes_the_role_and_passes_its_exit_code_on(cli, store, loans, new_login, capfd):
    reader = new_login("a reader")
    store.grant(reader.name, "loans")
    cli("psql", "--role", reader.name, "-XAt", "-c", "SELECT current_user")
    assert capfd.readouterr().out == f"{reader.name}\n"
    cli("psql", "-X", "-c", "SELECT nothing", code=1)


def test_psql_gets_its_password_from_the_environment():
    conninfo, environment = connection_for("postgresql://me:s3cret@localhost/db", None)
    assert conninfo_to_dict(conninfo) == {"user": "me", "host": "localhost", "dbname": "db"}
    assert environment["PGPASSWORD"] == "s3cret"
