"""The shapes in which Python hands over rows and columns, as plain arrays."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from casestore.errors import InputError, InputTypeError
from casestore.ingest.names import own_names
from casestore.ingest.values import EXACT_INTEGERS

ROW_TYPES = (list, tuple, np.ndarray, pd.Series, Mapping)


def is_sparse(data: Any) -> bool:
    # A sparse matrix cannot exist before its slow module is imported.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def objects(values: Any) -> NDArray[Any]:
    """A 1-d object array, even when the values are themselves lists."""
    return np.fromiter(values, object, len(values))


def plain_array(data: Any) -> NDArray[Any]:
    """A base array, with masked entries missing."""
    if isinstance(data, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(data)
        return np.where(masked, np.nan, data.data if is_numeric(data.dtype) else data.astype("O"))
    return np.asarray(data)


def stack_rows(rows: Sequence[Any]) -> tuple[NDArray[Any], list[str] | None]:
    """Lists, dicts or Series as a 2-d object array, and the names that they bring."""
    for number, row in enumerate(rows):
        if not isinstance(row, ROW_TYPES):
            raise InputError(f"row {number} is a single value; give a list or dict for each row")
    rows = [_as_record(row) for row in rows]
    if len({isinstance(row, Mapping) for row in rows}) > 1:
        raise InputError("some rows have names and some have none; give them all in one form")
    names = None
    if rows and isinstance(rows[0], Mapping):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        names = own_names(keys)
        rows = [[row.get(key) for key in keys] for row in rows]
    cells = np.empty((len(rows), len(rows[0]) if rows else 0), object)
    for number, row in enumerate(rows):
        if len(row) != cells.shape[1]:
            raise InputError(
                f"row {number} has {len(row)} values and row 0 has {cells.shape[1]}; "
                "give every row the same columns"
            )
        cells[number] = objects(row)
    return cells, names


def _as_record(row: Any) -> Any:
    if isinstance(row, pd.Series):
        return row.to_dict()
    return row._asdict() if hasattr(row, "_asdict") else row


def narrow_numbers(cells: NDArray[Any]) -> NDArray[Any]:
    """An object array of plain numbers as a numeric array, where that loses nothing."""
    kind = pd.api.types.infer_dtype(cells.ravel(), skipna=False)
    if kind in ("integer", "floating", "mixed-integer-float"):
        with np.errstate(invalid="ignore"):
            if kind == "floating" or not (np.abs(cells) >= EXACT_INTEGERS).any():
                return cells.astype(np.int64 if kind == "integer" else np.float64)
    return cells


def arrow_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Arrow data as a frame, without turning integers that have gaps into floats."""
    frame = table.to_pandas(integer_object_nulls=True, ignore_metadata=True, use_threads=False)
    for place, field in enumerate(table.schema):
        if pa.types.is_nested(field.type) and not _is_vector(field.type):
            frame.isetitem(place, objects(table.column(place).to_pylist()))
    return frame


def _is_vector(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field") and pa.types.is_floating(kind.value_type)


def check_index(values: Any, what: str, index: pd.Index | None) -> None:
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return
    if not values.index.equals(index):
        raise InputError(
            f"the index of {what} differs from that of the rows, so they may be in another order; "
            "align them with .loc, or pass .to_numpy() to match by position"
        )


def aligned_series(values: Any, n: int, what: str, index: pd.Index | None) -> pd.Series:
    """One value for each of n rows, by position."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = arrow_frame(pa.table({what: values}))
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputTypeError(f"{what} must hold one value per row, not a {type(values).__name__}")
    if len(shape := getattr(values, "shape", (n,))) != 1 and shape[1:] != (1,):
        raise InputError(f"{what} has shape {tuple(shape)}; give one value per row")
    if not isinstance(values, Sized):
        values = list(values)
    if len(values) != n:
        raise InputError(f"{what} has {len(values):,} values for {n:,} rows; give one per row")
    check_index(values, what, index)
    if isinstance(values, pd.DataFrame):
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, dtype=values.dtype).reset_index(drop=True)
    array = plain_array(values).reshape(n) if hasattr(values, "__array__") else objects(values)
    return pd.Series(array, dtype=object if array.dtype.kind in "OUST" else None, copy=False)


def columns_frame(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A mapping from name to values as a frame, matched by position."""
    first = next(iter(columns.values()), ())
    count = len(first) if isinstance(first, Sized) else 0
    index = next((v.index for v in columns.values() if isinstance(v, pd.Series)), None)
    series = {k: aligned_series(v, count, f"column {k!r}", index) for k, v in columns.items()}
    frame = pd.DataFrame(series)
    return frame if index is None else frame.set_axis(index)


def unwrap_rows(values: Any) -> Any:
    """[[1], [2]] as [1, 2], for values that must be scalars."""
    if isinstance(values, list | tuple) and all(
        isinstance(row, list | np.ndarray) and np.shape(row) == (1,) for row in values
    ):
        return [row[0] for row in values]
    return values


def read_aligned(values: Any, n: int, what: str, index: pd.Index | None = None) -> list[Any]:
    """Predictions or true labels for n rows, by position, as Python scalars."""
    if type(values) is np.ndarray and values.shape == (n,) and is_numeric(values.dtype):
        return values.tolist()
    series = aligned_series(unwrap_rows(values), n, what, index)
    return [v.item() if isinstance(v, np.number | np.bool_ | np.str_) else v for v in series]
