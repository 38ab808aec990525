"""What may name a store, and that a password in it is never shown."""

import socket
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from casestore import CaseStore, CaseStoreError, InputError, InputTypeError, ServerError
from casestore.db.location import server_conninfo
from tests.faults.support import cases, load


@pytest.fixture
def closed():
    """An address on loopback at which nothing listens, and nothing else can."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*reserved.getsockname())


def test_an_unreachable_server_is_named(closed):
    with pytest.raises(ServerError, match=r"Cannot connect to host=127\.0\.0\.1 .*refused"):
        CaseStore(f"postgresql://ann@{closed}/cases")


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ann:hush@{closed}/cases",
        "postgresql+psycopg://ann:hush@{closed}/cases",
        "postgresql://{closed}/cases?password=hush",
        "postgresql://ann:hush@{closed}/cases?no_such_option=1",
        "postgresql://ann:hush%zz@{closed}/cases",
        "postgresql://ann:hush%ff@{closed}/cases",
        "postgresql://ann:hush@hush@{closed}/cases",
        "postgresql://ann:hush/hush==@{closed}/cases",
        "postgresql://ann:hush?hush@{closed}/cases",
        "postgresql:ann:hush@{closed}/cases",
        "jdbc:postgresql://{closed}/cases?password=hush",
        "'postgresql://ann:hush@{closed}/cases'",
        "mysql://ann:hush@{closed}/cases",
        "ann:hush@{closed}/cases",
        "hush:/hush@{closed}/cases",
        "{closed}/cases",
        "sslmode=disable host=127.0.0.1 port={port} password=hush",
        "host=127.0.0.1 port={port} password=hush hush",
        "Server=127.0.0.1;Port={port};Password=hush",
    ],
)
def test_a_bad_address_shows_no_password_and_makes_no_folder(
    location, closed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    location = location.format(closed=closed, port=closed.partition(":")[2])
    with pytest.raises(CaseStoreError) as caught:
        CaseStore(location)
    assert "hush" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    assert not any(tmp_path.iterdir())


def test_an_open_store_shows_no_password(store, new_login):
    login = new_login()
    load(store, cases(0, 50))
    store.grant(login.name, "loans")
    reader = login.store()
    explainer = reader["loans"].explainer()
    shown = repr([reader, reader["loans"], explainer, explainer.explain_case(1)]).encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            shown += (process / "cmdline").read_bytes()
    assert login.name.encode() in shown
    assert conninfo_to_dict(login.conninfo)["password"].encode() not in shown


@pytest.mark.parametrize(
    "name", ["cases", "year=2026/cases", "ann@home/cases", "./a:b@c", "C:/cases", "run 10:30"]
)
def test_a_folder_is_not_taken_for_a_server(name):
    assert server_conninfo(name) is None


def test_an_encoded_password_and_options_are_kept():
    url = "postgres://ann:p%40ss%2F@127.0.0.1:5433/cases?connect_timeout=3&application_name=a@b"
    expected = {"password": "p@ss/", "connect_timeout": "3", "application_name": "a@b"}
    for location in (url, Path(url)):
        assert expected.items() <= conninfo_to_dict(server_conninfo(location)).items()


def test_a_store_must_be_named(monkeypatch):
    monkeypatch.delenv("CASESTORE_URL", raising=False)
    with pytest.raises(InputError, match="CASESTORE_URL"):
        CaseStore()
    with pytest.raises(InputTypeError, match="not a dict"):
        CaseStore({"host": "127.0.0.1"})


def test_a_direct_connection_prepares_the_search_and_nothing_else(url):
    with CaseStore(url) as store:
        explainer = store.load("cases", [[0.0], [1.0]], [0, 1]).explainer()
        for _ in range(10):
            explainer.explain_instance([0.5], predicted_class=0)
            store["cases"].cases()
        prepared = store._link.query("SELECT statement FROM pg_prepared_statements")
    assert len(prepared) == 3
    assert all("request_" in sql or "read_ticket" in sql for (sql,) in prepared)
