"""Whole columns in Postgres's binary format, without a Python loop over their rows.

A column here is an Arrow binary array: one value's bytes per row, or null.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from casestore.db.parameters import TEXT, Encoded, array_header, encoded_array
from casestore.limits import SPARSE_WIDTH

if TYPE_CHECKING:
    from casestore.db.connection import Connection

_COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_END = b"\xff\xff"
_ARRAY_HEADER = 20  # bytes
_SPARSE_HEADER = 3  # words


def integers(values: Any) -> pa.Array:
    return _fixed(np.asarray(values, ">i4"))


def floats(values: Any) -> pa.Array:
    return _fixed(np.asarray(values, ">f8"))


def texts(values: Any) -> pa.Array:
    return pa.array(values, pa.large_string()).cast(pa.large_binary())


def nulls(rows: int) -> pa.Array:
    return pa.nulls(rows, pa.large_binary())


def null_unless(present: NDArray[Any], column: pa.Array) -> pa.Array:
    return pc.if_else(present, column, None)


def vectors(matrix: NDArray[Any]) -> pa.Array:
    return _fixed(_vector_words(matrix, with_length=False))


def sparse_vectors(places: NDArray[Any], values: NDArray[Any]) -> pa.Array:
    """A place of -1 is no entry, and a row without entries is null."""
    words, ends = _sparse_words(places, values)
    return null_unless(np.diff(ends) > _SPARSE_HEADER, _ragged(words, ends))


def sparse_array(sparse_type: int, places: NDArray[Any], values: NDArray[Any]) -> Encoded:
    words, ends = _sparse_words(places, values)
    return encoded_array(sparse_type, [words[a:b].tobytes() for a, b in pairwise(ends.tolist())])


def number_arrays(element_type: int, matrix: NDArray[Any]) -> pa.Array:
    ends = np.arange(len(matrix) + 1) * matrix.shape[1]
    return grouped_numbers(element_type, matrix.ravel(), ends)


def grouped_numbers(element_type: int, values: NDArray[Any], ends: NDArray[Any]) -> pa.Array:
    """Row i is the array of values[ends[i]:ends[i + 1]]."""
    elements = np.empty(len(values), [("size", ">i4"), ("value", values.dtype.newbyteorder(">"))])
    elements["size"], elements["value"] = values.itemsize, values
    header = np.tile(np.frombuffer(array_header(element_type, 0), ">i4"), (len(ends) - 1, 1))
    header[:, 3] = np.diff(ends)
    return _join(_fixed(header), _ragged(elements, ends))


def text_arrays(matrix: NDArray[Any] | None, rows: int) -> pa.Array:
    """Null rather than empty arrays where there are no columns."""
    if matrix is None or not matrix.shape[1]:
        return nulls(rows)
    elements = [part for column in matrix.T for part in _with_length(texts(column))]
    return _join(array_header(TEXT, matrix.shape[1]), *elements)


def vector_array(vector_type: int, matrix: NDArray[Any]) -> Encoded:
    words = _vector_words(matrix, with_length=True)
    return Encoded(array_header(vector_type, len(matrix)) + words.tobytes())


def record_array(record_type: int, fields: Sequence[tuple[int, pa.Array]]) -> Encoded:
    """An array of composite values, from each field's type and column."""
    parts = [part for oid, field in fields for part in (oid.to_bytes(4), *_with_length(field))]
    records = _join(len(fields).to_bytes(4), *parts)
    return Encoded(array_header(record_type, len(records)) + _bytes(_join(*_with_length(records))))


def copy_rows(connection: Connection, table: str, columns: Mapping[str, pa.Array]) -> None:
    parts = [part for column in columns.values() for part in _with_length(column)]
    rows = _join(struct.pack(">h", len(columns)), *parts)
    statement = f"COPY casestore_data.{table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.write(_COPY_START)
        copy.write(_bytes(rows))
        copy.write(_COPY_END)


def read_number_arrays(data: bytes, rows: int, dtype: str) -> NDArray[Any]:
    """The matrix behind array_send() of so many arrays of one length, joined."""
    element = np.dtype([("size", ">i4"), ("value", ">" + dtype)])
    width = max(len(data) // max(rows, 1) - _ARRAY_HEADER, 0) // element.itemsize
    if not width:
        return np.empty((rows, 0), dtype)
    strides = len(data) // rows, element.itemsize
    view = np.ndarray((rows, width), ">" + dtype, data, _ARRAY_HEADER + 4, strides)
    return view.astype(dtype)


def read_vectors(data: bytes, rows: int) -> NDArray[Any]:
    """The matrix behind vector_send() of so many vectors, joined."""
    return np.frombuffer(data, ">f4").reshape(rows, -1)[:, 1:].astype(np.float32)


def _vector_words(matrix: NDArray[Any], *, with_length: bool) -> NDArray[Any]:
    rows, width = matrix.shape
    header = [4 * width + 4, width << 16] if with_length else [width << 16]
    words = np.empty((rows, len(header) + width), ">f4")
    words.view(">i4")[:, : len(header)] = header
    words[:, len(header) :] = matrix
    return words


def _sparse_words(places: NDArray[Any], values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's header, ascending places and values, end to end; and where each row ends."""
    if not (places[:, 1:] > places[:, :-1]).all():
        order = np.argsort(places, axis=1)
        places, values = np.take_along_axis(places, order, 1), np.take_along_axis(values, order, 1)
    values = values.astype(np.float32)
    present = (places >= 0) & (values != 0)
    header = np.zeros((len(places), _SPARSE_HEADER), np.int32)
    header[:, 0], header[:, 1] = SPARSE_WIDTH, present.sum(axis=1)
    words = np.concatenate([header, places, values.view(np.int32)], axis=1, dtype=">i4")
    kept = np.concatenate([np.ones(header.shape, bool), present, present], axis=1)
    return words[kept], np.concatenate([[0], np.cumsum(_SPARSE_HEADER + 2 * header[:, 1])])


def _fixed(items: NDArray[Any]) -> pa.Array:
    return _ragged(items, np.arange(len(items) + 1))


def _ragged(items: NDArray[Any], ends: NDArray[Any]) -> pa.Array:
    item_size = items.itemsize * int(np.prod(items.shape[1:]))
    data = pa.py_buffer(np.ascontiguousarray(items).reshape(-1).view(np.uint8))
    offsets = pa.py_buffer(ends.astype(np.int64) * item_size)
    return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, [None, offsets, data])


def _with_length(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    lengths = pc.binary_length(column).fill_null(-1).to_numpy()
    return integers(lengths), column


def _join(*parts: pa.Array | bytes) -> pa.Array:
    """Concatenates row by row; a null adds nothing."""
    arguments = [pa.scalar(p, pa.large_binary()) if isinstance(p, bytes) else p for p in parts]
    separator = pa.scalar(b"", pa.large_binary())
    return pc.binary_join_element_wise(*arguments, separator, null_handling="replace")


def _bytes(column: pa.Array) -> memoryview:
    _, offsets, data = column.buffers()
    return memoryview(data).cast("B")[: np.frombuffer(offsets, np.int64)[len(column)]]
