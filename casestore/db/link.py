"""An open store: its connections, and what is known of it from opening."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.types.json import Jsonb

from casestore.db.catalogue import DESCRIBE, Description, describe
from casestore.db.connection import Connection, Database, Location
from casestore.db.embedded import EmbeddedServer
from casestore.db.version import read_type_ids, read_version, require_current
from casestore.errors import AccessError, ServerError

# One case set's rows are a key range of a shared table, whatever the statistics suggest.
PREFER_INDEXES = """SELECT set_config('enable_seqscan', 'off', true),
    set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true),
    set_config('extra_float_digits', '1', true)"""


class Link(Database):
    def __init__(self, location: Location | EmbeddedServer, role: str | None = None) -> None:
        super().__init__(location, role)
        try:
            # Under a stricter default, a statement would miss what was committed while it waited.
            if self.value("SHOW default_transaction_isolation") != "read committed":
                self._needs_transaction = True
            if (type_ids := read_type_ids(self)) is None:
                from casestore.db.install import create

                type_ids = create(self)
            version = read_version(self)
            require_current(version)
        except BaseException:
            self.close()
            raise
        self.type_ids = type_ids
        #: Only a guide to what is worth trying: the server decides.
        self.is_owner = version.is_owner

    def require_owner(self, action: str) -> None:
        if not self.is_owner:
            raise AccessError(f"Only the store's owner can {action}.")

    def describe(self, name: str, *, for_loading: bool = False) -> Description:
        return Description.from_json(name, self.value(DESCRIBE, [name, for_loading]))

    def records(self, sql: str, parameters: list[Any]) -> Any:
        """A query's result as a DataFrame."""
        import pandas as pd

        with self.transaction() as connection:
            cursor = connection.execute(sql, parameters, binary=True)
            names = [column.name for column in cursor.description or ()]
            return pd.DataFrame(cursor.fetchall(), columns=names)

    @contextmanager
    def changing(self, name: str, action: str) -> Iterator[tuple[Connection, Description]]:
        """The owner's transaction on one case set, which waits for other changes to it."""
        self.require_owner(action)
        with self.transaction() as connection:
            connection.execute(PREFER_INDEXES)
            connection.execute("SELECT FROM casestore_internal.lock_for_change(%s)", [name])
            yield connection, describe(connection, name)

    @contextmanager
    def reading_all(self, name: str, action: str) -> Iterator[tuple[Connection, Description]]:
        """Like `changing`, for work that reads every case. Its audit row is committed first."""
        self.require_owner(action)
        self.query(
            """SELECT casestore_internal.record_action('bulk read', s, NULL, NULL, %s)
            FROM casestore_data.case_sets s WHERE s.name = %s""",
            [Jsonb({"to": action}), name],
        )
        with self.changing(name, action) as change:
            yield change

    def tidy(self, *tables: str, full: bool = False) -> None:
        """After a large write: spares the first searches the work of marking its rows visible."""
        names = ", ".join(f"casestore_data.{table}" for table in tables)
        options = "FULL" if full else "SKIP_LOCKED, TRUNCATE false"
        try:
            with self.session() as connection:
                connection.execute(f"VACUUM ({options}) {names}")
        except ServerError:
            # The write is committed, and must not seem to have failed for want of a speed-up.
            if full:
                raise
