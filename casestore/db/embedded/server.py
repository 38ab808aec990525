"""The embedded server as its users see it."""

import atexit
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from casestore.db.embedded.account import Account, private_mode
from casestore.db.embedded.folder import DATA, check_is_store_or_empty, check_version
from casestore.db.embedded.keeper import Keeper
from casestore.db.embedded.lease import Lease
from casestore.db.embedded.postmaster import start_or_join
from casestore.db.embedded.programs import Installation, installation
from casestore.db.embedded.system import require_posix
from casestore.db.embedded.temporary import lease_new_folder, remove_abandoned
from casestore.errors import ServerError

_LEAST_FREE_BYTES = 32 * 2**20  # two files of the write-ahead log


class EmbeddedServer:
    """A lease on the server of a folder. The server runs until its last lease is closed.

    A forked child can use its parent's server but holds no lease on it, unless it has had
    to restart it.
    """

    folder: Path
    conninfo: str
    """The libpq string of the superuser. It changes only if another user took the socket's name."""

    def __init__(self, lease: Lease, postgres: Installation) -> None:
        self.folder = lease.folder
        self._temporary = lease.temporary
        self._postgres = postgres
        self._mutex = threading.RLock()
        self._lease: Lease | None = None
        _open_servers.add(self)
        try:
            self._hold(lease)
            self._start_or_join(lease)
        except BaseException:
            self.close()
            raise

    @classmethod
    def open(cls, folder: Path) -> "EmbeddedServer":
        """Start or join the server of a folder, which is set up if it is new or empty."""
        require_posix()
        folder = Path(os.path.realpath(Path(folder).expanduser()))
        with _file_errors(folder):
            check_is_store_or_empty(folder)
            postgres = installation()
            check_version(folder, postgres)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(private_mode())
            return cls(Lease.take(folder, temporary=False), postgres)

    @classmethod
    def temporary(cls) -> "EmbeddedServer":
        """Start a server that does not flush to disk, on a folder that is removed with it."""
        postgres = installation()
        with _file_errors("the temporary folder (TMPDIR)"):
            remove_abandoned()
            lease = lease_new_folder()
            lease.folder.chmod(private_mode())
            return cls(lease, postgres)

    def ensure_running(self) -> None:
        """Restart the server if it has crashed, and wait for it if it is recovering."""
        with self._mutex, _file_errors(self.folder):
            if self not in _open_servers:
                raise ServerError(f"The store in {self.folder} is closed. Open it again.")
            lease = self._lease
            if lease is None:
                if self._address.is_private_to(self._account) and self._address.answers():
                    return
                lease = Lease.take(self.folder, temporary=self._temporary)
                self._hold(lease)
            self._start_or_join(lease)

    def is_short_of_space(self) -> bool:
        try:
            return shutil.disk_usage(self.folder).free < _LEAST_FREE_BYTES
        except OSError:
            return False

    def close(self) -> None:
        """Give up the lease. If it was the last, no server process is left on return."""
        with self._mutex, _file_errors(self.folder):
            _open_servers.discard(self)
            lease, self._lease = self._lease, None
            if lease is None:
                return
            try:
                lease.release()
            except BaseException:
                self._keeper.hand_over()
                raise
            self._keeper.dismiss()

    def __enter__(self) -> "EmbeddedServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"EmbeddedServer({str(self.folder)!r})"

    def _hold(self, lease: Lease) -> None:
        try:
            self._keeper = Keeper(lease)
        except BaseException:
            lease.release()
            raise
        self._lease = lease

    def _start_or_join(self, lease: Lease) -> None:
        with lease.gate.locked():
            self._account = Account.for_server(self.folder / DATA)
            self._address = start_or_join(lease, self._postgres, self._account)
        self.conninfo = self._address.conninfo(self._postgres.major)


@contextmanager
def _file_errors(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServerError(
            f"Cannot keep a store in {place}: {error}. It needs a folder that you own, "
            "on a local disk with free space."
        ) from error


def _close_all() -> None:
    with ExitStack() as closing:
        for server in list(_open_servers):
            closing.callback(server.close)


def _disown_all() -> None:
    for server in _open_servers:
        server._lease = None
        server._mutex = threading.RLock()


_open_servers: set[EmbeddedServer] = set()
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
