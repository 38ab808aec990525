"""Removing what erased cases have left in the database's live files."""

from __future__ import annotations

import time

from casestore.db.link import Link
from casestore.errors import ServerError
from casestore.search import spaces

_PATIENCE = 30.0  # seconds
_TABLES = (
    "cases", "points", "blocks", "leaves", "strips", "cell_indexes", "categories", "classes",
    "columns", "loads", "tickets", "saved_explanations", "space_features", "space_parameters",
)  # fmt: skip

# VACUUM keeps every row that one of these could still see.
_OLDER_READERS = """
    SELECT 'process ' || pid FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker'
        AND (datname = current_database() OR datname IS NULL)
        AND greatest(age(backend_xmin), age(backend_xid)) > age(%(since)s::xid)
    UNION ALL
    SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts
    WHERE database = current_database() AND age(transaction) > age(%(since)s::xid)
    UNION ALL
    SELECT 'replication slot ' || slot_name FROM pg_replication_slots
    WHERE age(xmin) > age(%(since)s::xid)
"""


def purge(link: Link, name: str) -> None:
    # A cell's centre can equal a case.
    with link.reading_all(name, "purge erased cases") as (connection, case_set):
        for indexer in spaces.indexers(link, connection, case_set):
            indexer.rebuild()
        spaces.record(connection, case_set, "purge", None)
    _wait_for_older_readers(link)
    link.tidy(*_TABLES, full=True)


def _wait_for_older_readers(link: Link) -> None:
    since = link.value("SELECT pg_current_xact_id()::xid::text")
    deadline = time.monotonic() + _PATIENCE
    with link.session() as connection:
        while readers := connection.execute(_OLDER_READERS, {"since": since}).fetchall():
            if time.monotonic() > deadline:
                raise ServerError(
                    f"The cases are erased but not purged: {', '.join(r for (r,) in readers)} can "
                    "still see them. Purge again once that has ended."
                )
            time.sleep(0.05)
