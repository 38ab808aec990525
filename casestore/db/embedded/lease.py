"""A share in a folder's server. Whoever gives up the last share stops the server."""

import os
import shutil
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

from casestore.db.embedded import processes
from casestore.db.embedded.address import NAME_PATTERN, Address
from casestore.db.embedded.folder import LEASES, RUNNING
from casestore.db.embedded.system import Handle

# The servers that this process started, by folder. Any of its leases may be the one to stop them.
_children: dict[str, "subprocess.Popen[bytes]"] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_children.clear)


class Lease:
    """Works through open handles, so it can stop a server whose folder was moved or removed.

    The gate is a lock on the folder itself. It is held to take or give up a share and to
    start or stop the server, so that none of these overlap.
    """

    def __init__(
        self, folder: Path, gate: Handle, shares: Handle, running: Handle, *, temporary: bool
    ) -> None:
        self.folder = folder
        self.gate = gate
        self.shares = shares
        self.running = running
        self.temporary = temporary
        status = os.fstat(gate.descriptor)
        self._identity = f"{status.st_dev}:{status.st_ino}"

    @classmethod
    def take(cls, folder: Path, *, temporary: bool) -> "Lease":
        with ExitStack() as on_failure:
            gate = on_failure.enter_context(Handle.folder(folder))
            with gate.locked():
                shares = on_failure.enter_context(Handle.file(folder / LEASES))
                running = on_failure.enter_context(Handle.file(folder / RUNNING))
                shares.lock(shared=True)
            on_failure.pop_all()
        return cls(folder, gate, shares, running, temporary=temporary)

    @property
    def handles(self) -> tuple[Handle, Handle, Handle]:
        return self.gate, self.shares, self.running

    def address(self) -> Address | None:
        """The address last used by this very folder. A copy must not use its original's."""
        record = os.pread(self.shares.descriptor, 128, 0).decode(errors="replace")
        identity, _, name = record.strip().partition(" ")
        is_ours = identity == self._identity and NAME_PATTERN.fullmatch(name)
        return Address(name) if is_ours else None

    def record(self, address: Address) -> None:
        os.pwrite(self.shares.descriptor, f"{self._identity} {address.name}".ljust(128).encode(), 0)

    def is_in_place(self) -> bool:
        """Whether the path still leads to the folder that was opened."""
        try:
            return os.path.samestat(self.folder.stat(), os.fstat(self.gate.descriptor))
        except FileNotFoundError:
            return False

    def adopt(self, server: "subprocess.Popen[bytes]") -> None:
        _children[self._identity] = server
        # Another process may stop the server, which must not linger as a zombie of this one.
        threading.Thread(target=server.wait, name="casestore-reaper", daemon=True).start()

    def release(self) -> None:
        try:
            with self.gate.locked():
                if not self.shares.held_elsewhere():
                    self._shut_down()
        finally:
            for handle in self.handles:
                handle.close()

    def _shut_down(self) -> None:
        if address := self.address():
            removed = os.fstat(self.shares.descriptor).st_nlink == 0
            # Asked for a checkpoint while it recovers from a crash, Postgres can wait for good.
            discard = self.temporary or removed or not address.answers()
            processes.stop(address.name, self.running, discard=discard)
            address.remove()
        if server := _children.pop(self._identity, None):
            server.wait()
        if self.temporary and self.is_in_place():
            remove_temporary(self.folder)


def remove_temporary(folder: Path) -> None:
    # The marks go last, so that a removal that is cut short is finished by the next process.
    for entry in folder.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
