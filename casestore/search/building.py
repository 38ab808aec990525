"""Creating a space, and adding cases to one. For the owner, with the case set locked."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from casestore.db import binary
from casestore.db.cases import CaseReader, StoredCases
from casestore.db.catalogue import Description
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.parameters import INT4, TypeIds
from casestore.errors import InputError
from casestore.ingest.queries import stored_queries
from casestore.search.indexing import Indexer
from casestore.search.placement import Placed, place
from casestore.search.recipe import Recipe
from casestore.search.space import Space
from casestore.similarity import Rows
from casestore.similarity.base import Parameters
from casestore.similarity.encoding import (
    FIRST_CATEGORY_PLACE,
    FeatureEncoder,
    declared_encoder,
    fit_encoder,
)
from casestore.similarity.rows import EncodableRows
from casestore.similarity.standardise import Moments

_FIRST_ROWS = 256  # enough to learn the width, from which later steps are sized
_VALUES_PER_STEP = {"vectors": 4_000_000, "groups": 4_000_000, "leaves": 20_000_000}

_INSERT_SPACE = """
    INSERT INTO casestore_data.spaces (case_set, fingerprint, row_filter, name, strategy, kind,
        metric, scaled, pads_group, inputs, encodes_features, embedding, declared)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, '{}', %s, %s, %s) RETURNING id
"""
_INSERT_FEATURES = """
    INSERT INTO casestore_data.space_features
        (space, ordinal, slot, centre, scale, weight, low, high, place, spare_place)
    SELECT %s, c.ordinal, coalesce(c.number_slot, c.text_slot), f.centre, f.scale, f.weight,
        f.low, f.high, f.place, f.spare_place
    FROM json_to_recordset(%s) f(name text, centre float8, scale float8, weight float8, low float8,
            high float8, place integer, spare_place integer)
        JOIN casestore_data.columns c ON c.case_set = %s AND c.name = f.name
    ORDER BY c.ordinal
"""
_INSERT_CATEGORIES = """
    WITH added AS (
        INSERT INTO casestore_data.categories (space, ordinal, token, place)
        SELECT %s, (%s::jsonb -> k.name)::integer, casestore_internal.token(k.text), k.place
        FROM unnest(%b::text[], %b::text[], %b::integer[]) k(name, text, place)
        RETURNING space, place
    )
    UPDATE casestore_data.spaces s
    SET revision = s.revision + 1, next_place = greatest(s.next_place, a.place + 1)
    FROM (SELECT space, max(place) AS place FROM added GROUP BY 1) a WHERE s.id = a.space
"""


class Builder:
    def __init__(
        self, connection: Connection, type_ids: TypeIds, case_set: Description, recipe: Recipe
    ) -> None:
        self._connection, self._type_ids = connection, type_ids
        self._case_set, self._recipe = case_set, recipe
        self._ordinals = {c.name: n for n, c in enumerate(case_set.schema.columns)}
        self._used = set(recipe.inputs)

    def find(self) -> int | None:
        rows = fetch(
            self._connection,
            """SELECT id FROM casestore_data.spaces
            WHERE case_set = %s AND fingerprint = %s AND row_filter = %s""",
            [self._case_set.id, self._recipe.fingerprint, Jsonb(self._recipe.row_filter)],
        )
        return rows[0][0] if rows else None

    def create(self) -> int:
        recipe, strategy = self._recipe, self._recipe.strategy
        cases = self._reader()
        targets = Moments()

        def batches() -> Iterator[Any]:
            for chunk in cases:
                if recipe.schema.task == "regression":
                    targets.add(np.asarray(chunk.batch.labels, float)[:, None])
                yield chunk.batch

        if recipe.declared:
            encoder = declared_encoder(recipe.schema, *recipe.declared)
        else:
            centred = recipe.metric != "cosine"
            encoder = fit_encoder(
                recipe.schema, recipe.inputs, batches(), scaled=recipe.scaled, centred=centred
            )
            if next(iter(cases), None) is None:
                raise InputError(
                    f"No case of {self._case_set.name!r} is there to fit a space on. Load some, "
                    "or widen the row filter."
                )
        parameters = strategy.fit(self.rows(cases, encoder))
        space = self._insert(encoder, parameters, next(iter(targets.scale.tolist()), None))
        self._add_points(
            space, cases, encoder, parameters, encoder.width if recipe.declared else None
        )
        if not recipe.declared:
            Indexer(self._connection, self._type_ids, space).rebuild()
        return space

    def extend(self, space_id: int) -> None:
        """Place the cases that the space lacks. The strategy must be ready to transform."""
        [(stored, covered, next_place)] = fetch(
            self._connection,
            """SELECT casestore_internal.space_as_json(s), s.covered_through, s.next_place
            FROM casestore_data.spaces s WHERE s.id = %s""",
            [space_id],
        )
        space = Space(stored, self._recipe.schema)
        cases = self._reader(covered)
        if cases.last_key == covered:
            return
        if not self._recipe.declared:
            for chunk in cases if self._recipe.schema.text_columns else ():
                added = space.encoder.add_categories(chunk.batch, next_place)
                self._insert_categories(space_id, added)
                next_place += len(added)
        self._add_points(space_id, cases, space.encoder, space.strategy_parameters, space.width)
        if not self._recipe.declared:
            Indexer(self._connection, self._type_ids, space_id).maintain()

    def all_rows(self, encoder: FeatureEncoder) -> RereadableRows:
        return self.rows(self._reader(), encoder)

    def rows(self, cases: CaseReader, encoder: FeatureEncoder) -> RereadableRows:
        def read() -> Iterator[Rows]:
            for chunk in cases:
                queries = stored_queries(chunk.batch, self._recipe.schema)
                for start in range(0, len(queries), 10_000):
                    yield EncodableRows(queries.slice(start, start + 10_000), encoder, self._used)

        return RereadableRows(read)

    def _reader(self, after_key: int = 0) -> CaseReader:
        recipe = self._recipe
        extras = set(recipe.inputs)
        if not (recipe.encodes_features or recipe.embedding):
            # A model may take columns that were stored as metadata or as embeddings.
            extras |= {c.name for c in recipe.schema.columns if c.position is not None}
            extras |= {column.name for column in recipe.schema.embeddings}
        return CaseReader(
            self._connection, self._case_set, recipe.schema, extras, recipe.row_filter, after_key
        )

    def _insert(
        self, encoder: FeatureEncoder, parameters: Parameters, target_spread: float | None
    ) -> int:
        recipe, strategy, run = self._recipe, self._recipe.strategy, self._connection.execute
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", strategy.name).lower()
        space: int = fetch_value(
            self._connection,
            _INSERT_SPACE,
            [
                self._case_set.id, recipe.fingerprint, Jsonb(recipe.row_filter),
                f"{name}_{recipe.fingerprint[:8]}", strategy.name, strategy.kind, recipe.metric,
                recipe.scaled, strategy.pads_group, recipe.encodes_features, recipe.embedding,
                recipe.declared is not None,
            ],
        )  # fmt: skip
        stored = {
            "strategy": parameters,
            "feature_width": encoder.width,
            "target_spread": target_spread,
        }
        try:
            document = json.dumps(stored, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"What {strategy.name} learned from the cases cannot be stored ({error}). Its fit "
                "must return plain JSON values, and its vectors must hold no NaN."
            ) from None
        run("INSERT INTO casestore_data.space_parameters VALUES (%s, %s)", [space, document])
        run(
            "UPDATE casestore_data.spaces SET next_place = %s WHERE id = %s",
            [FIRST_CATEGORY_PLACE, space],
        )
        features = json.dumps([vars(coding) | {"categories": None} for coding in encoder.codings])
        run(_INSERT_FEATURES, [space, features, self._case_set.id])
        categories = [
            (coding.name, text, place)
            for coding in encoder.codings
            for text, place in (coding.categories or {}).items()
        ]
        self._insert_categories(space, categories)
        return space

    def _insert_categories(self, space: int, added: list[tuple[str, str | None, int]]) -> None:
        if added:
            ordinals = Jsonb({name: self._ordinals[name] for name, _, _ in added})
            columns = map(list, zip(*added, strict=True))
            self._connection.execute(_INSERT_CATEGORIES, [space, ordinals, *columns])

    def _add_points(
        self,
        space: int,
        cases: CaseReader,
        encoder: FeatureEncoder,
        parameters: Parameters,
        width: int | None,
    ) -> None:
        recipe = self._recipe
        for chunk in cases:
            queries, start = stored_queries(chunk.batch, recipe.schema), 0
            while start < len(queries):
                step = _VALUES_PER_STEP[recipe.strategy.kind] // width if width else _FIRST_ROWS
                part = slice(start, start := start + step)
                rows = EncodableRows(queries.slice(part.start, part.stop), encoder, self._used)
                placed = place(recipe.strategy, rows, parameters, recipe.metric, width)
                if width is None and placed.leaves is not None and start < len(queries):
                    start = 0  # a leaf is quicker to read in one piece
                else:
                    self._copy_points(space, chunk, part, placed)
                width = placed.width
        self._connection.execute(
            """UPDATE casestore_data.spaces SET width = %s, inputs = inputs + (
                SELECT coalesce(range_agg(int4range(n, n + 1)), '{}') FROM unnest(%s::integer[]) n)
            WHERE id = %s""",
            [width, [self._ordinals[name] for name in self._used], space],
        )
        self._connection.execute("SELECT casestore_internal.count_new_points(%s)", [space])

    def _copy_points(self, space: int, chunk: StoredCases, part: slice, placed: Placed) -> None:
        keys = chunk.keys[part]
        columns = {
            "space": binary.integers(np.full(len(keys), space)),
            "key": binary.integers(keys),
            "position": binary.integers(chunk.positions[part]),
            "label": binary.texts(np.asarray(chunk.batch.labels)[part]),
        }
        columns["vector"] = binary.vectors(placed.vectors)
        if placed.leaves is not None and self._recipe.strategy.kind == "groups":
            columns["leaf"] = binary.integers(placed.leaves[:, 0])
        if placed.sparse_places is not None and placed.sparse_values is not None:
            columns["sparse"] = binary.sparse_vectors(placed.sparse_places, placed.sparse_values)
        binary.copy_rows(self._connection, "points", columns)
        if placed.leaves is not None:
            self._copy_leaves(space, keys, placed.leaves)

    def _copy_leaves(self, space: int, keys: Any, leaves: Any) -> None:
        entries = np.sort((leaves.T.astype(np.int64) << 32 | keys).ravel())
        places, members = (entries >> 32).astype(np.int32), entries.astype(np.int32)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        ends = np.append(starts, len(places))
        columns = {
            "space": binary.integers(np.full(len(starts), space)),
            "place": binary.integers(places[starts]),
            "first_key": binary.integers(members[starts]),
            "size": binary.integers(np.diff(ends)),
            "keys": binary.grouped_numbers(INT4, members, ends),
        }
        binary.copy_rows(self._connection, "leaves", columns)


class RereadableRows:
    """Chunks of cases that are read only if and when a strategy iterates over them."""

    def __init__(self, read: Callable[[], Iterator[Rows]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Rows]:
        return self._read()
