"""Installing and finding the Postgres programs."""

import os
import signal
import socketserver
import threading

import pytest

from casestore.db.embedded import EmbeddedServer, program
from casestore.errors import ServerError
from tests.embedded.support import query, wait_until


@pytest.fixture
def cache(public, monkeypatch):
    monkeypatch.delenv("CASESTORE_POSTGRES", raising=False)
    monkeypatch.setenv("CASESTORE_CACHE", str(public / "new cache"))
    return public / "new cache"


@pytest.fixture
def no_network(monkeypatch):
    """Send every request to a proxy that hangs up."""
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_address[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield
        proxy.shutdown()


def test_two_processes_finish_an_installation_that_was_killed(spawn, cache):
    killed = spawn("program('psql')", umask=0o077)
    wait_until(lambda: any(cache.glob("postgres-*/downloads/packages/*")))
    os.killpg(killed.process.pid, signal.SIGKILL)

    clients = [spawn("EmbeddedServer.temporary()", umask=0o077) for _ in range(2)]
    messages = "".join(client.finish() for client in clients)
    assert messages.count("installing Postgres 18") == 1
    assert program("pg_dump").is_relative_to(cache)
    with EmbeddedServer.temporary() as server:
        query(server.conninfo, "CREATE EXTENSION vector")


@pytest.mark.usefixtures("no_network")
def test_without_a_network_the_error_names_the_way_out(cache, folder):
    with pytest.raises(ServerError, match=r"Cannot download.*CASESTORE_POSTGRES"):
        EmbeddedServer.open(folder)
    assert not folder.exists()
    assert not any(cache.glob("postgres-*"))


def test_an_existing_installation_needs_no_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CASESTORE_POSTGRES", str(program("postgres").parents[1]))
    (tmp_path / "file").touch()
    monkeypatch.setenv("CASESTORE_CACHE", str(tmp_path / "file/cache"))
    with EmbeddedServer.temporary() as server:
        assert query(server.conninfo, "SELECT 1") == 1


def test_a_cache_that_cannot_be_made_is_named(cache):
    cache.touch()
    with pytest.raises(ServerError, match="Set CASESTORE_CACHE"):
        program("psql")


def test_a_missing_program_is_named():
    with pytest.raises(ServerError, match="no program 'pg_nothing'"):
        program("pg_nothing")


def test_a_wrong_installation_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("CASESTORE_POSTGRES", str(tmp_path))
    with pytest.raises(ServerError, match="holds neither postgres"):
        program("psql")
    (tmp_path / "postgres").write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 12.1'\n")
    (tmp_path / "postgres").chmod(0o755)
    with pytest.raises(ServerError, match=r"16 or later.*12\.1"):
        program("psql")


def test_the_installer_is_not_imported_by_its_user(spawn):
    assert spawn("program('psql'); print('rattler' in sys.modules)").read() == "False"
