"""Find the Postgres programs, and install them on first use."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from casestore.db.embedded.system import Handle, python_command, python_environment, require_posix
from casestore.errors import ServerError

MAJOR = 18
_OLDEST_MAJOR = 16
_DOWNLOAD_SECONDS = 1800
_OFFLINE_REMEDY = (
    "Without a network, set CASESTORE_POSTGRES to an installation of Postgres with pgvector, "
    "or use a postgresql:// URL."
)


class Installation(NamedTuple):
    bin: Path
    major: int

    def program(self, name: str) -> Path:
        path = self.bin / name
        if not path.is_file():
            raise ServerError(
                f"There is no program {name!r} in {self.bin}. Set CASESTORE_POSTGRES to a complete "
                "installation, or delete a damaged one from the cache."
            )
        return path


def program(name: str) -> Path:
    """The path of a Postgres program such as `psql` or `pg_dump`, installed if need be."""
    return installation().program(name)


def installation() -> Installation:
    require_posix()
    if chosen := os.environ.get("CASESTORE_POSTGRES"):
        return _existing(Path(chosen).expanduser().absolute())
    prefix = cache_folder() / f"postgres-{MAJOR}-{sys.platform}-{os.uname().machine}"
    try:
        if not _is_installed(prefix):
            _install(prefix)
    except OSError as error:
        raise ServerError(
            f"Cannot install Postgres in {prefix}: {error.strerror}. "
            "Set CASESTORE_CACHE to a folder that you can write to."
        ) from error
    return Installation(prefix / "bin", MAJOR)


def cache_folder() -> Path:
    if chosen := os.environ.get("CASESTORE_CACHE"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    # Root's home is closed to the account that runs the server.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("casestore")
    return platformdirs.user_cache_path("casestore")


def make_cache(folder: Path) -> None:
    """Create the missing folders of a path so that the server's account can cross them."""
    if not folder.is_dir():
        make_cache(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


@functools.cache
def _existing(folder: Path) -> Installation:
    server = shutil.which("postgres", path=f"{folder / 'bin'}{os.pathsep}{folder}")
    if server is None:
        raise ServerError(
            f"CASESTORE_POSTGRES is {folder}, which holds neither postgres nor bin/postgres. "
            "Point it at an installation of Postgres with pgvector, or unset it."
        )
    answer = subprocess.run([server, "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    if version is None or int(version[1]) < _OLDEST_MAJOR:
        raise ServerError(
            f"CASESTORE_POSTGRES must name Postgres {_OLDEST_MAJOR} or later, but {server} "
            f"says: {(answer.stdout + answer.stderr).strip()}"
        )
    return Installation(Path(server).resolve().parent, int(version[1]))


def _is_installed(prefix: Path) -> bool:
    # The programs have their prefix built in, so a cache that was moved is installed again.
    receipt = prefix / "installed-at"
    return receipt.exists() and receipt.read_bytes() == bytes(prefix)


def _install(prefix: Path) -> None:
    make_cache(prefix.parent)
    with Handle.file(prefix.parent / "install.lock") as lock:
        lock.lock()
        if _is_installed(prefix):
            return
        print(
            f"casestore: installing Postgres {MAJOR} and pgvector in {prefix} "
            "(once, about 45 MB)...",
            file=sys.stderr,
            flush=True,
        )
        shutil.rmtree(prefix, ignore_errors=True)
        if failure := _download(prefix, lock):
            shutil.rmtree(prefix, ignore_errors=True)
            raise ServerError(f"Cannot download Postgres and pgvector: {failure} {_OFFLINE_REMEDY}")
        receipt = prefix / "installed-at"
        receipt.write_bytes(bytes(prefix))
        receipt.chmod(0o644)


def _download(prefix: Path, lock: Handle) -> str | None:
    """Fill the prefix, and return the reason if that fails."""
    try:
        result = subprocess.run(
            [*python_command("download"), str(prefix), str(MAJOR)],
            env=python_environment(),
            umask=0o022,
            # If this process is killed, the next one waits for the download that it left.
            pass_fds=[lock.descriptor],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_DOWNLOAD_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"it took more than {_DOWNLOAD_SECONDS} seconds."
    if result.returncode == 0:
        return None
    reason = result.stdout.strip()[-500:] or f"the installer ended with status {result.returncode}"
    return f"{reason.rstrip('.')}."
