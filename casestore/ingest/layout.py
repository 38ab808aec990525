"""Where a schema's columns are among a query's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from casestore.errors import InputError
from casestore.ingest.names import difference, match_names, name_list, own_names
from casestore.ingest.restore import per_schema
from casestore.ingest.values import NUMBER_TYPES
from casestore.schema import Column, Schema

_CACHED_LAYOUTS = 64


class Layout:
    """How one shape of query maps to a schema. It is worked out once and reused."""

    def __init__(self, schema: Schema, names: Sequence[str] | None, width: int) -> None:
        self.names = names
        self.columns: dict[str, Column] = {column.name: column for column in schema.columns}
        #: The place in the query of each stored column that it has.
        self.places = match_names(self.columns, names) if names else {}
        #: Whether the whole row is the embeddings of a case set without features.
        self.bare_vector = names is None and not schema.features and _is_vector(schema, width)
        missing = [name for name in schema.feature_names if name not in self.places]
        if names is not None and (schema.named or not missing):
            self._check_names(schema, names, missing)
        elif not self.bare_vector:
            self._place_by_position(schema, width)
        #: The places of the row that a model gets, as far as the query has it.
        self.row = self._model_row(schema, width)
        self.at = {place: self.columns[name] for name, place in self.places.items()}
        self.features = [self.places[name] for name in schema.feature_names]
        numbers = [self.places[column.name] for column in schema.number_columns]
        #: An index for the numeric features: None if they are the whole row, in order.
        self.numbers = None if numbers == list(range(width)) else np.array(numbers, np.intp)
        #: Whether the numeric features need nothing but a cast to float64.
        self.plain = all(column.type in NUMBER_TYPES for column in schema.number_columns)
        self.has_embeddings = bool(schema.embeddings) and (
            self.bare_vector or all(column.name in self.places for column in schema.embeddings)
        )

    def _check_names(self, schema: Schema, names: Sequence[str], missing: list[str]) -> None:
        if not schema.features and not any(c.name in self.places for c in schema.embeddings):
            missing = [column.name for column in schema.embeddings]
        if missing:
            matched = set(self.places.values())
            unknown = [name for place, name in enumerate(names) if place not in matched]
            raise InputError(
                f"the query's columns differ from the case set's:{difference(missing, unknown)}\n"
                "Give every feature, with None for a value that is not known."
            )

    def _place_by_position(self, schema: Schema, width: int) -> None:
        self.places = {n: p for n, p in self.places.items() if self.columns[n].position is None}
        taken = set(self.places.values())
        free = [place for place in range(width) if place not in taken]
        if len(free) == schema.input_width:
            in_row = [(c.name, c.position) for c in schema.columns if c.position is not None]
            self.places |= {name: free[position] for name, position in in_row}
        elif len(free) == len(schema.features):
            self.places |= zip(schema.feature_names, free, strict=True)
        else:
            raise InputError(f"the query has {len(free)} values, but {_expected_width(schema)}")

    def _model_row(self, schema: Schema, width: int) -> list[int]:
        by_position = {
            position: place
            for name, place in self.places.items()
            if (position := self.columns[name].position) is not None
        }
        taken = set(self.places.values())
        # Hidden and ignored columns are known only as gaps, which the query's spare columns fill.
        spare = [place for place in range(width) if place not in taken]
        held = {column.position for column in schema.columns}
        gaps = [position for position in range(schema.input_width) if position not in held]
        if len(spare) == len(gaps):
            by_position |= zip(gaps, spare, strict=True)
        return [by_position[position] for position in sorted(by_position)]


def _is_vector(schema: Schema, width: int) -> bool:
    return width == sum(column.width for column in schema.embeddings)


def _expected_width(schema: Schema) -> str:
    if not schema.features and not schema.embeddings:
        return "the case set has no features; give a frame or dict that names its columns"
    if not schema.features:
        width = sum(column.width for column in schema.embeddings)
        return f"the case set's vectors have {width}; give one of that length"
    count = len(schema.features)
    whole = f", or the model's full row of {schema.input_width}" * (schema.input_width != count)
    return f"the case set has {count} features; give {name_list(schema.feature_names)}{whole}"


@per_schema
def _layouts(schema: Schema) -> dict[Any, Layout]:
    return {}


def layout_for(schema: Schema, labels: tuple[Any, ...] | None, width: int) -> Layout:
    cache = _layouts(schema)
    layout = cache.get(labels or width)
    if layout is None:
        if len(cache) >= _CACHED_LAYOUTS:
            cache.clear()
        names = None if labels is None else own_names(labels)
        layout = cache[labels or width] = Layout(schema, names, width)
    return layout
