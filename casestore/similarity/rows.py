"""Queries and stored cases, as strategies see them."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.ingest.queries import Queries
from casestore.schema import Schema
from casestore.similarity.base import Points
from casestore.similarity.encoding import FeatureEncoder
from casestore.similarity.pipelines import reads_text


class EncodableRows:
    """The `Rows` protocol. It notes in `used` which columns a strategy really takes."""

    def __init__(
        self, queries: Queries, encoder: FeatureEncoder, used: set[str] | None = None
    ) -> None:
        self._queries, self._encoder, self._used = queries, encoder, used

    @property
    def schema(self) -> Schema:
        return self._queries.schema

    def __len__(self) -> int:
        return len(self._queries)

    def for_model(self, model: Any) -> Any:
        rows = self._queries.for_model(model)
        # It would take the frame's column names for the documents, often without complaint.
        if hasattr(rows, "columns") and reads_text(model):
            raise InputError(
                f"The {type(model).__name__} takes one column of text, not a table. Name that "
                'column with similarity=Embeddings(encoder, inputs="..."), or pass the prediction.'
            )
        if self._used is not None:
            self._used.update(self.schema.feature_names)
            # A frame says which other columns the model takes; an array may hold any with a place.
            names = set(getattr(rows, "columns", ()))
            is_named = bool(names) and names <= {column.name for column in self.schema.columns}
            self._used.update(
                column.name
                for column in self.schema.metadata + self.schema.embeddings
                if column.name in names or (column.position is not None and not is_named)
            )
            if not self.schema.features:
                self._used.update(column.name for column in self.schema.embeddings)
        return rows

    def column(self, name: str) -> NDArray[Any]:
        if self._used is not None:
            self._used.add(name)
        return self._queries.column(name)

    def features(self) -> Points:
        if not self._encoder.codings:
            raise InputError(
                "This similarity needs features, and the case set has none that you may use. "
                "Pass similarity=Embeddings(...)."
            )
        return self._encoder.transform(self._queries.batch)
