"""Stored forms back to the values that were loaded."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from datetime import date
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from casestore.ingest.arrays import objects
from casestore.ingest.values import EPOCH_DAY, from_text
from casestore.schema import Batch, Column, Schema

T = TypeVar("T")
NUMERIC_DTYPES = {
    name: np.dtype(name)
    for name in (
        *("bool", "float16", "float32", "float64"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
#: Up to this many rows, a Python loop beats the fixed cost of NumPy calls.
FEW_ROWS = 24


def per_schema(build: Callable[[Schema], T]) -> Callable[[Schema], T]:
    """Cache by identity, since hashing a wide schema takes longer than a query."""
    cache: dict[int, T] = {}

    @wraps(build)
    def cached(schema: Schema) -> T:
        try:
            return cache[id(schema)]
        except KeyError:
            weakref.finalize(schema, cache.pop, id(schema), None)
            return cache.setdefault(id(schema), build(schema))

    return cached


class _Places:
    """Where each feature sits in a batch."""

    def __init__(self, schema: Schema) -> None:
        self.numbers = {column.name: place for place, column in enumerate(schema.number_columns)}
        self.texts = {column.name: place for place, column in enumerate(schema.text_columns)}
        dtypes = {column.dtype for column in schema.features} or {"float64"}
        self.dtype = NUMERIC_DTYPES.get(dtypes.pop()) if len(dtypes) == 1 else None


_places = per_schema(_Places)


def restore_features(batch: Batch, schema: Schema) -> NDArray[Any]:
    """The features in their original values, in the order of `Schema.feature_names`.

    The array has the loaded dtype if all features share a numeric one, or float64 if later values
    outgrew it. Otherwise it holds Python objects, with NaN for a missing float and None for any
    other missing value. It may be `batch.numbers` itself.
    """
    places = _places(schema)
    if places.dtype is not None and not places.texts:
        return narrowed(batch.numbers, places.dtype)
    cells = np.empty((len(batch), len(schema.features)), object)
    for place, column in enumerate(schema.features):
        cells[:, place] = restore_feature(batch, schema, column)
    if places.dtype is not None:
        return narrowed(cells, places.dtype)
    return cells


def restore_feature(batch: Batch, schema: Schema, column: Column) -> Any:
    """One feature as a list or object array of Python values."""
    places = _places(schema)
    if column.name in places.texts:
        return restore_texts(column, batch.texts[:, places.texts[column.name]])
    numbers = batch.numbers[:, places.numbers[column.name]].tolist()
    if column.type == "float":
        return numbers
    read = _NUMBER_READERS[column.type]
    return [read(number) if number == number else None for number in numbers]


def feature_numbers(batch: Batch, schema: Schema, column: Column) -> NDArray[Any] | None:
    """A feature's float64 values, if those are all that is stored of it."""
    places = _places(schema)
    return None if column.name in places.texts else batch.numbers[:, places.numbers[column.name]]


def restore_texts(column: Column, texts: NDArray[Any]) -> NDArray[Any]:
    if column.type == "text":
        return texts
    if len(texts) <= FEW_ROWS or column.type == "json":  # rows must not share a list or dict
        return objects([from_text(column, text) for text in texts])
    values = {text: from_text(column, text) for text in set(texts.tolist())}
    return objects([values[text] for text in texts.tolist()])


def restore_metadata(texts: Sequence[str | None], schema: Schema) -> dict[str, Any]:
    """A case's metadata. Columns that were added after it was loaded are None."""
    return {
        column.name: from_text(column, texts[place]) if place < len(texts) else None
        for place, column in enumerate(schema.metadata)
    }


def narrowed(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values in this dtype if it holds them all exactly, else as they are."""
    if values.dtype == dtype:
        return values
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return values
    same = narrow == values
    return narrow if same.all() or (same | (narrow != narrow)).all() else values


_NUMBER_READERS: dict[str, Callable[[float], Any]] = {
    "boolean": bool,
    "integer": lambda number: int(number) if number.is_integer() else number,
    "date": lambda days: date.fromordinal(EPOCH_DAY + int(days)),
}
