"""Find and stop the processes of one server, whoever started it."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casestore.db.embedded.system import Handle
from casestore.errors import ServerError

POLL_SECONDS = 0.001
_CHECKPOINT_SECONDS = 60  # after that it is left to the next start, which replays the log
_STOP_SECONDS = 600
_UNSEEN_SECONDS = 5


class Processes(NamedTuple):
    postmaster: list[int]  # also a child that has not yet set its title
    backends: list[int]


def find(name: str) -> Processes:
    """Look the processes up by title, since the pid on file may have been given to another."""
    found = Processes([], [])
    for pid, command in _commands():
        if command.startswith(f"postgres: {name}: "):
            found.backends.append(pid)
        elif "/postgres -D " in command and f" --cluster_name={name} " in command:
            found.postmaster.append(pid)
    return found


def stop(name: str, running: Handle, *, discard: bool = False) -> None:
    """Return once no process holds `running`. With `discard`, skip the last checkpoint."""
    began = last_seen = next_look = time.monotonic()
    while running.held_elsewhere():
        now = time.monotonic()
        if now >= next_look:
            next_look = now + 0.1
            postmaster, backends = find(name)
            if postmaster:
                at_once = discard or now - began > _CHECKPOINT_SECONDS
                _signal(postmaster, signal.SIGQUIT if at_once else signal.SIGINT)
            else:
                # A busy backend outlives a killed postmaster, and would block the next one.
                _signal(backends, signal.SIGKILL)
            if postmaster or backends:
                last_seen = now
        if now - last_seen > _UNSEEN_SECONDS:
            raise ServerError(
                "The store's server runs in another container or on another machine. Close the "
                "store there, or share it through a postgresql:// URL."
            )
        if now - began > _STOP_SECONDS:
            raise ServerError(
                f"The server did not stop in {_STOP_SECONDS} seconds. Check the disk, then end "
                f"the processes that have {name} in their title."
            )
        time.sleep(POLL_SECONDS)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _commands() -> Iterator[tuple[int, str]]:
    if not Path("/proc/self/cmdline").exists():
        yield from _commands_from_ps()
        return
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit():
            with suppress(OSError):  # it ended meanwhile
                command = (entry / "cmdline").read_bytes().replace(b"\0", b" ")
                yield int(entry.name), os.fsdecode(command)


def _commands_from_ps() -> Iterator[tuple[int, str]]:
    listing = subprocess.check_output(["/bin/ps", "-A", "-ww", "-o", "pid=", "-o", "command="])
    for line in listing.splitlines():
        pid, _, command = line.strip().partition(b" ")
        yield int(pid), os.fsdecode(command.lstrip())
