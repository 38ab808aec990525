"""The account that the server runs as. Postgres refuses root, so root lends it another."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from casestore.errors import ServerError

if sys.platform != "win32":
    import grp
    import pwd

# Neither Debian, Red Hat nor systemd hands these out, and rootless containers still map them.
_SPARE_IDS = range(65520, 65530)
_OWN_FOLDER = Path("/proc/self/cwd")


class Account(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def current(cls) -> "Account":
        return cls(os.geteuid(), os.getegid())

    @classmethod
    def for_server(cls, data: Path) -> "Account":
        """The caller; for root, the owner of the data or else an id that belongs to no one.

        `nobody` would not do: any other service running as it could trace the server.
        """
        if os.geteuid() != 0:
            return cls.current()
        if data.exists() and (status := data.stat()).st_uid != 0:
            return cls(status.st_uid, status.st_gid)
        for number in _SPARE_IDS:
            if not _has_name(number):
                return cls(number, number)
        raise ServerError(
            f"Postgres cannot run as root, and ids {_SPARE_IDS[0]} to {_SPARE_IDS[-1]} are all "
            "taken. Run as an ordinary user, or use a postgresql:// URL."
        )

    @classmethod
    def for_initdb(cls) -> "Account":
        """initdb insists on an account with a name. It never sees a case."""
        if os.geteuid() != 0:
            return cls.current()
        try:
            entry = pwd.getpwnam("nobody")
        except KeyError:
            raise ServerError(
                "Postgres cannot be set up as root, and there is no account 'nobody'. "
                "Add that account, or run as an ordinary user."
            ) from None
        return cls(entry.pw_uid, entry.pw_gid)

    @property
    def is_lent(self) -> bool:
        return self.uid != os.geteuid()

    def take(self, path: Path) -> None:
        """Become the owner of a file, or of a folder and all that is in it."""
        if not self.is_lent:
            return
        try:
            # The top comes last, so that its owner shows whether the work was finished.
            for _, folders, files, parent in os.fwalk(path, topdown=False) if path.is_dir() else ():
                for name in folders + files:
                    os.chown(name, *self, dir_fd=parent, follow_symlinks=False)
            os.chown(path, *self, follow_symlinks=False)
        except OSError as error:
            raise ServerError(
                f"Postgres cannot run as root, and {path} cannot be given to another account "
                f"({error.strerror}). Run as an ordinary user, or choose a folder on a local disk."
            ) from error

    def spawn(
        self, program: Path, data: Path, arguments: Sequence[str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        """Start a Postgres program on a data folder, out of reach of Ctrl-C and PG* variables."""
        if self.is_lent:
            options |= {"user": self.uid, "group": self.gid, "extra_groups": []}
        # Through its working directory the program reaches a folder under a private parent.
        location = _OWN_FOLDER if _OWN_FOLDER.exists() else data
        try:
            return subprocess.Popen(
                [program, "-D", location, *arguments],
                cwd=data,
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        except PermissionError as error:
            raise ServerError(
                f"The server's account (id {self.uid}) may not run {program}. Set CASESTORE_CACHE "
                "or CASESTORE_POSTGRES to a folder from which every user may run programs."
            ) from error


def private_mode() -> int:
    """The mode of a folder around a data folder. Without /proc, a lent account must cross it."""
    return 0o711 if os.geteuid() == 0 and not _OWN_FOLDER.exists() else 0o700


def _has_name(number: int) -> bool:
    for look_up in (pwd.getpwuid, grp.getgrgid):
        try:
            look_up(number)
        except KeyError:
            continue
        return True
    return False
