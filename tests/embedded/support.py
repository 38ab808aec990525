"""Clients in other processes and under other accounts, and ways to look at a server."""

import os
import select
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

import casestore
from casestore.db.embedded import EmbeddedServer, processes

IS_ROOT = os.geteuid() == 0
_PRELUDE = """
import os, signal, sys, time
from pathlib import Path
from casestore.db.embedded import EmbeddedServer, program
from casestore.errors import CaseStoreError
"""


def query(conninfo: str, statement: str) -> Any:
    """The first value that a statement returns, if any."""
    with psycopg.connect(conninfo, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def socket_folder(conninfo: str) -> Path:
    return Path(conninfo_to_dict(conninfo)["host"])


def server_pids(conninfo: str) -> list[int]:
    found = processes.find(socket_folder(conninfo).name)
    return found.postmaster + found.backends


def postmaster_pid(folder: Path) -> int:
    return int((folder / "data/postmaster.pid").read_text().split()[0])


def kill_postmaster(server: EmbeddedServer) -> None:
    pid = postmaster_pid(server.folder)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: pid not in server_pids(server.conninfo))


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def snapshot(folder: Path) -> dict[Path, tuple[int, int, int]]:
    statuses = {path: path.stat() for path in [folder, *folder.rglob("*")]}
    return {path: (s.st_mode, s.st_uid, s.st_mtime_ns) for path, s in statuses.items()}


class Client:
    """Python code in a process group of its own, which prints lines and waits on `input()`."""

    def __init__(
        self, code: str, *arguments: object, python: str = sys.executable, **options: Any
    ) -> None:
        self.process = subprocess.Popen(
            [python, "-u", "-c", _PRELUDE + textwrap.dedent(code), *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **options,
        )

    def read(self) -> str:
        assert select.select([self.process.stdout], [], [], 120)[0], "the client is silent"
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        return line.decode().strip()

    def proceed(self) -> None:
        self.process.stdin.write(b"\n")

    def finish(self) -> str:
        """Let the client run to its end, and return what it wrote to stderr."""
        errors = self.process.communicate(b"\n", timeout=120)[1].decode()
        assert self.process.returncode == 0, errors
        return errors

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def discard(self) -> None:
        self.kill()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            pipe.close()


def unprivileged(home: Path, postgres: Path, uid: int = 65534) -> dict[str, Any]:
    """Options for a Client without root's rights, whose home is `home`."""
    home.mkdir(mode=0o700)
    # The checkout and the interpreter may be closed to other users.
    package = home / "casestore"
    source = Path(casestore.__file__).parent
    shutil.copytree(source / "db/embedded", package / "db/embedded")
    shutil.copy(source / "errors.py", package)
    (package / "__init__.py").touch()
    environment = {"CASESTORE_CACHE": str(home / "cache"), "CASESTORE_POSTGRES": str(postgres)}
    options: dict[str, Any] = {"cwd": home, "env": environment}
    if IS_ROOT:
        for path in [home, *home.rglob("*")]:
            os.chown(path, uid, uid)
        python = Path(sys.executable).resolve()
        if not all(parent.stat().st_mode & 0o001 for parent in python.parents):
            python = Path("/usr/bin/python3")
        options |= {"python": str(python), "user": uid, "group": uid, "extra_groups": []}
    return options
