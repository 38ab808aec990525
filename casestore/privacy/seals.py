"""Hash-chained seals over the audit. The client does the hashing, so the server cannot lie."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from psycopg.sql import SQL, Literal

from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.link import Link
from casestore.errors import AuditError


@dataclass(frozen=True)
class Verification:
    """An audit whose seals all hold.

    Attributes:
        seals: How many seals were checked.
        sealed_rows: How many rows they cover.
        unsealed_rows: Rows written since, which nothing protects yet.
        last_hash: The end of the chain, in hexadecimal.
    """

    seals: int
    sealed_rows: int
    unsealed_rows: int
    last_hash: str


_SEALS = "SELECT id, audit_ids::text, hash FROM casestore.list_seals()"
_UNSEALED = """SELECT ids::text, (SELECT coalesce(sum(upper(r) - lower(r)), 0) FROM unnest(ids) r)
    FROM casestore.unsealed_ids() ids"""


def seal(link: Link) -> str:
    while True:
        with link.transaction() as connection:
            previous = next((digest for _, _, digest in reversed(fetch(connection, _SEALS))), b"")
            [(ids, count)] = fetch(connection, _UNSEALED)
            if previous and not count:
                return previous.hex()
            digest, _ = _chained(connection, previous, ids)
            if fetch_value(
                connection, "SELECT casestore.add_seal(%s, %s, %s)", [previous, ids, digest]
            ):
                return digest.hex()


def verify(link: Link, kept_hash: str | None) -> Verification:
    with link.transaction() as connection:
        previous, hashes, sealed = b"", [], 0
        for number, ids, stored in fetch(connection, _SEALS):
            previous, rows = _chained(connection, previous, ids)
            if previous != stored:
                raise AuditError(
                    f"Seal {number} does not hold: an audit row among the ids {ids[:200]} was "
                    "changed or removed, or an earlier seal was. Compare with a backup or export."
                )
            hashes.append(previous.hex())
            sealed += rows
        if kept_hash is not None and kept_hash.strip().lower() not in hashes:
            raise AuditError(
                "No seal has the hash that you kept. Seals were removed or replaced, or the hash "
                "belongs to another store."
            )
        [(_, unsealed)] = fetch(connection, _UNSEALED)
    return Verification(len(hashes), sealed, int(unsealed), previous.hex())


def _chained(connection: Connection, previous: bytes, ids: str) -> tuple[bytes, int]:
    """The hash of the previous one, the ids and their rows; binary COPY has one form everywhere."""
    digest = hashlib.sha256(previous + ids.encode())
    statement = SQL("COPY (SELECT * FROM casestore.sealable_entries({})) TO STDOUT (FORMAT binary)")
    cursor = connection.cursor()
    with cursor.copy(statement.format(Literal(ids))) as copy:
        for data in copy:
            digest.update(data)
    return digest.digest(), cursor.rowcount
