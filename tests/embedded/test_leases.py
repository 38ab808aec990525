"""The server runs exactly as long as someone holds a lease."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from casestore.db.embedded import EmbeddedServer
from casestore.db.embedded.processes import _commands
from casestore.errors import ServerError
from tests.embedded.support import kill_postmaster, postmaster_pid, query, server_pids, wait_until

HOLD = "server = EmbeddedServer.open(sys.argv[1]); print(server.conninfo); input()"
HOLD_TEMPORARY = """
server = EmbeddedServer.temporary()
print(server.conninfo, server.folder, server._keeper._shell.pid, sep="\\n")
"""


def test_the_last_lease_stops_the_server(embedded, folder):
    pid = postmaster_pid(folder)
    with EmbeddedServer.open(folder) as second:
        embedded.close()
        embedded.close()
        second.ensure_running()
        assert postmaster_pid(folder) == pid
    assert not server_pids(second.conninfo)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(ServerError, match="closed"):
        second.ensure_running()


def test_no_child_or_descriptor_outlives_close(spawn):
    client = spawn("""
        before = os.listdir("/dev/fd")
        EmbeddedServer.temporary().close()
        print(os.listdir("/dev/fd") == before)
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("no children")
    """)
    assert (client.read(), client.read()) == ("True", "no children")


def test_processes_open_a_new_folder_at_once_and_release_it_at_exit(spawn, folder):
    clients = [spawn(f"print('ready'); input(); {HOLD}", folder) for _ in range(4)]
    for client in clients:
        client.read()
    for client in clients:
        client.proceed()
    (conninfo,) = {client.read() for client in clients}
    for client in clients:
        assert query(conninfo, "SELECT 1") == 1
        assert client.finish() == ""
    assert not server_pids(conninfo)


def test_threads_open_and_close_at_once(folder):
    def visit(_):
        with EmbeddedServer.open(folder) as server:
            assert query(server.conninfo, "SELECT 1") == 1
        return server.conninfo

    with ThreadPoolExecutor(4) as pool:
        (conninfo,) = set(pool.map(visit, range(24)))
    assert not server_pids(conninfo)


def test_a_killed_client_stops_the_server_only_if_it_was_the_last(spawn, folder):
    first = spawn(HOLD, folder)
    conninfo = first.read()
    second = spawn(HOLD.replace("input()", "print(server._keeper._shell.pid); input()"), folder)
    second.read()
    keeper = int(second.read())
    second.kill()
    wait_until(lambda: keeper not in {pid for pid, command in _commands() if "keeper" in command})
    assert query(conninfo, "SELECT 1") == 1
    first.kill()
    wait_until(lambda: not server_pids(conninfo))


def test_ctrl_c_does_not_reach_the_server(spawn, folder):
    client = spawn(f"signal.signal(signal.SIGINT, lambda *_: print('interrupted')); {HOLD}", folder)
    conninfo = client.read()
    os.killpg(client.process.pid, signal.SIGINT)
    assert client.read() == "interrupted"
    assert query(conninfo, "SELECT 1") == 1
    client.finish()


def test_a_temporary_folder_goes_at_exit(spawn):
    client = spawn(HOLD_TEMPORARY)
    conninfo, folder = client.read(), Path(client.read())
    assert client.finish() == ""
    assert not folder.exists()
    assert not server_pids(conninfo)


def test_the_next_process_removes_only_abandoned_temporary_folders(spawn, public):
    environment = {**os.environ, "TMPDIR": str(public)}
    living, killed = (spawn(HOLD_TEMPORARY + "input()", env=environment) for _ in range(2))
    living_conninfo = living.read()
    conninfo, folder, keeper = killed.read(), Path(killed.read()), int(killed.read())
    copy = shutil.copytree(folder, Path(f"{folder}-kept"), ignore=shutil.ignore_patterns("data"))
    os.kill(keeper, signal.SIGKILL)
    killed.kill()
    assert server_pids(conninfo)

    spawn(HOLD_TEMPORARY, env=environment).finish()
    assert not folder.exists()
    assert not server_pids(conninfo)
    assert copy.exists()
    assert query(living_conninfo, "SELECT 1") == 1
    living.finish()


@pytest.mark.parametrize("ending", ["server.close()", "server.ensure_running()"])
def test_a_forked_child_leaves_its_parents_server_alone(spawn, ending):
    client = spawn(f"""{HOLD_TEMPORARY}
if os.fork() == 0:
    {ending}
    sys.exit()
print(os.wait()[1])
input()""")
    conninfo, folder, _, status = (client.read() for _ in range(4))
    assert status == "0"
    assert query(conninfo, "CREATE TABLE t ()") is None
    client.finish()
    assert not Path(folder).exists()


def test_a_forked_child_does_not_keep_a_killed_parents_server(spawn):
    client = spawn(f"{HOLD_TEMPORARY}\nif os.fork() == 0: print(os.getpid())\ninput()")
    conninfo, folder, _, child = (client.read() for _ in range(4))
    client.kill()
    wait_until(lambda: not Path(folder).exists())
    assert not server_pids(conninfo)
    os.kill(int(child), signal.SIGKILL)  # fails unless the child was alive all along


def test_a_forked_child_can_restart_the_server_for_its_parent(spawn, embedded, folder):
    client = spawn(
        f"""{HOLD}
if os.fork() == 0:
    server.ensure_running()
    sys.exit()
print(os.wait()[1])""",
        folder,
    )
    client.read()
    kill_postmaster(embedded)
    client.proceed()
    assert client.read() == "0"
    client.finish()
    assert query(embedded.conninfo, "SELECT 1") == 1
