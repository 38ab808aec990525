"""Values and --where conditions, from their text on the command line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import typer

from casestore.cli.options import items
from casestore.ingest.values import ORDERED_TYPES, from_text, to_text
from casestore.schema import Column, Schema

_OPERATOR = r"\s*(!=|<=|>=|==|=|<|>)\s*(.*)"


def typed(column: Column, text: str) -> Any:
    if column.type == "json":
        with suppress(ValueError):
            return json.loads(text)
    return from_text(column, to_text(column, text))


def parse_where(conditions: Sequence[str] | None, schema: Schema) -> dict[str, Any] | None:
    """The filter that the library takes. It refuses unknown columns, as it does hidden ones."""
    columns = {"label": schema.label} | {column.name: column for column in schema.columns}
    # Known names go first, since they may themselves hold an operator.
    names = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))
    pattern = re.compile(rf"\s*({names}|[^=!<>]+?){_OPERATOR}", re.DOTALL)
    where: dict[str, dict[str, Any]] = {}
    for condition in conditions or ():
        if not (found := pattern.fullmatch(condition)):
            raise _refusal(
                f"{condition!r} is not a condition. Write COLUMN=VALUE, or use !=, <, <=, > or >= "
                "inside quotes."
            )
        name, operator, text = found.groups()
        column = columns.get(name) or Column(name, "metadata", "text")
        tests = where.setdefault(name, {})
        for sign, operand in _tests(column, operator.replace("==", "="), text.strip()).items():
            if sign in tests and sign != "!=":
                raise _refusal(
                    f"{name!r} has two conditions with {sign}. For either value, write {name}=A,B."
                )
            tests[sign] = tests[sign] + operand if sign in tests else operand
    return where or None


def _tests(column: Column, operator: str, text: str) -> dict[str, Any]:
    if operator not in ("=", "!="):
        return {operator: typed(column, text)}
    low, dots, high = text.partition("..")
    if not dots or column.type not in ORDERED_TYPES:
        return {operator: [typed(column, item) for item in items([text])] or [None]}
    if operator == "!=" or not (low or high):
        raise _refusal("A range is written COLUMN=LOW..HIGH, with at least one end.")
    return {sign: typed(column, end) for sign, end in ((">=", low), ("<=", high)) if end}


def _refusal(message: str) -> Exception:
    return typer.BadParameter(message, param_hint="--where")
