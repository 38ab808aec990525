"""Labels and categories that differ only in letter case, spacing, Unicode form or a final dot.

They are kept apart, since a model trained on them does the same, but the load report names them.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import Any

from casestore.schema import Batch, Schema

_MOST_VALUES = 1000  # per column; among more, such pairs are codes rather than slips
_MOST_NOTES = 5


def spellings(values: Iterable[Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for value in values:
        groups.setdefault(plain_spelling(value), []).append(value)
    return groups


def plain_spelling(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")


class Lookalikes:
    def __init__(self, schema: Schema) -> None:
        self._columns = [schema.label, *schema.text_columns]
        self._values: dict[str, set[Any]] = {
            c.name: set() for c in self._columns if c.type == "text"
        }

    def add_batch(self, batch: Batch) -> None:
        for column, texts in zip(self._columns, [batch.labels, *batch.texts.T], strict=True):
            self.add(column.name, texts)

    def add(self, name: str, texts: Any) -> None:
        if name in self._values:
            self._values[name].update(texts)
            if len(self._values[name]) > _MOST_VALUES:
                del self._values[name]

    def notes(self) -> list[str]:
        return [
            f"In {name!r}, {' and '.join(map(repr, group))} look alike, but count as different."
            for name, texts in self._values.items()
            for group in spellings(sorted(texts - {None})).values()
            if len(group) > 1
        ][:_MOST_NOTES]
