"""The server as root and as an ordinary user, and what other users can reach."""

import os
import shutil

from casestore.db.embedded import EmbeddedServer, program
from tests.embedded.support import (
    IS_ROOT,
    query,
    server_pids,
    socket_folder,
    unprivileged,
    wait_until,
)


def test_an_ordinary_user_runs_a_store_and_is_cleaned_up_after(spawn, public):
    home = public / "home"
    client = spawn(
        """
        EmbeddedServer.temporary().close()
        print(os.geteuid(), EmbeddedServer.open("store").conninfo, sep="\\n")
        input()
        """,
        **unprivileged(home, program("postgres").parent),
    )
    uid, conninfo = int(client.read()), client.read()
    assert uid != 0
    query(conninfo, "CREATE EXTENSION vector")
    client.kill()
    wait_until(lambda: not socket_folder(conninfo).exists())
    assert not server_pids(conninfo)

    # As under sudo: the store opens, and stays its owner's.
    with EmbeddedServer.open(home / "store") as server:
        assert query(server.conninfo, "SELECT vector_dims('[1,2]'::vector)") == 2
    assert {path.stat().st_uid for path in (home / "store").rglob("*")} == {uid}


def test_another_user_can_neither_connect_nor_read(spawn, public):
    with EmbeddedServer.open(public / "store") as server:
        sockets = socket_folder(server.conninfo)
        for path in (sockets, server.folder / "data", server.folder / "server.log"):
            assert path.stat().st_mode & 0o077 == 0
        assert query(server.conninfo, "SHOW listen_addresses") == ""
        if IS_ROOT:  # only root can become another user; the modes above hold for everyone
            client = spawn(
                """
                import socket
                connect = socket.socket(socket.AF_UNIX).connect
                for attempt, path in zip((connect, open, open), sys.argv[1:]):
                    try:
                        attempt(path)
                    except PermissionError:
                        print("refused")
                """,
                sockets / ".s.PGSQL.5432",
                server.folder / "data/PG_VERSION",
                server.folder / "server.log",
                **unprivileged(public / "home", program("postgres").parent),
            )
            assert [client.read() for _ in range(3)] == ["refused"] * 3


def test_a_socket_folder_that_someone_else_made_is_not_used(embedded, folder):
    embedded.close()
    taken = socket_folder(embedded.conninfo)
    taken.mkdir(mode=0o700)
    try:
        if IS_ROOT:
            os.chown(taken, 65534, 65534)
        else:
            taken.chmod(0o777)
        with EmbeddedServer.open(folder) as server:
            assert socket_folder(server.conninfo) != taken
            assert query(server.conninfo, "SELECT 1") == 1
        assert not any(taken.iterdir())
    finally:
        shutil.rmtree(taken)
