"""Whole columns to their stored forms.

Common dtypes have a vectorised path. Anything else, and anything suspect, goes value by value
through `casestore.ingest.values`, which has the rules and the messages.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.ingest.arrays import objects
from casestore.ingest.values import NUMBER_TYPES, byte_limit, show, to_number, to_text
from casestore.schema import Column


class CellError(InputError):
    """A bad value, with its row among those being converted. Callers say where that row is."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def each(convert: Callable[[Column, Any], Any], column: Column, values: Any) -> list[Any]:
    converted: list[Any] = []
    try:
        for value in values:
            converted.append(convert(column, value))
    except InputError as error:
        raise CellError(str(error), len(converted)) from None
    return converted


def column_numbers(column: Column, values: pd.Series) -> NDArray[Any]:
    kind = values.dtype.kind
    if (kind in "biuf" and column.type in NUMBER_TYPES) or (kind, column.type) == ("b", "boolean"):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        if not np.isinf(numbers).any():
            return numbers
    elif (moments := _moments(column, values)) is not None:
        whole = moments.astype("M8[D]" if column.type == "date" else "M8[s]")
        fraction = (moments - whole) / np.timedelta64(1, "s")
        return whole.astype(np.int64) + fraction
    return _by_distinct_value(to_number, column, values).astype(np.float64)


def column_texts(column: Column, values: pd.Series) -> NDArray[Any]:
    if column.type == "text" and (strings := _clean_strings(column, values)) is not None:
        coded = strings.dictionary_encode()
        distinct = np.append(coded.dictionary.to_numpy(zero_copy_only=False), np.array([None]))
        return distinct[coded.indices.fill_null(-1).to_numpy()]
    if column.type in NUMBER_TYPES and values.dtype.kind in "iu":
        codes, integers = pd.factorize(values)
        return objects([*map(str, integers.tolist()), None])[codes]
    if (moments := _moments(column, values)) is not None:
        return _moment_texts(column, moments)
    return _by_distinct_value(to_text, column, values)


def column_vectors(column: Column, values: Any) -> NDArray[Any]:
    """An embedding column as float32, from a 2-d array or a sequence of lists."""
    if getattr(values, "ndim", 1) != 2 or values.shape[1] != column.width:
        values = np.array(each(_vector, column, values)).reshape(-1, column.width)
    with np.errstate(over="ignore"):
        vectors = np.asarray(values, np.float32)
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise CellError(
            f"column {column.name!r}: the vector has a missing, infinite or huge value; replace it",
            int(finite.argmin()),
        )
    return vectors


def _vector(column: Column, value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value, np.float64).reshape(column.width)
    except (TypeError, ValueError):
        raise InputError(
            f"column {column.name!r}: {show(value)} is not a list of {column.width} numbers"
        ) from None


def as_strings(values: pd.Series) -> pa.Array | None:
    """The values as Arrow strings; None unless each is valid text or missing."""
    if values.dtype == object:
        if pd.api.types.infer_dtype(values, skipna=True) != "string":
            return None
    elif not pd.api.types.is_string_dtype(values.dtype):
        return None
    try:
        strings = pa.array(values, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings


def _clean_strings(column: Column, values: pd.Series) -> pa.Array | None:
    strings = as_strings(values)
    if strings is None or pc.any(pc.match_substring(strings, "\0")).as_py():
        return None
    longest = pc.max(pc.binary_length(strings)).as_py() or 0
    return strings if longest <= byte_limit(column) else None


def _moments(column: Column, values: pd.Series) -> NDArray[Any] | None:
    """The values as naive datetime64, if they are that already or need only a shift to UTC."""
    zoned = isinstance(values.dtype, pd.DatetimeTZDtype)
    naive = isinstance(values.dtype, np.dtype) and values.dtype.kind == "M"
    if column.type == "datetime" and (zoned if column.timezone else naive):
        return (values.dt.tz_convert(None) if zoned else values).to_numpy()
    if column.type == "date" and naive:
        moments = values.to_numpy()
        if np.array_equal(moments, moments.astype("M8[D]"), equal_nan=True):
            return moments
    return None


def _moment_texts(column: Column, moments: NDArray[Any]) -> NDArray[Any]:
    rounded = moments.astype("M8[D]" if column.type == "date" else "M8[us]")
    texts = np.datetime_as_string(rounded).astype(object)
    finer = moments != rounded
    texts[finer] = np.datetime_as_string(moments[finer])
    texts[np.isnat(moments)] = None
    return texts


def _by_distinct_value(
    convert: Callable[[Column, Any], Any], column: Column, values: pd.Series
) -> NDArray[Any]:
    # Hashing would merge 1 with True, and fail on lists.
    if values.dtype == object or pd.api.types.is_string_dtype(values.dtype):
        return objects(each(convert, column, values.tolist()))
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        return objects(each(convert, column, values.tolist()))
    try:
        return objects(each(convert, column, [*distinct.tolist(), None]))[codes]
    except CellError as error:
        raise CellError(str(error), int((codes == error.row).argmax())) from None
