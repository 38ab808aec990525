"""Which folders make a store, and which are refused."""

import shutil
import subprocess

import pytest

from casestore.db.embedded import EmbeddedServer, program
from casestore.errors import InputError, ServerError
from tests.embedded.support import query, server_pids, snapshot, socket_folder


def test_data_and_address_survive_a_restart_under_an_awkward_name(folder):
    folder = folder / 'it\'s "dönér" $(false) \\ ,;'.ljust(150, "x")
    with EmbeddedServer.open(folder) as first:
        query(first.conninfo, "CREATE EXTENSION vector; CREATE TABLE t AS SELECT '[3,4]'::vector v")
    assert not server_pids(first.conninfo)
    assert not socket_folder(first.conninfo).exists()

    with EmbeddedServer.open(folder) as second:
        assert second.conninfo == first.conninfo
        command = [program("psql"), "-XAtc", "SELECT vector_norm(v) FROM t", second.conninfo]
        assert subprocess.check_output(command) == b"5\n"


def test_an_empty_folder_becomes_private_and_its_parent_is_left_alone(folder):
    folder.mkdir(mode=0o755)
    (folder / ".DS_Store").touch()
    with EmbeddedServer.open(folder):
        assert folder.stat().st_mode & 0o066 == 0
        assert folder.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("notes.txt", "holds other files, such as 'notes.txt'"),
        ("data/PG_VERSION", "holds other files"),
        ("PG_VERSION", "another Postgres server"),
    ],
)
def test_a_folder_with_something_else_is_refused_untouched(folder, file, message):
    (folder / file).parent.mkdir(parents=True)
    (folder / file).write_text("18\n")
    before = snapshot(folder)
    with pytest.raises(InputError, match=message):
        EmbeddedServer.open(folder)
    assert snapshot(folder) == before


def test_a_file_is_refused(folder):
    folder.write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        EmbeddedServer.open(folder)
    with pytest.raises(ServerError, match="Not a directory"):
        EmbeddedServer.open(folder / "below")
    assert folder.read_text() == "mine"


@pytest.mark.parametrize(
    ("file", "message"), [("PG_VERSION", "written by Postgres 12"), ("other", "damaged")]
)
def test_a_store_of_another_version_or_of_none_is_refused_untouched(folder, file, message):
    (folder / "data").mkdir(parents=True)
    (folder / "casestore.lock").touch()
    (folder / "data" / file).write_text("12\n")
    before = snapshot(folder)
    with pytest.raises(ServerError, match=message):
        EmbeddedServer.open(folder)
    assert snapshot(folder) == before


def test_a_copy_of_a_running_store_gets_a_server_of_its_own(embedded, folder):
    query(embedded.conninfo, "CREATE TABLE t AS SELECT 1 AS n")
    shutil.copytree(folder, folder.with_name("copy"))
    (folder.with_name("copy") / "data").chmod(0o755)
    with EmbeddedServer.open(folder.with_name("copy")) as copy:
        assert query(copy.conninfo, "UPDATE t SET n = n + 1 RETURNING n") == 2
    assert query(embedded.conninfo, "SELECT n FROM t") == 1


def test_a_folder_moved_while_open_closes_and_opens_again(embedded, folder):
    query(embedded.conninfo, "CREATE TABLE t AS SELECT 1 AS n")
    moved = folder.rename(folder.with_name("moved"))
    embedded.close()
    assert not server_pids(embedded.conninfo)
    with EmbeddedServer.open(moved) as server:
        assert query(server.conninfo, "SELECT n FROM t") == 1


def test_a_folder_removed_while_open_leaves_no_server(embedded, folder):
    shutil.rmtree(folder)
    embedded.close()
    assert not server_pids(embedded.conninfo)
    assert not folder.exists()


def test_a_server_that_cannot_start_says_why(embedded, folder):
    embedded.close()
    (folder / "data/postgresql.auto.conf").write_text("work_mem = 'plenty'\n")
    with pytest.raises(ServerError, match=r"(?s)did not start.*plenty"):
        EmbeddedServer.open(folder)
    assert not socket_folder(embedded.conninfo).exists()


def test_windows_is_told_what_to_use(spawn, folder):
    client = spawn(
        """
        for name in [name for name in sys.modules if name.startswith("casestore.db.embedded")]:
            del sys.modules[name]
        sys.modules.update(fcntl=None, pwd=None, grp=None)
        del os.register_at_fork, os.geteuid
        sys.platform = "win32"
        from casestore.db.embedded import EmbeddedServer
        for attempt in (EmbeddedServer.temporary, lambda: EmbeddedServer.open(sys.argv[1])):
            try:
                attempt()
            except CaseStoreError as error:
                print(error)
        """,
        folder,
    )
    for _ in range(2):
        assert "postgresql:// URL or run under WSL" in client.read()
    assert not folder.exists()
