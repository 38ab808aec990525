"""Cases in bulk: writing batches, and the owner's read of them for building spaces."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from psycopg.types.json import Jsonb

from casestore.db import binary
from casestore.db import parameters as types
from casestore.db.catalogue import Description
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.schema import Batch, Schema

_CELLS_PER_CHUNK = 4_000_000
_ROWS_PER_CHUNK = 200_000
_ROWS_WITH_METADATA = 5_000


def copy_cases(connection: Connection, case_set: int, batch: Batch, position: int) -> None:
    """Write the rows of a first load, where each case's key is one more than its position."""
    fields = _fields(batch, case_set, position + np.arange(len(batch)))
    binary.copy_rows(connection, "cases", {name: column for name, (_, column) in fields.items()})


def merge_cases(
    connection: Connection, case_type: int, load: int, batch: Batch, absent_slots: list[int]
) -> None:
    """Hand rows to the server, which gives them their keys. It needs no right to any table."""
    fields = _fields(batch, 0, np.zeros(len(batch), int))
    rows = binary.record_array(case_type, list(fields.values()))
    connection.execute("SELECT casestore.merge_cases(%s, %s, %s)", [load, rows, absent_slots])


def _fields(
    batch: Batch, case_set: int, positions: NDArray[Any]
) -> dict[str, tuple[int, pa.Array]]:
    rows = len(batch)
    embeddings = binary.nulls(rows)
    if batch.embeddings is not None:
        embeddings = binary.number_arrays(types.FLOAT4, batch.embeddings.astype(np.float32))
    return {
        "case_set": (types.INT4, binary.integers(np.full(rows, case_set))),
        "key": (types.INT4, binary.integers(positions + 1)),
        "position": (types.INT4, binary.integers(positions)),
        "retired_in": (types.INT4, binary.integers(np.zeros(rows))),
        "id": (types.TEXT, binary.nulls(rows) if batch.ids is None else binary.texts(batch.ids)),
        "label": (types.TEXT, binary.texts(batch.labels)),
        "metadata": (types.TEXT_ARRAY, binary.text_arrays(batch.metadata, rows)),
        "texts": (types.TEXT_ARRAY, binary.text_arrays(batch.texts, rows)),
        "numbers": (types.FLOAT8_ARRAY, binary.number_arrays(types.FLOAT8, batch.numbers)),
        "embeddings": (types.FLOAT4_ARRAY, embeddings),
    }


@dataclass
class StoredCases:
    keys: NDArray[Any]
    positions: NDArray[Any]
    batch: Batch


class CaseReader:
    """Live cases in the order of their keys, in chunks, as often as asked.

    `view` picks the features. Metadata and embeddings are read only if they are among `extras`.
    """

    def __init__(
        self,
        connection: Connection,
        case_set: Description,
        view: Schema,
        extras: Collection[str],
        row_filter: dict[str, Any],
        after_key: int = 0,
    ) -> None:
        self._connection, self._case_set, self._after_key = connection, case_set.id, after_key
        whole = case_set.schema
        self._numbers = _places(view.number_columns, whole.number_columns)
        self._texts = _places(view.text_columns, whole.text_columns)
        self._metadata = [
            whole.metadata.index(column) + 1 if column.name in extras else None
            for column in view.metadata
        ]
        self._has_embeddings = any(column.name in extras for column in view.embeddings)
        width = len(whole.features) + self._has_embeddings * sum(c.width for c in whole.embeddings)
        most = _ROWS_WITH_METADATA if any(self._metadata) else _ROWS_PER_CHUNK
        self._step = max(min(most, _CELLS_PER_CHUNK // max(width, 1)), 1)
        self._predicate = fetch_value(
            connection,
            "SELECT casestore_internal.compile_row_filter(%s, %s)",
            [case_set.id, Jsonb(row_filter)],
        ).replace("%", "%%")
        self.last_key = fetch_value(
            connection, "SELECT last_key FROM casestore_data.case_sets WHERE id = %s", [case_set.id]
        )
        self._fits_memory = (self.last_key - after_key) * width <= 4 * _CELLS_PER_CHUNK
        self._kept: list[StoredCases] | None = None

    def __iter__(self) -> Iterator[StoredCases]:
        starts = range(self._after_key, self.last_key, self._step)
        chunks = filter(None, map(self._read, starts))
        if not self._fits_memory or any(self._metadata):
            return chunks
        if self._kept is None:
            self._kept = list(chunks)
        return iter(self._kept)

    def _read(self, after: int) -> StoredCases | None:
        source = f"""FROM casestore_data.cases c WHERE c.case_set = %s AND c.key > %s
            AND c.key <= %s AND c.retired_in = 0 AND {self._predicate} ORDER BY c.key"""
        bounds = [self._case_set, after, after + self._step]
        embeddings = "c.embeddings" if self._has_embeddings else "NULL::real[]"
        [(places, labels, numbers, texts, vectors)] = fetch(
            self._connection,
            f"""SELECT string_agg(int4send(c.key) || int4send(c.position), ''), array_agg(c.label),
                string_agg(array_send(c.numbers), ''),
                array_agg(c.texts) FILTER (WHERE c.texts IS NOT NULL),
                string_agg(array_send({embeddings}), '')
            FROM (SELECT * {source}) c""",
            bounds,
        )
        if labels is None:
            return None
        rows = len(labels)
        batch = Batch(
            binary.read_number_arrays(numbers, rows, "f8")[:, self._numbers],
            np.array(texts or [], object).reshape(rows, -1 if texts else 0)[:, self._texts],
            binary.read_number_arrays(vectors, rows, "f4") if vectors else None,
            labels=np.array(labels, object),
        )
        if any(self._metadata):
            # Row by row, because long texts could overflow one aggregate.
            slots = ", ".join(f"c.metadata[{slot or 0}]" for slot in self._metadata)
            batch.metadata = np.array(
                fetch(self._connection, f"SELECT {slots} {source}", bounds), object
            )
        keys, positions = np.frombuffer(places, ">i4").reshape(rows, 2).T.astype(np.int32)
        return StoredCases(keys, positions, batch)


def _places(some: tuple[Any, ...], whole: tuple[Any, ...]) -> slice | list[int]:
    if len(some) == len(whole):
        return slice(None)
    place_of = {column.name: place for place, column in enumerate(whole)}
    return [place_of[column.name] for column in some]
