"""Start the server of a folder, or join the one that runs."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from casestore.db.embedded import cluster, processes, settings
from casestore.db.embedded.account import Account
from casestore.db.embedded.address import PORT, Address
from casestore.db.embedded.folder import DATA, LOG, RUNNING
from casestore.db.embedded.lease import Lease
from casestore.db.embedded.programs import Installation
from casestore.db.embedded.system import Handle
from casestore.errors import ServerError

_START_SECONDS = 600  # recovery may have gigabytes to replay
_LOG_BYTES = 256 * 1024


def start_or_join(lease: Lease, postgres: Installation, account: Account) -> Address:
    """Return the address of a server that answers. The caller holds the lease's gate."""
    data = lease.folder / DATA
    address = lease.address()
    if address and _join(lease, address, account):
        return address
    if address:
        processes.stop(address.name, lease.running)
    if not lease.is_in_place():
        raise ServerError(
            f"{lease.folder} was moved or removed while the store was open. Open it again."
        )
    if not data.exists():
        cluster.create(data, postgres, account, durable=not lease.temporary)
    while not (address and address.claim(account)):
        address = Address.random()
        lease.record(address)
    _prepare(data, account, settings.tuning(postgres.major, durable=not lease.temporary))
    _start(lease, address, account, postgres)
    return address


def _join(lease: Lease, address: Address, account: Account) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while lease.running.held_elsewhere() and address.is_private_to(account):
        if address.answers():
            return True
        # A live postmaster that does not answer is recovering from the crash of a backend.
        if not (address.socket.exists() and processes.find(address.name).postmaster):
            break
        _check_deadline(deadline, lease.folder)
        time.sleep(0.05)
    return False


def _prepare(data: Path, account: Account, tuning: dict[str, str]) -> None:
    # A copy arrives with the owner and mode that the copying program gave it.
    if data.stat().st_uid != account.uid:
        account.take(data)
    data.chmod(0o700)
    # No server process is alive, but Postgres would believe a zombie or a reused pid.
    (data / "postmaster.pid").unlink(missing_ok=True)
    lines = ["# Written at every start. Use ALTER SYSTEM to change a setting.\n"]
    lines += [f"{name} = '{value}'\n" for name, value in tuning.items()]
    configuration = data / "postgresql.conf"
    with suppress(FileNotFoundError):
        # Leaving it alone lets a store open on a full disk.
        if configuration.read_text(errors="replace") == "".join(lines):
            return
    configuration.unlink(missing_ok=True)
    with configuration.open("x") as file:
        file.writelines(lines)
    account.take(configuration)


def _start(lease: Lease, address: Address, account: Account, postgres: Installation) -> None:
    # Given as arguments, these cannot be overridden by ALTER SYSTEM.
    arguments = [
        f"--cluster_name={address.name}",
        "--listen_addresses=",
        f"--port={PORT}",
        f'--unix_socket_directories="{address.folder}"',
        "--unix_socket_permissions=0700",
    ]
    with (
        Handle.file(lease.folder / RUNNING) as running,
        open(lease.folder / LOG, "ab", opener=_open_private) as log,
    ):
        if running.held_elsewhere():
            raise ServerError(
                f"A server that casestore cannot find is using {lease.folder}. Stop it first."
            )
        running.lock()
        if log.tell() > _LOG_BYTES:
            log.truncate(0)
        log_start = log.seek(0, os.SEEK_END)
        process = account.spawn(
            postgres.program("postgres"),
            lease.folder / DATA,
            arguments,
            stdout=log,
            pass_fds=[running.descriptor],
        )
    lease.adopt(process)
    _await_ready(process, lease.folder, log_start)


def _await_ready(process: "subprocess.Popen[bytes]", folder: Path, log_start: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _reports_ready(folder / DATA):
        if process.poll() is not None:
            said = (folder / LOG).read_bytes()[log_start:][-1500:].decode(errors="replace")
            raise ServerError(
                f"The server of {folder} did not start. Its log says:\n"
                + (said.strip() or "nothing; check that the disk is not full.")
            )
        _check_deadline(deadline, folder)
        time.sleep(processes.POLL_SECONDS)


def _reports_ready(data: Path) -> bool:
    try:
        return (data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]
    except FileNotFoundError:
        return False


def _check_deadline(deadline: float, folder: Path) -> None:
    if time.monotonic() > deadline:
        raise ServerError(
            f"The server was not ready after {_START_SECONDS} seconds. See {folder / LOG}."
        )


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
