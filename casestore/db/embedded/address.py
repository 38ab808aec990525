"""Where a server listens: a Unix socket in a short, private folder with a random name."""

import os
import re
import shutil
import socket
import stat
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from casestore.db.embedded.account import Account
from casestore.db.embedded.cluster import DATABASE, SUPERUSER

NAME_PATTERN = re.compile(r"casestore-[0-9a-f]{16}")
PORT = 5432  # only a part of the socket's name
_CANNOT_CONNECT_NOW = b"\0C57P03\0"


class Address(NamedTuple):
    """The name is also the server's `cluster_name`, which shows in its process titles."""

    name: str

    @classmethod
    def random(cls) -> "Address":
        return cls(f"casestore-{os.urandom(8).hex()}")

    @property
    def folder(self) -> Path:
        # TMPDIR can be too long for a socket, closed to the server, or differ between clients.
        parent = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
        return Path(parent, self.name)

    @property
    def socket(self) -> Path:
        return self.folder / f".s.PGSQL.{PORT}"

    def conninfo(self, major: int) -> str:
        host = str(self.folder).replace("\\", "\\\\").replace("'", "\\'")
        # The rest overrides PG* variables that were meant for other servers.
        return (
            f"host='{host}' port={PORT} user={SUPERUSER} dbname={DATABASE} client_encoding=UTF8 "
            "hostaddr='' options='' requirepeer='' require_auth='' target_session_attrs=any "
            "sslmode=disable sslcertmode=disable sslrootcert='' gssencmode=disable "
            "channel_binding=disable" + (" sslnegotiation=postgres" if major >= 17 else "")
        )

    def is_private_to(self, account: Account) -> bool:
        try:
            status = self.folder.lstat()
        except FileNotFoundError:
            return False
        is_closed_folder = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        return is_closed_folder and status.st_uid == account.uid

    def claim(self, account: Account) -> bool:
        """Make the folder ready for a new server. False if someone else has taken the name."""
        try:
            self.folder.mkdir(mode=0o700)
        except FileExistsError:
            if not self.is_private_to(account):
                return False
            Path(f"{self.socket}.lock").unlink(missing_ok=True)
        else:
            account.take(self.folder)
        return True

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def answers(self) -> bool:
        """Whether the server takes connections: libpq's ping, which would obey PG* variables."""
        login = f"user\0{SUPERUSER}\0database\0{DATABASE}\0\0".encode()
        startup = struct.pack("!IHH", 8 + len(login), 3, 0) + login
        terminate = struct.pack("!cI", b"X", 4)
        reply = b""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(10)
            try:
                connection.connect(str(self.socket))
                connection.sendall(startup + terminate)
                while part := connection.recv(4096):
                    reply += part
            except OSError:
                pass  # a refusal can end in a reset; what was read until then decides
        return bool(reply) and _CANNOT_CONNECT_NOW not in reply
