"""Similarity of vectors that the user brings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from casestore.errors import InputError, InputTypeError
from casestore.schema import Schema
from casestore.similarity.arrays import as_vectors
from casestore.similarity.base import Parameters, Points, Rows, Similarity, model_columns
from casestore.similarity.checks import check_function
from casestore.similarity.fingerprint import versioned
from casestore.similarity.pipelines import owner, preprocess, reads_text

_ROWS_PER_CALL = 256  # what an image or text model can hold in memory


class Embeddings(Similarity):
    """Cases are similar when vectors of your own are: of text, images, a layer or SHAP values.

    The vectors are used as they are, not standardised, and may be up to 16,000 wide.

    Args:
        fn: A function or fitted transformer that gives one vector per row, as an array, tensor
            or sparse matrix; it gets at most 256 rows at a time. Or the name of an embedding
            column that was loaded with the cases; or nothing, if there is just one.
        inputs: What `fn` gets. By default, the rows as a model would. With the name of a feature
            or metadata column, its values: a list of text, or an array of numbers. With a list
            of names, a DataFrame of those columns.
        version: Stands for `fn` in the fingerprint. Give one if `fn` calls a service, reads files
            or keeps a cache or counter, and change it whenever the vectors would change.
    """

    def __init__(
        self,
        fn: Any = None,
        inputs: str | Sequence[str] | None = None,
        version: str | None = None,
    ) -> None:
        self.is_precomputed = fn is None or isinstance(fn, str)
        if not self.is_precomputed:
            check_function("fn", fn)
        elif inputs is not None:
            raise InputError("inputs names what a function gets. Pass a function, or leave it out.")
        self.fn = owner(fn)
        self.version = version
        self._inputs = inputs if inputs is None or isinstance(inputs, str) else _names(inputs)

    def identity(self) -> Any:
        if self.is_precomputed:
            return self.fn, self.version
        return versioned(self.version, self.fn), self._inputs

    def inputs(self, schema: Schema) -> list[str]:
        if self.is_precomputed:
            return [self._embedding_column(schema)]
        if self._inputs is None:
            return model_columns(self.fn, schema)
        names = [self._inputs] if isinstance(self._inputs, str) else self._inputs
        known = [column.name for column in (*schema.features, *schema.metadata, *schema.embeddings)]
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"The cases have no column {unknown[0]!r}. Take inputs from {known}.")
        return list(names)

    def _embedding_column(self, schema: Schema) -> str:
        known = [column.name for column in schema.embeddings]
        if self.fn in known or (self.fn is None and len(known) == 1):
            return known[0] if self.fn is None else self.fn
        if not known:
            raise InputError(
                "The cases have no embedding column. Load them with one, or give Embeddings a "
                "function of the rows."
            )
        raise InputError(f"Name one of the embedding columns {known}, not {self.fn!r}.")

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        if isinstance(self._inputs, str) and reads_text(model):
            return self._values(rows)
        table = rows.for_model(model)
        # Without features, the function's columns are all there is to predict from.
        return table if table.shape[1] or self._inputs is None else self._values(rows)

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        names = self.inputs(rows.schema)
        if self.is_precomputed:
            return Points(as_vectors(rows.column(names[0]), len(rows), f"Column {names[0]!r}"))
        values = self._values(rows)
        sliceable = getattr(values, "iloc", values)
        parts = []
        for start in range(0, len(rows), _ROWS_PER_CALL):
            chunk = sliceable[start : start + _ROWS_PER_CALL]
            output, count = preprocess([self.fn], chunk), min(len(rows) - start, _ROWS_PER_CALL)
            parts.append(as_vectors(output, count, "The embedding function"))
        if len(widths := sorted({part.shape[1] for part in parts})) > 1:
            raise InputError(
                f"The embedding function gave vectors of the widths {widths}. "
                "Every row must get a vector of the same width."
            )
        return Points(np.concatenate(parts))

    def _values(self, rows: Rows) -> Any:
        if self._inputs is None:
            return rows.for_model(self.fn)
        if isinstance(self._inputs, str):
            values = rows.column(self._inputs)
            return values.tolist() if values.dtype.kind in "OUT" else values  # as tokenisers need

        import pandas as pd

        columns = {name: rows.column(name) for name in self._inputs}
        return pd.DataFrame({n: v if v.ndim == 1 else list(v) for n, v in columns.items()})


def _names(inputs: Any) -> list[str]:
    names = list(inputs) if hasattr(inputs, "__getitem__") else []
    if not names or not all(isinstance(name, str) for name in names):
        raise InputTypeError(f"inputs must be a column name or a list of them, but got {inputs!r}.")
    return [str(name) for name in names]
