"""Whatever is killed, the store opens again with what was committed."""

import os
import shutil
import signal

import psycopg
import pytest

from casestore.db.embedded import EmbeddedServer, processes, program
from casestore.errors import ServerError
from tests.embedded.support import (
    kill_postmaster,
    postmaster_pid,
    query,
    server_pids,
    socket_folder,
    wait_until,
)


def test_a_killed_postmaster_is_replaced_though_a_backend_is_busy(embedded):
    conninfo = embedded.conninfo
    query(conninfo, "CREATE TABLE t AS SELECT 1 AS n")
    with psycopg.connect(conninfo) as busy:
        backend = busy.info.backend_pid
        busy.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        state = f"SELECT state FROM pg_stat_activity WHERE pid = {backend}"
        wait_until(lambda: query(conninfo, state) == "active")
        kill_postmaster(embedded)
        embedded.ensure_running()
        busy.close()
    assert backend not in server_pids(conninfo)
    assert query(conninfo, "SELECT n FROM t") == 1


def test_a_stale_pid_that_is_alive_again_is_neither_believed_nor_signalled(embedded, folder, spawn):
    bystander = spawn("input()")
    pid = postmaster_pid(folder)
    kill_postmaster(embedded)
    for file in (folder / "data/postmaster.pid", *socket_folder(embedded.conninfo).glob("*.lock")):
        file.write_text(file.read_text().replace(str(pid), str(bystander.process.pid), 1))
    with EmbeddedServer.open(folder) as server:
        assert query(server.conninfo, "SELECT 1") == 1
    bystander.finish()


def test_the_crash_of_a_backend_is_waited_out(embedded, folder):
    pid = postmaster_pid(folder)
    with psycopg.connect(embedded.conninfo, autocommit=True) as connection:
        connection.execute("SELECT 'Jane Doe'")
        os.kill(connection.info.backend_pid, signal.SIGKILL)
        wait_until(lambda: "terminating any other" in (folder / "server.log").read_text())
    embedded.ensure_running()
    assert query(embedded.conninfo, "SELECT 1") == 1
    assert postmaster_pid(folder) == pid
    assert "Jane" not in (folder / "server.log").read_text()


def test_closing_after_a_crash_leaves_nothing(embedded):
    kill_postmaster(embedded)
    embedded.close()
    assert not server_pids(embedded.conninfo)
    assert not socket_folder(embedded.conninfo).exists()


def test_a_socket_lost_to_a_cleaner_of_tmp_comes_back(embedded):
    conninfo = embedded.conninfo
    shutil.rmtree(socket_folder(conninfo))
    embedded.ensure_running()
    assert query(conninfo, "SELECT 1") == 1


def test_a_removed_store_is_not_silently_replaced_by_an_empty_one(embedded, folder):
    kill_postmaster(embedded)
    wait_until(lambda: not server_pids(embedded.conninfo))
    shutil.rmtree(folder)
    with pytest.raises(ServerError, match="moved or removed"):
        embedded.ensure_running()


def test_a_server_in_another_container_is_left_alone(embedded, folder, monkeypatch):
    pid = postmaster_pid(folder)
    sockets = socket_folder(embedded.conninfo)
    hidden = sockets.rename(f"{sockets}-hidden")
    with monkeypatch.context() as patch:
        patch.setattr(processes, "_commands", list)
        patch.setattr(processes, "_UNSEEN_SECONDS", 0.05)
        with pytest.raises(ServerError, match="another container"):
            EmbeddedServer.open(folder)
    hidden.rename(sockets)
    assert postmaster_pid(folder) == pid
    assert query(embedded.conninfo, "SELECT 1") == 1


@pytest.mark.parametrize("moment", ["data.new/base", "data", "data/postmaster.pid"])
def test_a_kill_during_the_first_open_leaves_a_folder_that_opens(spawn, folder, moment):
    client = spawn("EmbeddedServer.open(sys.argv[1]); input()", folder)
    wait_until(lambda: (folder / moment).exists() or (folder / "data/postmaster.pid").exists())
    client.kill()
    with EmbeddedServer.open(folder) as server:
        assert query(server.conninfo, "SELECT 1") == 1
    wait_until(lambda: not server_pids(server.conninfo))
    assert not (folder / "data.new").exists()


def test_a_kill_during_initdb_leaves_a_folder_that_opens(spawn, folder, public, monkeypatch):
    monkeypatch.setenv("CASESTORE_POSTGRES", str(program("postgres").parent))
    monkeypatch.setenv("CASESTORE_CACHE", str(public))
    client = spawn("EmbeddedServer.open(sys.argv[1])", folder)
    wait_until(lambda: any(public.glob("empty-*/data.new/PG_VERSION")))
    client.kill()
    with EmbeddedServer.open(folder) as server:
        assert query(server.conninfo, "SELECT 1") == 1


def test_ps_finds_the_server_where_there_is_no_proc(embedded, folder, monkeypatch):
    monkeypatch.setattr(processes, "_commands", processes._commands_from_ps)
    found = processes.find(socket_folder(embedded.conninfo).name)
    assert postmaster_pid(folder) in found.postmaster
    assert found.backends
