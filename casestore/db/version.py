"""Whether a database holds a store that this code can use."""

from __future__ import annotations

import re
from typing import NamedTuple

from casestore import __version__
from casestore.db import code
from casestore.db.connection import Database
from casestore.db.parameters import TypeIds
from casestore.errors import AccessError, VersionError

#: The newest revision in migrations/. Importing Alembic to ask would slow every start.
REVISION = "0001"

_TYPE_IDS = """
    SELECT v.oid, s.oid, c.reltype
    FROM pg_catalog.pg_extension e
        JOIN pg_catalog.pg_type v ON v.typnamespace = e.extnamespace AND v.typname = 'vector'
        JOIN pg_catalog.pg_type s ON s.typnamespace = e.extnamespace AND s.typname = 'sparsevec',
        pg_catalog.pg_class c
    WHERE e.extname = 'vector' AND c.relname = 'cases'
        AND c.relnamespace = pg_catalog.to_regnamespace('casestore_data')
"""


class StoreVersion(NamedTuple):
    revision: str
    package: str
    sql_digest: str
    is_owner: bool

    @property
    def is_current(self) -> bool:
        return (self.revision, self.sql_digest) == (REVISION, code.digest())

    def refuse_if_newer(self) -> None:
        if (self.revision, _numbers(self.package)) > (REVISION, _numbers(__version__)):
            raise VersionError(
                f"This store was set up by casestore {self.package}, which is newer than the "
                f"installed {__version__}. Install that version or a later one."
            )


def read_type_ids(database: Database) -> TypeIds | None:
    """None if the database has no store yet."""
    return next((TypeIds(*row) for row in database.query(_TYPE_IDS)), None)


def read_version(database: Database) -> StoreVersion:
    try:
        return StoreVersion(*database.query("SELECT * FROM casestore.version()")[0])
    except AccessError:
        raise AccessError(
            "This login has no access to the store. Its owner can give some with `casestore grant`."
        ) from None


def require_current(version: StoreVersion) -> None:
    if not version.is_current:
        version.refuse_if_newer()
        raise VersionError(
            f"This store was set up by an older casestore ({version.package}, revision "
            f"{version.revision}). Back it up, then run `casestore upgrade` as its owner."
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
