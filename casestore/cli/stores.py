"""Opening the store that a command names, without creating one by accident."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from casestore.errors import NotFoundError

if TYPE_CHECKING:
    from casestore import CaseStore


def open_store(location: str | None, role: str | None) -> CaseStore:
    from casestore import CaseStore

    require_store(location)
    return CaseStore(location, role=role)


def require_store(location: str | None) -> None:
    if not store_exists(location):
        place = named(location) if is_folder(location) else "that database"
        raise NotFoundError(
            f"There is no store in {place}. Check --store or $CASESTORE_URL; "
            "`casestore load` creates one."
        )


def named(location: str | None) -> str:
    from casestore.db.location import named_location

    return os.fspath(named_location(location))


def is_folder(location: str | None) -> bool:
    from casestore.db.location import server_conninfo

    return server_conninfo(named(location)) is None


def store_exists(location: str | None) -> bool:
    from casestore.db.connection import Database
    from casestore.db.embedded.folder import LEASES
    from casestore.db.version import read_type_ids

    if is_folder(location):
        return (Path(named(location)).expanduser() / LEASES).exists()
    with closing(Database(named(location))) as database:
        return read_type_ids(database) is not None
