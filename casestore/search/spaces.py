"""Finding a recipe's space, building it if need be, and the owner's upkeep of spaces."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from psycopg.types.json import Json

from casestore.db.catalogue import Description
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.link import Link
from casestore.errors import AccessError, InputError, NotFoundError, StaleSpaceError
from casestore.search.building import Builder, RereadableRows
from casestore.search.indexing import Indexer
from casestore.search.recipe import Recipe
from casestore.search.space import OPEN_SPACE, Space
from casestore.similarity import Embeddings, Features

_LARGE = 20_000  # cases written
_WIDEST_GRAPH = 4000


def open_space(link: Link, case_set: Description, recipe: Recipe) -> Space:
    """The stored space. The owner builds it if there is none."""
    stored = link.value(OPEN_SPACE, [case_set.name, recipe.fingerprint])
    if stored is None:
        if not link.is_owner:
            raise AccessError(
                f"No {recipe.strategy.name} space with these options and this model is open to "
                f"this role on {case_set.name!r}. The owner can add one with store.grant(..., "
                "similarity=...), if the role may see every column that it depends on."
            )
        with link.reading_all(case_set.name, "build a space") as (connection, current):
            space_id = ensure_space(link, connection, current, recipe)
            stored = _as_json(connection, space_id)
        tidy_after(link, stored["size"])
    space = Space(stored, case_set.schema)
    _resume(recipe, _cases_if_asked(link, case_set, recipe, space), space)
    return space


def ensure_space(link: Link, connection: Connection, case_set: Description, recipe: Recipe) -> int:
    """Build the space, or bring it up to date."""
    builder = Builder(connection, link.type_ids, case_set, recipe)
    if (space_id := builder.find()) is None:
        return builder.create()
    space = Space(_as_json(connection, space_id), recipe.schema)
    _resume(recipe, builder.all_rows(space.encoder), space)
    builder.extend(space_id)
    return space_id


def refit_space(link: Link, connection: Connection, case_set: Description, recipe: Recipe) -> None:
    builder = Builder(connection, link.type_ids, case_set, recipe)
    if (space_id := builder.find()) is not None:
        connection.execute("SELECT casestore_internal.drop_space(%s)", [space_id])
    builder.create()


def modelless_spaces(
    connection: Connection, case_set: Description, *, refittable: bool = False
) -> dict[int, Recipe]:
    """The spaces that can be extended, or even refitted, from the store alone, by id."""
    rows = fetch(
        connection,
        """SELECT s.id, s.embedding, s.metric, s.scaled, s.row_filter, s.declared, ARRAY(
            SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = s.case_set AND c.ordinal <@ s.inputs)
        FROM casestore_data.spaces s
        WHERE s.case_set = %s AND (s.encodes_features OR s.embedding IS NOT NULL)
            AND NOT (%s AND (s.declared OR s.size = 0)) ORDER BY s.id""",
        [case_set.id, refittable],
    )
    recipes = {}
    for space_id, embedding, metric, scaled, row_filter, declared, inputs in rows:
        if embedding:
            recipe = Recipe(Embeddings(embedding), case_set.schema, metric, scaled, row_filter)
        else:
            recipe = Recipe(Features(), case_set.restricted_to(inputs), metric, scaled, row_filter)
        recipes[space_id] = replace(recipe, declared=({}, {})) if declared else recipe
    return recipes


def indexers(link: Link, connection: Connection, case_set: Description) -> list[Indexer]:
    rows = fetch(
        connection,
        """SELECT s.id FROM casestore_data.spaces s
        WHERE s.case_set = %s AND NOT s.declared ORDER BY s.id""",
        [case_set.id],
    )
    return [Indexer(connection, link.type_ids, space_id) for (space_id,) in rows]


def drop_space(link: Link, name: str, space: str) -> None:
    with link.changing(name, "drop a space") as (connection, case_set):
        rows = fetch(
            connection,
            """SELECT s.id, (s.fingerprint, s.row_filter) IN (
                SELECT default_fingerprint, '{}' FROM casestore_data.case_sets WHERE id = s.case_set
                UNION ALL SELECT default_fingerprint, row_filter FROM casestore_data.policies
                WHERE case_set = s.case_set)
            FROM casestore_data.spaces s WHERE s.case_set = %s AND s.name = %s""",
            [case_set.id, space],
        )
        if not rows:
            raise NotFoundError(f"{name!r} has no space {space!r}. `casestore info` lists them.")
        if all(is_default for _, is_default in rows):
            raise InputError(
                f"{space!r} is the default space of the case set or of a policy, so SQL calls "
                "depend on it. Refit it, or revoke the policy."
            )
        for space_id in (space_id for space_id, is_default in rows if not is_default):
            connection.execute("SELECT casestore_internal.drop_space(%s)", [space_id])
        record(connection, case_set, "drop space", space)


def store_calibration(
    connection: Connection, case_set: Description, space: Space, signature: str, calibration: Any
) -> None:
    # The new revision makes explainers that are already open read the space again.
    stored = connection.execute(
        """WITH revised AS (
            UPDATE casestore_data.spaces SET revision = revision + 1 WHERE id = %s RETURNING id)
        INSERT INTO casestore_data.calibrations SELECT id, %s, %s FROM revised
        ON CONFLICT (space, signature) DO UPDATE SET calibration = excluded.calibration""",
        [space.id, signature, Json(calibration)],
    )
    if not stored.rowcount:
        raise StaleSpaceError("The space was refitted or dropped meanwhile. Calibrate again.")
    record(connection, case_set, "calibrate", space.name)


def record(connection: Connection, case_set: Description, action: str, space: str | None) -> None:
    connection.execute(
        """SELECT casestore_internal.record_action(%s, s, %s, NULL, NULL)
        FROM casestore_data.case_sets s WHERE s.id = %s""",
        [action, space, case_set.id],
    )


def ensure_graph(link: Link, name: str, space: Space, recall: float) -> None:
    """Give the space an HNSW graph, tuned to this recall or as near as it can come."""
    if space.width > _WIDEST_GRAPH:
        raise InputError(
            f"HNSW takes vectors up to {_WIDEST_GRAPH:,} wide, and these are {space.width:,}. "
            "Use the exact algorithm='auto'."
        )
    with link.changing(name, "build an HNSW graph") as (connection, _):
        connection.execute(
            """SELECT casestore_internal.build_graph(id) FROM casestore_data.spaces
            WHERE id = %s AND hnsw_through IS NULL""",
            [space.id],
        )
        # No row if a refit has replaced the space. The next search then opens the new one.
        tune = """SELECT casestore_internal.tune_graph(id, %s) FROM casestore_data.spaces
            WHERE id = %s"""
        for (reached,) in fetch(connection, tune, [recall, space.id]):
            space.hnsw_recall = reached


def tidy_after(link: Link, cases_written: int) -> None:
    if cases_written >= _LARGE:
        link.tidy("cases", "points", "blocks", "surroundings", "leaves", "strips")


def _resume(recipe: Recipe, cases: RereadableRows, space: Space) -> None:
    try:
        recipe.strategy.resume(cases, space.strategy_parameters)
    except StaleSpaceError as error:
        raise StaleSpaceError(
            f"{error} Call the case set's drop_space({space.name!r}), and the next explainer "
            "builds the space anew."
        ) from None


def _as_json(connection: Connection, space_id: int) -> Any:
    sql = "SELECT casestore_internal.space_as_json(s) FROM casestore_data.spaces s WHERE s.id = %s"
    return fetch_value(connection, sql, [space_id])


def _cases_if_asked(
    link: Link, case_set: Description, recipe: Recipe, space: Space
) -> RereadableRows:
    def read() -> Any:
        action = f"refit the state of {recipe.strategy.name} from all cases"
        with link.reading_all(case_set.name, action) as (connection, current):
            yield from Builder(connection, link.type_ids, current, recipe).all_rows(space.encoder)

    return RereadableRows(read)
