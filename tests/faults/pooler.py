"""PgBouncer in transaction mode, on a private socket in front of the embedded test server."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

POOL_SIZE = 3
_CONFIGURATION = """
[databases]
* = host={host} port={port} auth_user={user}
[pgbouncer]
unix_socket_dir = {folder}
listen_port = {port}
auth_type = trust
auth_file = {folder}/users
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
server_login_retry = 0
"""


@contextmanager
def pgbouncer(conninfo):
    """Yields the connection options that lead through it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "--pgbouncer needs the program pgbouncer on PATH"
    server = conninfo_to_dict(conninfo)
    # It refuses root, and only the server's account can reach the server's socket.
    account = Path(server["host"]).stat()
    user = {"user": account.st_uid, "group": account.st_gid} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        settings = _CONFIGURATION.format(folder=folder, size=POOL_SIZE, **server)
        (folder / "settings.ini").write_text(settings)
        (folder / "users").write_text(f'"{server["user"]}" ""\n')
        os.chown(folder, account.st_uid, account.st_gid)
        with subprocess.Popen([program, "--quiet", folder / "settings.ini"], **user) as process:
            try:
                while not (folder / f".s.PGSQL.{server['port']}").exists():
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.01)
                yield {"host": name}
            finally:
                process.kill()
