"""Filters and ids, from Python values to the JSON that the SQL functions take."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from casestore.db.catalogue import Description
from casestore.errors import InputError, InputTypeError
from casestore.ingest.values import to_text, type_of
from casestore.schema import Column, Schema

_ANY_TEXT = Column("id", "id", "text")


def json_value(column: Column, value: Any) -> Any:
    text = to_text(column, value)
    if text is None or column.type == "json":
        return text and json.loads(text)
    return text + "Z" if column.timezone else text


def filter_json(schema: Schema, where: Mapping[str, Any] | None) -> dict[str, Any]:
    if where is None:
        return {}
    if not isinstance(where, Mapping):
        raise InputTypeError(
            "where must map columns to conditions, such as {'branch': 'north', 'age': {'>=': 30}}; "
            f"got a {type(where).__name__}."
        )
    columns = {"label": schema.label} | {column.name: column for column in schema.columns}
    # The server refuses a name that is not here, alike whether it is unknown or hidden.
    return {
        str(name): _condition(columns[name], condition) if name in columns else None
        for name, condition in where.items()
    }


def ids_json(case_set: Description, ids: Any) -> list[Any]:
    """One id or several."""
    column = case_set.schema.id or _ANY_TEXT
    given = list(ids) if _is_several(ids) else [ids]
    if column.type != "boolean" and any(isinstance(value, bool | np.bool_) for value in given):
        raise InputTypeError("True and False are not ids. Use a mask to pick the ids: ids[mask].")
    values = [json_value(column, value) for value in given]
    if None in values:
        raise InputError("An id is missing (None or NaN). Leave it out of the list.")
    return values


def untyped_id_json(value: Any) -> Any:
    """An id as its own type spells it, for an auditor, who may not see the schema."""
    if type_of(value) in ("text", "boolean", "integer", "float", "json"):
        return json_value(Column("id", "id", "json"), value)
    zone = "UTC" if type_of(value) == "datetime" and getattr(value, "tzinfo", None) else None
    return json_value(Column("id", "id", type_of(value), timezone=zone), value)


def _condition(column: Column, condition: Any) -> Any:
    if isinstance(condition, Mapping):
        return {str(operator): _operand(column, value) for operator, value in condition.items()}
    return {"=": _operand(column, condition)}


def _operand(column: Column, value: Any) -> Any:
    if _is_several(value):
        return [json_value(column, item) for item in value]
    return json_value(column, value)


def _is_several(value: Any) -> bool:
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_single
