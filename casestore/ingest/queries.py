"""Rows to be explained, matched to a stored schema."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from casestore.errors import InputError, InputTypeError
from casestore.ingest import arrays
from casestore.ingest.arrays import read_aligned
from casestore.ingest.convert import CellError, column_numbers, column_texts, column_vectors, each
from casestore.ingest.layout import Layout, layout_for
from casestore.ingest.model_input import model_input
from casestore.ingest.options import LoadOptions
from casestore.ingest.restore import (
    FEW_ROWS,
    per_schema,
    restore_feature,
    restore_features,
    restore_texts,
)
from casestore.ingest.values import to_number, to_text
from casestore.limits import MAX_BATCH_ROWS
from casestore.schema import Batch, Column, Schema

__all__ = ["Queries", "read_aligned", "read_queries", "read_query_file", "stored_queries"]

_PLAIN_NUMBERS = ("floating", "integer", "mixed-integer-float")


class Queries:
    """Rows in stored form, beside the form in which they were given."""

    __slots__ = ("_samples", "batch", "cells", "index", "layout", "schema", "sparse")

    def __init__(
        self, schema: Schema, batch: Batch, layout: Layout, cells: Any, sparse: Any = None
    ) -> None:
        self.schema = schema
        self.batch = batch
        self.layout = layout
        #: The user's frame, or their values as a 2-d array; None for stored cases.
        self.cells = cells
        #: The user's sparse matrix, which XGBoost reads differently from its dense form.
        self.sparse = sparse
        self.index: pd.Index | None = cells.index if isinstance(cells, pd.DataFrame) else None
        self._samples: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.batch.numbers)

    @property
    def is_stored(self) -> bool:
        return self.cells is None

    @property
    def samples(self) -> NDArray[Any]:
        """The features in their original values, as `restore_features` gives them."""
        if self._samples is None:
            self._samples = restore_features(self.batch, self.schema)
        return self._samples

    def for_model(self, model: Any) -> Any:
        """The rows with the names, order and dtypes that this model or function was trained on."""
        return model_input(self, model)

    def column(self, name: str) -> NDArray[Any]:
        """The original values of a feature, metadata or embedding column."""
        column = self.layout.columns.get(name)
        if column is None or column.role in ("label", "id"):
            raise InputError(f"the case set has no feature, metadata or embedding {name!r}")
        if column.role == "embedding" and self.batch.embeddings is not None:
            before = self.schema.embeddings[: self.schema.embeddings.index(column)]
            start = sum(other.width for other in before)
            return self.batch.embeddings[:, start : start + column.width]
        if name not in self.layout.places or (column.role == "embedding" and self.is_stored):
            raise InputError(f"the query lacks {name!r}; pass a dict or frame that includes it")
        if column.role == "embedding":
            return column_vectors(column, _column(self.cells, self.layout.places[name]))
        values = self.values_at(self.layout.places[name])
        return arrays.narrow_numbers(values) if column.type in ("integer", "float") else values

    def values_at(self, place: int) -> NDArray[Any]:
        """The Python values in one of the query's own columns, coerced if it is a stored one."""
        column = self.layout.at.get(place)
        if column is None:
            return arrays.objects(_column(self.cells, place).tolist())
        if column.role == "feature":
            return arrays.objects(restore_feature(self.batch, self.schema, column))
        if not self.is_stored:
            return restore_texts(column, np.asarray(_texts(column, self.cells, place), object))
        stored, number = self.batch.metadata, self.schema.metadata.index(column)
        if stored is None or number >= stored.shape[1]:
            return np.full(len(self), None)
        return restore_texts(column, stored[:, number])

    def slice(self, start: int, stop: int) -> Queries:
        if start == 0 and stop >= len(self):
            return self

        def cut(rows: Any) -> Any:
            return None if rows is None else getattr(rows, "iloc", rows)[start:stop]

        batch = self.batch.slice(start, stop)
        return Queries(self.schema, batch, self.layout, cut(self.cells), cut(self.sparse))


def read_queries(data: Any, schema: Schema, *, single: bool) -> Queries:
    """Match rows to the schema: by name, or by position where either side has no names."""
    sparse = None
    if type(data) is np.ndarray and data.dtype.names is None:
        cells, labels = data[None] if data.ndim == 1 else data, None
    elif arrays.is_sparse(data):
        sparse = (data.reshape(1, -1) if data.ndim == 1 else data).tocsr()
        cells, labels = sparse.toarray(), None
    else:
        cells, labels = _cells(data, schema, single)
    if cells.ndim != 2:
        raise InputError(f"the query has shape {cells.shape}; give one row of values per query")
    count, width = cells.shape
    if single and count != 1:
        raise InputError(f"expected one row and got {count:,}; use explain_batch for several")
    if count > MAX_BATCH_ROWS:
        raise InputError(f"{count:,} rows exceed the limit of {MAX_BATCH_ROWS:,}; split the batch")
    if not cells.size and (not count or not schema.features):
        cells, labels, width = np.empty((count, len(schema.features))), None, len(schema.features)
    layout = layout_for(schema, labels, width)
    try:
        batch = _batch(cells, schema, layout)
    except CellError as error:
        raise InputError(f"query{'' if single else f' row {error.row}'}, {error}") from None
    return Queries(schema, batch, layout, cells, sparse)


def stored_queries(batch: Batch, schema: Schema) -> Queries:
    """Stored cases in the form of queries."""
    return Queries(schema, batch, _stored_layouts(schema)[batch.metadata is not None], None)


@per_schema
def _stored_layouts(schema: Schema) -> tuple[Layout, ...]:
    """For batches without and with their metadata."""
    own = schema.features + schema.embeddings
    names = [[column.name for column in columns] for columns in (own, own + schema.metadata)]
    layouts = tuple(Layout(schema, present, len(present)) for present in names)
    for layout in layouts:
        layout.names = layout.names if schema.named else None
    return layouts


def read_query_file(
    path: str | os.PathLike[str], schema: Schema, options: LoadOptions, extra: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """A file of queries in chunks, typed by the schema. `extra` columns are typed as labels."""
    from casestore.ingest.files.query_file import query_frames

    return query_frames(path, schema, options, extra)


def _cells(data: Any, schema: Schema, single: bool) -> tuple[Any, tuple[Any, ...] | None]:
    """The rows as a frame or a 2-d array, and the labels of their columns."""
    if isinstance(data, pd.DataFrame):
        return data, tuple(data.columns.tolist())
    if isinstance(data, pd.Series):
        return data.to_numpy()[None], tuple(data.index.tolist())
    if hasattr(data, "_asdict"):
        data = data._asdict()
    if isinstance(data, Mapping):
        if not single and _holds_columns(data, schema):
            return _cells(_columns_frame(data), schema, single)
        return arrays.objects(data.values())[None], tuple(data)
    if isinstance(data, list | tuple):
        if len(data) and not isinstance(data[0], arrays.ROW_TYPES):
            return arrays.objects(data)[None], None
        cells, names = arrays.stack_rows(data)
        return cells, tuple(names) if names else None
    if hasattr(data, "__arrow_c_stream__"):
        return _cells(arrays.arrow_frame(pa.table(data)), schema, single)
    if getattr(getattr(data, "dtype", None), "names", None):
        return _cells(pd.DataFrame(np.atleast_1d(data)), schema, single)
    if hasattr(data, "__array__"):
        return np.atleast_2d(arrays.plain_array(data)), None
    raise InputTypeError(
        f"cannot read a query from a {type(data).__name__}; pass a frame, dict, list or array"
    )


def _holds_columns(data: Mapping[Any, Any], schema: Schema) -> bool:
    if schema.features:
        return bool(data) and all(isinstance(v, arrays.ROW_TYPES[:4]) for v in data.values())
    return any(np.ndim(data.get(column.name, ())) == 2 for column in schema.embeddings)


def _columns_frame(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {k: list(v) if getattr(v, "ndim", 1) == 2 else v for k, v in data.items()}
    return arrays.columns_frame(columns)


def _batch(cells: Any, schema: Schema, layout: Layout) -> Batch:
    if isinstance(cells, pd.DataFrame) and len(cells) <= FEW_ROWS:
        only_numbers = layout.numbers is None and not schema.text_columns
        cells = cells.to_numpy(None if only_numbers else object)
    batch = Batch(
        _numbers(cells, schema, layout), np.empty((len(cells), len(schema.text_columns)), object)
    )
    for target, column in enumerate(schema.text_columns):
        batch.texts[:, target] = _texts(column, cells, layout.places[column.name])
    if layout.bare_vector:
        whole = Column(schema.embeddings[0].name, "embedding", "float", width=cells.shape[1])
        rows = np.asarray(cells)
        batch.embeddings = column_vectors(whole, rows if arrays.is_numeric(rows.dtype) else [*rows])
    elif layout.has_embeddings:
        batch.embeddings = np.hstack(
            [column_vectors(c, _column(cells, layout.places[c.name])) for c in schema.embeddings]
        )
    return batch


def _numbers(cells: Any, schema: Schema, layout: Layout) -> NDArray[Any]:
    if layout.plain:
        numbers = _cast(cells, layout.numbers)
        if numbers is not None and not np.count_nonzero(np.isinf(numbers)):
            return numbers
    numbers = np.empty((len(cells), len(schema.number_columns)))
    for target, column in enumerate(schema.number_columns):
        values = _column(cells, layout.places[column.name])
        few = len(values) <= FEW_ROWS
        numbers[:, target] = (
            each(to_number, column, values) if few else column_numbers(column, _series(values))
        )
    return numbers


def _cast(cells: Any, places: NDArray[Any] | None) -> NDArray[Any] | None:
    """These columns as float64, if they hold nothing but plain numbers."""
    if isinstance(cells, np.ndarray):
        block = cells if places is None else cells.take(places, axis=1)
    else:
        block = (cells if places is None else cells.take(places, axis=1)).to_numpy()
    if block.dtype.kind in "fiub" or (
        block.dtype == object
        and pd.api.types.infer_dtype(block.ravel(), skipna=False) in _PLAIN_NUMBERS
    ):
        try:
            return block.astype(np.float64, order="C")
        except OverflowError:
            return None
    return None


def _texts(column: Column, cells: Any, place: int) -> Any:
    values = _column(cells, place)
    if len(values) <= FEW_ROWS:
        return each(to_text, column, values)
    return column_texts(column, _series(values))


def _column(cells: Any, place: int) -> Any:
    return cells[:, place] if isinstance(cells, np.ndarray) else cells.iloc[:, place]


def _series(values: Any) -> pd.Series:
    return arrays.aligned_series(values, len(values), "the column", None)
