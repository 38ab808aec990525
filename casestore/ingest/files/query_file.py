"""A file of rows to explain, typed by the stored schema."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from casestore.errors import InputError
from casestore.ingest.convert import CellError, column_numbers, column_texts
from casestore.ingest.dtypes import typed_column
from casestore.ingest.files import open_file
from casestore.ingest.infer import stored_request
from casestore.ingest.layout import Layout
from casestore.ingest.names import find_name, refuse_repeats
from casestore.ingest.options import LoadOptions
from casestore.ingest.restore import NUMERIC_DTYPES, restore_texts
from casestore.ingest.sources import Request
from casestore.ingest.values import NUMBER_TYPES
from casestore.schema import Column, Schema


def query_frames(
    path: str | os.PathLike[str], schema: Schema, options: LoadOptions, extra: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Frames with the stored names and dtypes, indexed by position in the file."""
    source = open_file(path, options, [*(column.name for column in schema.columns), *extra])
    outcomes = {find_name(name, source.names, "an option"): name for name in extra}
    keys = [key for key in source.names if key not in outcomes]
    try:
        layout = Layout(schema, keys, len(keys))
    except InputError as error:
        raise InputError(f"{source.title}: {error}") from None
    columns = {keys[place]: column for place, column in layout.at.items()}
    # A query's own id and label need not look like the stored ones.
    columns = {key: c for key, c in columns.items() if c.role not in ("id", "label")}
    columns |= {key: replace(schema.label, name=name) for key, name in outcomes.items()}
    requests = {key: Request("metadata") for key in source.names}
    if schema.id and schema.id.name in layout.places:
        requests[keys[layout.places[schema.id.name]]] = Request("id")
    source.settle(requests | {key: stored_request(column) for key, column in columns.items()})
    names = {keys[place]: column.name for place, column in layout.at.items()} | outcomes
    refuse_repeats([names.get(key, key) for key in source.names])
    start = 0
    for chunk in source.chunks(source.names):
        index = pd.RangeIndex(start, start + len(chunk))
        frame = {}
        for key in source.names:
            try:
                values = _typed(columns.get(key), chunk[key])
            except CellError as error:
                raise source.error(start + error.row, error) from None
            frame[names.get(key, key)] = pd.Series(values, index, values.dtype)
        yield pd.DataFrame(frame)
        start = index.stop


def _typed(column: Column | None, values: pd.Series) -> Any:
    if column is None or column.role == "embedding":
        if isinstance(values.dtype, pd.ArrowDtype):
            return values.to_numpy(object, na_value=np.nan)
        return values.array
    if column.role == "label":
        return restore_texts(column, column_texts(column, values))
    plain = column.type in NUMBER_TYPES and column.dtype in NUMERIC_DTYPES
    if plain and column.role == "feature" and not (column.keeps_text or column.categorical):
        return typed_column(column, column_numbers(column, values))
    return typed_column(column, restore_texts(column, column_texts(column, values)))
