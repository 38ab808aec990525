"""The layout of a store's folder, and the checks made before anything is written to it."""

import os
from pathlib import Path

from casestore.db.embedded.programs import Installation
from casestore.errors import InputError, ServerError

DATA = "data"
LOG = "server.log"
# Created first, so it marks a folder as a store. Every user of the server holds a shared lock.
LEASES = "casestore.lock"
# Every server process holds a lock on it. Unlike a pid, that is never stale, reused or a zombie.
RUNNING = "server.lock"

_CLUTTER = {".DS_Store", ".gitignore", ".gitkeep", "lost+found"}


def check_is_store_or_empty(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(
            f"{folder} is a file. A store needs a new or empty folder, or a postgresql:// URL."
        )
    names = {entry.name for entry in folder.iterdir()} - _CLUTTER
    if not names or (folder / LEASES).exists():
        return
    if "PG_VERSION" in names:
        raise InputError(
            f"{folder} is the data folder of another Postgres server. Start that server and "
            "use its postgresql:// URL, or choose a new or empty folder."
        )
    raise InputError(
        f"{folder} is not a store: it holds other files, such as {min(names)!r}. "
        "Choose a new or empty folder."
    )


def check_version(folder: Path, postgres: Installation) -> None:
    data = folder / DATA
    if not os.path.lexists(data):
        return
    try:
        major = (data / "PG_VERSION").read_text(errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        raise ServerError(
            f"The store in {folder} is damaged: {DATA}/PG_VERSION is missing. "
            "Restore it from a backup."
        ) from None
    if major != str(postgres.major):
        raise ServerError(
            f"The store in {folder} was written by Postgres {major}, not {postgres.major}. Set "
            f"CASESTORE_POSTGRES to an installation of Postgres {major} to open it or to dump it."
        )
