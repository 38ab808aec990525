"""Building and extending a space's cell index from its stored points."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.db import binary
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.parameters import INT2, INT4, Encoded, TypeIds, text_array
from casestore.search import cells
from casestore.search.surroundings import widen_surroundings

_SMALLEST_INDEXED = 200  # fewer cases are scanned faster
_LONGEST_TAIL = 32
_LONGEST_GRAPH_TAIL = 10_000
_MOST_LABELS = 32  # with more, blocks of one label each would be too small
_CELLS_PER_READ = 4_000_000
_BLOCKS_PER_COPY = 4000


class Indexer:
    """For the owner, with the case set locked."""

    def __init__(self, connection: Connection, type_ids: TypeIds, space: int) -> None:
        self._connection, self._vector_type, self._space = connection, type_ids.vector, space
        [(self._kind, self._width, self._size, self._last_key, self._indexed, self._slack)] = fetch(
            connection,
            """SELECT kind, width, size, covered_through, indexed_through, changes_until_reindex
            FROM casestore_data.spaces WHERE id = %s""",
            [space],
        )
        if self._kind == "leaves":
            self._width = min(self._width, cells.WIDEST_WHOLE)

    def maintain(self) -> None:
        """Index the tail; start afresh once the changes amount to the size at the last build."""
        if self._slack < 0:
            self.rebuild()
        elif self._last_key - self._indexed > _LONGEST_TAIL:
            self._extend()

    def rebuild(self) -> None:
        run, space = self._connection.execute, [self._space]
        run("SELECT casestore_internal.drop_graph(%s)", space)
        for table in ("blocks", "surroundings", "cell_indexes"):
            run(f"DELETE FROM casestore_data.{table} WHERE space = %s", space)
        is_large = self._size >= _SMALLEST_INDEXED
        run(
            """UPDATE casestore_data.spaces SET indexed_through = 0, changes_until_reindex = %s
            WHERE id = %s""",
            [self._size if is_large else 0, *space],
        )
        if is_large:
            self._indexed = 0
            self._write_blocks(*self._fit())
        run("SELECT casestore_internal.measure_spacing(%s)", space)

    def _fit(self) -> tuple[cells.Projection | None, NDArray[Any]]:
        rng = np.random.default_rng(0)
        wanted = min(cells.sample_size(self._size), 50_000_000 // self._width)
        count, data = fetch(
            self._connection,
            """SELECT count(*), string_agg(casestore_internal.vector_bytes(p.vector), '')
            FROM casestore_data.points p WHERE p.space = %s
                AND p.key = ANY ((SELECT casestore_internal.sample_keys(%s, %s))::integer[])""",
            [self._space, self._space, wanted],
        )[0]
        sample = binary.read_vectors(data, count)
        projection, origin, components = None, None, None
        if self._width > cells.WIDEST_WHOLE:
            projection = cells.Projection.fit(sample, rng)
            origin = Encoded(binary.vectors(projection.origin[None])[0].as_py())
            components = binary.vector_array(self._vector_type, projection.components)
        sketches = cells.sketches_of(sample, projection)
        centres = cells.fit_centres(sketches, self._size, rng)
        self._connection.execute(
            """INSERT INTO casestore_data.cell_indexes (space, centres, origin, components)
            VALUES (%s, %s, %s, %s)""",
            [self._space, binary.vector_array(self._vector_type, centres), origin, components],
        )
        return projection, centres

    def _extend(self) -> None:
        def stored(vectors: str) -> NDArray[Any] | None:
            [(count, data)] = fetch(
                self._connection,
                f"""SELECT count(v), string_agg(casestore_internal.vector_bytes(v), '')
                FROM casestore_data.cell_indexes i, unnest({vectors}) v WHERE i.space = %s""",
                [self._space],
            )
            return binary.read_vectors(data, count) if count else None

        if (centres := stored("i.centres")) is None:
            return
        origin, components = stored("ARRAY[i.origin]"), stored("i.components")
        projection = None
        if origin is not None and components is not None:
            projection = cells.Projection(origin[0], components)
        self._write_blocks(projection, centres)
        self._connection.execute(
            """SELECT casestore_internal.drop_graph(id) FROM casestore_data.spaces
            WHERE id = %s AND covered_through - hnsw_through > %s""",
            [self._space, _LONGEST_GRAPH_TAIL],
        )

    def _tail(self, labels: list[str]) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """Keys, places in `labels` from 1 (or 0), and vectors."""
        step = min(_CELLS_PER_READ // self._width, 200_000)
        for after in range(self._indexed, self._last_key, step):
            [(count, numbers, data)] = fetch(
                self._connection,
                """SELECT count(*), string_agg(int4send(p.key)
                        || int4send(coalesce(array_position(%s::text[], p.label), 0)), ''),
                    string_agg(casestore_internal.vector_bytes(p.vector), '')
                FROM casestore_data.points p WHERE p.space = %s AND p.key > %s AND p.key <= %s""",
                [labels, self._space, after, after + step],
            )
            if count:
                keys, codes = np.frombuffer(numbers, ">i4").reshape(count, 2).T
                yield keys, codes, binary.read_vectors(data, count)

    def _write_blocks(self, projection: cells.Projection | None, centres: NDArray[Any]) -> None:
        labels = fetch_value(
            self._connection,
            """SELECT ARRAY(SELECT label FROM casestore_data.classes WHERE space = %s
                ORDER BY label LIMIT %s)""",
            [self._space, _MOST_LABELS + 1],
        )
        labels = labels if len(labels) <= _MOST_LABELS else []
        most = min(self._size, self._last_key - self._indexed)
        keys, groups = np.empty(most, np.int32), np.empty(most, np.int32)
        sketches, radii = np.empty((most, centres.shape[1]), np.float32), np.empty(most, np.float32)
        filled = 0
        for new_keys, codes, vectors in self._tail(labels):
            part = slice(filled, filled := filled + len(new_keys))
            keys[part] = new_keys
            sketches[part] = cells.sketches_of(vectors, projection)
            nearest = cells.nearest_centres(sketches[part], centres)
            radii[part] = np.linalg.norm(sketches[part] - centres[nearest], axis=1)
            groups[part] = nearest * (_MOST_LABELS + 1) + codes

        if filled:
            # The bits of a positive float sort as the float does.
            by_shell = groups[:filled].astype(np.int64) << 32 | radii[:filled].view(np.int32)
            order = np.argsort(by_shell)
            ends = cells.block_ends(groups[order])
            for first in range(0, len(ends) - 1, _BLOCKS_PER_COPY):
                bounds = ends[first : first + _BLOCKS_PER_COPY + 1]
                rows = order[bounds[0] : bounds[-1]]
                entries = keys[rows], groups[rows], radii[rows], sketches[rows]
                self._copy_blocks(labels, bounds - bounds[0], *entries)
            firsts = np.searchsorted(groups[order], np.arange(len(centres)) * (_MOST_LABELS + 1))
            members = {
                cell: rows for cell, rows in enumerate(np.split(order, firsts[1:])) if len(rows)
            }
            widen_surroundings(self._connection, self._space, centres, sketches, members)
            self._note_sole_labels(labels, len(centres), groups, members)
        by_key = np.zeros((1, self._last_key - self._indexed), np.int16)
        by_key[0, keys[:filled] - self._indexed - 1] = groups[:filled] // (_MOST_LABELS + 1) + 1
        self._connection.execute(
            """UPDATE casestore_data.cell_indexes SET cells_by_key = cells_by_key || %s::smallint[]
            WHERE space = %s""",
            [Encoded(binary.number_arrays(INT2, by_key)[0].as_py()), self._space],
        )
        self._connection.execute(
            "UPDATE casestore_data.spaces SET indexed_through = covered_through WHERE id = %s",
            [self._space],
        )

    def _note_sole_labels(
        self, labels: list[str], count: int, groups: NDArray[Any], members: dict[int, NDArray[Any]]
    ) -> None:
        """`members` are the rows new to each cell, in the order of their `groups`."""
        known = fetch_value(
            self._connection,
            "SELECT sole_labels FROM casestore_data.cell_indexes WHERE space = %s",
            [self._space],
        )
        sole, names = known or [None] * count, [None, *labels]
        for cell, rows in members.items():
            first, last = (names[code] for code in groups[rows[[0, -1]]] % (_MOST_LABELS + 1))
            sole[cell] = first if first == last and (not known or sole[cell] == first) else None
        self._connection.execute(
            "UPDATE casestore_data.cell_indexes SET sole_labels = %s WHERE space = %s",
            [text_array(sole), self._space],
        )

    def _copy_blocks(self, labels: list[str], ends: NDArray[Any], *entries: NDArray[Any]) -> None:
        keys, groups, radii, sketches = entries
        firsts, lasts = ends[:-1], ends[1:] - 1
        cell, code = np.divmod(groups[firsts], _MOST_LABELS + 1)
        columns = {
            "space": binary.integers(np.full(len(cell), self._space)),
            "cell": binary.integers(cell + 1),
            "inner_radius": binary.floats(radii[firsts]),
            "outer_radius": binary.floats(radii[lasts]),
            "label": binary.texts(np.array([None, *labels], object)[code]),
            "keys": binary.grouped_numbers(INT4, keys, ends),
        }
        for slot in range(cells.SKETCHES_PER_BLOCK):
            column = binary.vectors(sketches[np.minimum(firsts + slot, lasts)])
            columns[f"sketch_{slot + 1}"] = binary.null_unless(firsts + slot <= lasts, column)
        binary.copy_rows(self._connection, "blocks", columns)
