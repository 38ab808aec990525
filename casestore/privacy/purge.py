"""Removing what erased cases have left in the database's live files."""

from __future__ import annotations

import time

from casestore.db.link import Link
from casestore.errors import AccessError, ServerError
from casestore.search import spaces

_PATIENCE = 30.0  # seconds
# The audit holds no case data, and may be far larger than the rest.
_TABLES = """SELECT ARRAY(SELECT tablename::text FROM pg_tables
    WHERE schemaname = 'casestore_data' AND tablename <> 'audit' ORDER BY 1)"""

# VACUUM keeps every row that one of these could still see. A transaction that has written holds
# back VACUUM's own snapshot, whichever database it is in.
_OLDER_READERS = """
    SELECT 'process ' || pid FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND (age(backend_xid) > age(%(since)s::xid) OR (
        age(backend_xmin) > age(%(since)s::xid)
        AND backend_type IS DISTINCT FROM 'autovacuum worker'
        AND (datname = current_database() OR datname IS NULL)))
    UNION ALL
    SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts
    WHERE age(transaction) > age(%(since)s::xid)
    UNION ALL
    SELECT 'replication slot ' || slot_name FROM pg_replication_slots
    WHERE age(xmin) > age(%(since)s::xid)
"""


def purge(link: Link, name: str) -> None:
    link.require_owner("purge erased cases")
    # VACUUM runs outside any transaction, so without `role`, and skips what it may not touch.
    if not link.value("SELECT pg_has_role(session_user, casestore_internal.owner()::oid, 'USAGE')"):
        raise AccessError(
            "A purge cannot run through role=. Log in as the owner, or as a member of it that "
            "inherits its rights."
        )
    # A cell's centre can equal a case.
    with link.reading_all(name, "purge erased cases") as change:
        for indexer in spaces.indexers(link, *change):
            indexer.rebuild()
    _wait_for_older_readers(link)
    link.tidy(*link.value(_TABLES), full=True)
    with link.changing(name, "purge erased cases") as change:
        spaces.record(*change, "purge", None)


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
