"""A case set's schema, to and from the database."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from casestore.db.connection import Connection, fetch_value
from casestore.errors import InputError, InputTypeError
from casestore.limits import MAX_NAME_BYTES
from casestore.schema import Column, Schema

DESCRIBE = "SELECT casestore.describe(%s, %s)"
_READ_BY_SQL = ("name", "role", "type", "categorical", "timezone", "levels")


@dataclass(frozen=True)
class Description:
    """One case set, as the current role sees it."""

    id: int
    name: str
    schema: Schema
    #: Changes with the visible columns, so the server can tell when this is out of date.
    column_list: int
    pseudonymous_ids: bool

    @classmethod
    def from_json(cls, name: str, stored: dict[str, Any]) -> Description:
        columns = tuple(map(_column, stored["columns"]))
        schema = Schema(columns, stored["task"], **stored["details"], masked=stored["masked"])
        return cls(stored["id"], name, schema, stored["column_list"], stored["pseudonymous_ids"])

    def restricted_to(self, names: Sequence[str]) -> Schema:
        """The schema that a role which sees only these columns gets."""
        kept = set(names)
        columns = [c for c in self.schema.columns if c.name in kept or c.role in ("label", "id")]
        return replace(self.schema, columns=tuple(columns), masked=True)


def describe(connection: Connection, name: str, *, for_loading: bool = False) -> Description:
    return Description.from_json(name, fetch_value(connection, DESCRIBE, [name, for_loading]))


def check_name(name: str) -> None:
    if not isinstance(name, str):
        raise InputTypeError(
            f"A case set's name must be text, not a {type(name).__name__}. It comes first, as in "
            "store.load('loans', data, label=...)."
        )
    if (
        not name.isprintable()
        or name != name.strip()
        or not 0 < len(name.encode()) <= MAX_NAME_BYTES
    ):
        raise InputError(
            f"{name[:80]!r} cannot name a case set. Use 1 to {MAX_NAME_BYTES} bytes of printable "
            "text, with no space at either end."
        )


def create_case_set(connection: Connection, name: str, schema: Schema) -> None:
    """Raises `psycopg.errors.UniqueViolation` if someone else was first."""
    details = {key: value for key, value in vars(schema).items() if key in _SCHEMA_DETAILS}
    case_set = fetch_value(
        connection,
        """INSERT INTO casestore_data.case_sets (name, task, has_ids, details)
        VALUES (%s, %s, %s, %s) RETURNING id""",
        [name, schema.task, schema.id is not None, Jsonb(details)],
    )
    connection.execute(
        "SELECT casestore_internal.add_columns(%s, %s)", [case_set, columns_json(schema.columns)]
    )


def columns_json(columns: Sequence[Column]) -> psycopg.types.json.Jsonb:
    records = []
    for column in columns:
        details, is_feature = asdict(column), column.role == "feature"
        record = {key: details.pop(key) for key in _READ_BY_SQL}
        record["has_number"] = is_feature and not column.categorical
        record["has_text"] = is_feature and (column.categorical or column.keeps_text)
        records.append(record | {"details": details})
    return Jsonb(records)


def _column(stored: dict[str, Any]) -> Column:
    levels = stored.pop("levels", None)
    return Column(**stored, levels=None if levels is None else tuple(levels))


_SCHEMA_DETAILS = Schema.__dataclass_fields__.keys() - {"columns", "task", "masked"}
