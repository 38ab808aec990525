"""A table of cases, read as validated batches under a schema."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.ingest.arrays import is_numeric
from casestore.ingest.convert import CellError, column_numbers, column_texts, column_vectors
from casestore.ingest.infer import decide_schema, input_chunks
from casestore.ingest.options import LoadOptions, listed
from casestore.ingest.roles import Input, assign_roles
from casestore.ingest.sources import FrameSource, Source, memory_source
from casestore.ingest.values import EXACT_INTEGERS, NUMBER_TYPES, show, to_text
from casestore.limits import MAX_CELL_BYTES, MAX_CLASSES, MAX_METADATA_BYTES
from casestore.present.values import printable
from casestore.schema import Batch, Column, Schema

__all__ = ["LoadOptions", "Table", "open_table"]


def open_table(data: Any, options: LoadOptions, stored: Schema | None = None) -> Table:
    """Read enough of the data to know its schema. `stored` is the schema of an earlier load."""
    source = _open_source(data, options, stored)
    if options.source is not None:
        source.title = printable(str(options.source))
    roles = assign_roles(source, options, stored)
    return Table(source, roles.inputs, decide_schema(source, roles, options, stored))


def _open_source(data: Any, options: LoadOptions, stored: Schema | None) -> Source:
    if isinstance(data, str | os.PathLike):
        from casestore.ingest.files import open_file

        expected = [name for name in (options.label, options.id) if isinstance(name, str)]
        expected += [column.name for column in stored.columns] if stored else []
        return open_file(data, options, expected + listed(options.ignore))
    if data is not None:
        return memory_source(data)
    vectors = options.embeddings
    if isinstance(vectors, Mapping):
        vectors = next(iter(vectors.values()), None)
    if not isinstance(vectors, list | tuple) and not hasattr(vectors, "shape"):
        raise InputError("there is nothing to load; pass the cases, or embeddings={name: vectors}")
    count = len(vectors) if isinstance(vectors, list | tuple) else vectors.shape[0]
    source = FrameSource("embeddings", pd.DataFrame(index=range(count)), None)
    source.framed = False
    return source


class Table:
    def __init__(self, source: Source, inputs: Sequence[Input], schema: Schema) -> None:
        self.schema = schema
        self.source = source.title
        self.row_count: int | None = source.row_count
        #: What the load report should tell the user.
        self.notes = source.notes
        #: Set once `batches` is exhausted.
        self.content_hash = ""
        self._source = source
        self._inputs = {item.name: item for item in inputs}
        #: The case set's metadata columns that this table does not supply.
        self.absent_metadata = [c for c in schema.metadata if c.name not in self._inputs]

    def batches(self) -> Iterator[Batch]:
        digest = _Digest(self.schema, list(self._inputs))
        id_hashes = np.empty(0, np.int64)
        classes: set[str] = set()
        for start, frame, beside in input_chunks(self._source, list(self._inputs.values())):
            try:
                batch = self._batch(frame, beside)
            except CellError as error:
                raise self._source.error(start + error.row, error) from None
            if batch.ids is not None:
                id_hashes = self._add_ids(id_hashes, batch.ids)
            if self.schema.task == "classification":
                self._add_classes(classes, batch)
            digest.add(batch)
            yield batch
        self.content_hash = digest.hex()

    def _values(self, column: Column, frame: pd.DataFrame, beside: dict[str, Any]) -> Any:
        key = self._inputs[column.name].key
        return beside[column.name] if key is None else frame[key]

    def _batch(self, frame: pd.DataFrame, beside: dict[str, Any]) -> Batch:
        schema = self.schema

        def texts(columns: Sequence[Column]) -> NDArray[Any]:
            cells = np.empty((len(frame), len(columns)), object)
            for place, column in enumerate(columns):
                if column.name in self._inputs:
                    cells[:, place] = column_texts(column, self._values(column, frame, beside))
            return cells

        batch = Batch(self._numbers(frame), texts(schema.text_columns))
        batch.metadata = texts(schema.metadata)
        _check_metadata_size(batch.metadata)
        batch.labels = _keys(schema.label, self._values(schema.label, frame, beside))
        if schema.id:
            batch.ids = _keys(schema.id, self._values(schema.id, frame, beside))
        if schema.embeddings:
            batch.embeddings = np.hstack(
                [column_vectors(c, self._values(c, frame, beside)) for c in schema.embeddings]
            )
        return batch

    def _numbers(self, frame: pd.DataFrame) -> NDArray[Any]:
        columns = self.schema.number_columns
        block = frame[[self._inputs[column.name].key for column in columns]]
        numbers = np.empty(block.shape)
        plain = all(column.type in NUMBER_TYPES for column in columns)
        if plain and all(map(is_numeric, set(block.dtypes))):
            numbers[:] = block.to_numpy()
            # One comparison rules out gaps, infinities and integers that were rounded.
            if not numbers.size or max(numbers.max(), -numbers.min()) < EXACT_INTEGERS:
                return numbers
        for place, column in enumerate(columns):
            values = block.iloc[:, place]
            converted = column_numbers(column, values)
            if column.type in NUMBER_TYPES and not column.keeps_text and values.dtype.kind != "f":
                _refuse_rounding(column, values, converted)
            numbers[:, place] = converted
        numbers[np.isnan(numbers)] = np.nan  # one bit pattern, for the hash
        return numbers

    def _add_classes(self, classes: set[str], batch: Batch) -> None:
        classes.update(np.asarray(batch.labels).tolist())
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"the label {self.schema.label.name!r} has more than {MAX_CLASSES:,} classes; "
                "choose another column, or pass task='regression' if it is a quantity"
            )

    def _add_ids(self, seen: NDArray[Any], ids: NDArray[Any]) -> NDArray[Any]:
        """Keep 8 bytes per id, in order. The ids themselves are read again only after a clash."""
        hashes = np.sort(np.fromiter(map(hash, ids), np.int64, len(ids)))
        seen = np.insert(seen, np.searchsorted(seen, hashes), hashes)
        clashes = seen[1:][seen[1:] == seen[:-1]]
        if len(clashes) and self.schema.id:
            self._refuse_repeated_id(self.schema.id, set(clashes.tolist()))
        return seen

    def _refuse_repeated_id(self, column: Column, suspects: set[int]) -> None:
        rows: dict[str, int] = {}
        for start, frame, beside in input_chunks(self._source, [self._inputs[column.name]]):
            ids = column_texts(column, self._values(column, frame, beside))
            for row, text in enumerate(ids, start):
                if hash(text) in suspects and rows.setdefault(text, row) != row:
                    raise self._source.error(
                        row,
                        f"column {column.name!r}: the id {show(text)} is also on "
                        f"{self._source.place(rows[text])}; give each case its own id",
                    )


def _keys(column: Column, values: pd.Series) -> NDArray[Any]:
    texts = column_texts(column, values)
    if None in (found := texts.tolist()):
        raise CellError(
            f"column {column.name!r}: the {column.role} is missing; fill it in or remove the row",
            found.index(None),
        )
    return texts


def _refuse_rounding(column: Column, values: pd.Series, numbers: NDArray[Any]) -> None:
    for row in np.flatnonzero(np.abs(numbers) >= EXACT_INTEGERS).tolist():
        value = values.iloc[row]
        exact = (to_text(column, numbers[row]), str(int(numbers[row])))
        if to_text(column, value) not in exact:
            raise CellError(
                f"column {column.name!r}: {show(value)} has more digits than this column keeps; "
                f"round it, or load a new case set with types={{{column.name!r}: 'decimal'}}",
                row,
            )


def _check_metadata_size(metadata: NDArray[Any]) -> None:
    if metadata.shape[1] * MAX_CELL_BYTES <= MAX_METADATA_BYTES:
        return
    longest = sum(max(map(len, filter(None, texts)), default=0) for texts in metadata.T.tolist())
    if longest * 4 <= MAX_METADATA_BYTES:  # a character takes at most four bytes
        return
    for row, texts in enumerate(metadata):
        if sum(len(text.encode()) for text in texts if text) > MAX_METADATA_BYTES:
            raise CellError(f"the metadata is over {MAX_METADATA_BYTES:,} bytes; shorten it", row)


class _Digest:
    """A hash per part of a batch, so that where the chunks end does not matter."""

    def __init__(self, schema: Schema, supplied: Sequence[str]) -> None:
        self._schema = schema
        # Metadata that a later load added to the case set is no part of this table.
        self._supplied = set(supplied)
        self._parts: dict[tuple[str, str], Any] = {}

    def _update(self, part: str, name: str, content: Any) -> None:
        self._parts.setdefault((part, name), hashlib.sha256()).update(content)

    def add(self, batch: Batch) -> None:
        schema = self._schema
        for part, array in (("numbers", batch.numbers), ("embeddings", batch.embeddings)):
            if array is not None and array.size:
                self._update(part, "", np.ascontiguousarray(array))
        columns = [*schema.text_columns, *schema.metadata, schema.label, schema.id]
        cells = [*batch.texts.T, *np.asarray(batch.metadata).T, batch.labels, batch.ids]
        for column, texts in zip(columns, cells, strict=True):
            if column and column.name in self._supplied:
                self._update("texts", column.name, _joined(np.asarray(texts).tolist()))

    def hex(self) -> str:
        parts = sorted((*key, part.hexdigest()) for key, part in self._parts.items())
        return hashlib.sha256(json.dumps([self._schema.feature_names, parts]).encode()).hexdigest()


def _joined(texts: list[Any]) -> bytes:
    # No value holds a NUL or a lone surrogate, so these can mark ends and gaps.
    try:
        joined = "\0".join(texts)
    except TypeError:
        joined = "\0".join(["\ud800" if text is None else text for text in texts])
    return joined.encode(errors="surrogatepass") + b"\0" if texts else b""
