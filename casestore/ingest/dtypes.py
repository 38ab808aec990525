"""Values as the pandas column that a model was trained on."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from casestore.ingest.arrays import objects
from casestore.ingest.restore import NUMERIC_DTYPES, narrowed
from casestore.ingest.values import NUMBER_TYPES, from_text
from casestore.schema import Column


def typed_column(column: Column, values: Any, *, keep_unseen: bool = True) -> Any:
    """An array of the column's stored dtype, or of a wider one where that would change a value.

    `values` are exact Python values, or float64. A value outside the stored levels of a
    `Categorical` becomes a further level, or missing without `keep_unseen`.
    """
    if not isinstance(values, np.ndarray):
        values = objects(values)
    if column.levels is not None:
        return _categorical(column, values, keep_unseen)
    dtype = NUMERIC_DTYPES.get(column.dtype)
    if dtype is not None and dtype.kind == "f" and not column.keeps_text:
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    if dtype is not None:
        narrow = narrowed(values, dtype)
        return narrow if narrow.dtype == dtype else values.astype(np.float64)
    if not column.dtype.startswith(("object", "interval", "period")) and (
        column.dtype != "str" or _has_str_dtype()
    ):
        try:
            return pd.array(values, dtype=column.dtype)
        except (TypeError, ValueError, OverflowError):
            if column.type in NUMBER_TYPES:
                return values.astype(np.float64)
    return values.copy() if column.missing_is_none else with_nan(values)


def with_nan(values: Any) -> Any:
    """A copy with NaN for None: imputers and encoders look for NaN."""
    return np.where(pd.isna(values), np.nan, values) if values.dtype == object else values.copy()


@lru_cache(maxsize=1)
def _has_str_dtype() -> bool:
    """Before pandas 3, "str" means NumPy's strings, which spell a missing value "None"."""
    return isinstance(pd.api.types.pandas_dtype("str"), pd.StringDtype)


@lru_cache(maxsize=1024)
def _levels(column: Column) -> tuple[pd.CategoricalDtype, dict[Any, int]]:
    # An erased level keeps its place, since models read a Categorical by its codes.
    levels = [
        _stand_in(column, code) if text is None else from_text(column, text)
        for code, text in enumerate(column.levels or ())
    ]
    codes = {level: code for code, level in enumerate(levels)}
    return pd.CategoricalDtype(levels, column.ordered), codes


def _stand_in(column: Column, code: int) -> Any:
    """A level that no value equals. Libraries want numeric levels to stay numeric."""
    if column.type in ("integer", "float"):
        return from_text(column, str(code - 2**31))
    return f"\x1aerased {code}"  # XGBoost misreads every level if one is not ASCII


def _categorical(column: Column, values: Any, keep_unseen: bool) -> pd.Categorical:
    dtype, codes = _levels(column)
    values = values.tolist()
    unseen = [v for v in dict.fromkeys(values) if v not in codes and v is not None and v == v]
    if unseen and keep_unseen:
        codes = codes | {value: code for code, value in enumerate(unseen, len(codes))}
        dtype = pd.CategoricalDtype(list(codes), column.ordered)
    return pd.Categorical.from_codes([codes.get(value, -1) for value in values], dtype=dtype)
