"""Postgres types that SQLAlchemy lacks."""

from typing import Any

from sqlalchemy.types import UserDefinedType


class RegRole(UserDefinedType[str]):
    """A role by identity: it follows a rename, and a new role of the same name inherits nothing."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "regrole"


class TransactionId(UserDefinedType[int]):
    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "xid8"
