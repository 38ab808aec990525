"""Loading a table into a case set, all or nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import psycopg

from casestore.db import cases, catalogue
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.link import PREFER_INDEXES, Link
from casestore.errors import NotFoundError
from casestore.ingest.drift import Drift
from casestore.ingest.lookalikes import Lookalikes
from casestore.ingest.options import LoadOptions
from casestore.ingest.table import Table, open_table
from casestore.ingest.values import from_text
from casestore.present.load_report import LoadReport
from casestore.present.progress import progress
from casestore.schema import Batch, Schema
from casestore.search import spaces
from casestore.search.building import Builder
from casestore.search.recipe import Recipe, default_strategy

_ROWS_PER_MERGE = 20_000
_STORED_VALUES = """
    SELECT c.name, CASE WHEN c.role = 'label'
        THEN ARRAY(SELECT k.label FROM casestore_data.classes k WHERE k.space = s.id)
        ELSE ARRAY(SELECT substr(k.token, 2) FROM casestore_data.categories k
            WHERE k.space = s.id AND k.ordinal = c.ordinal AND k.token <> '') END
    FROM casestore_data.case_sets t
        JOIN casestore_data.columns c ON c.case_set = t.id AND c.type = 'text'
        JOIN casestore_data.spaces s ON s.case_set = t.id
            AND s.fingerprint = t.default_fingerprint AND s.row_filter = '{}'
    WHERE t.name = %s
"""
_STORED_SCALES = """
    SELECT c.name, f.centre, f.scale
    FROM casestore_data.case_sets t
        JOIN casestore_data.spaces s ON s.case_set = t.id
            AND s.fingerprint = t.default_fingerprint AND s.row_filter = '{}'
        JOIN casestore_data.space_features f ON f.space = s.id AND f.weight > 0
        JOIN casestore_data.columns c ON c.case_set = t.id AND c.ordinal = f.ordinal
    WHERE t.name = %s AND c.number_slot IS NOT NULL
"""


def load(
    link: Link, name: str, data: Any, options: LoadOptions, *, default_space: bool = True
) -> LoadReport:
    catalogue.check_name(name)
    with link.transaction() as connection:
        connection.execute(PREFER_INDEXES)
        # Loads take turns from here, so that the second of two first loads finds the case set.
        connection.execute(
            "SELECT pg_advisory_xact_lock(hashtext('casestore load'), hashtext(%s))", [name]
        )
        exists = "SELECT 1 FROM casestore_data.case_sets WHERE name = %s"
        if link.is_owner and not fetch(connection, exists, [name]):
            report = _first_load(link, connection, name, open_table(data, options), default_space)
        else:
            stored = catalogue.describe(connection, name, for_loading=True).schema
            report = _later_load(link, connection, name, open_table(data, options, stored), stored)
            if not report.added and not report.updated:
                raise psycopg.Rollback
    if link.is_owner:
        spaces.tidy_after(link, report.added + report.updated)
    return report


def preview(link: Link | None, name: str, data: Any, options: LoadOptions) -> LoadReport:
    """Read and check the whole table as a load would, and store nothing."""
    catalogue.check_name(name)
    try:
        stored = link.describe(name, for_loading=True).schema if link else None
    except NotFoundError:
        stored = None
    table = open_table(data, options, stored)
    report = LoadReport(name, table.source, table.schema, table.notes, is_preview=True)
    for _ in _counted(table, report):
        pass
    return report


def _first_load(
    link: Link, connection: Connection, name: str, table: Table, default_space: bool
) -> LoadReport:
    catalogue.create_case_set(connection, name, table.schema)
    case_set = catalogue.describe(connection, name)
    load_id = fetch_value(connection, "SELECT casestore.begin_load(%s, %s)", [name, table.source])
    report = LoadReport(name, table.source, table.schema, table.notes)
    for batch in _counted(table, report):
        cases.copy_cases(connection, case_set.id, batch, report.rows - len(batch))
    connection.execute(
        "SELECT casestore_internal.count_new_cases(casestore_internal.open_load(%s), %s, 0)",
        [load_id, report.rows],
    )
    _finish(link, connection, load_id, table, report)
    if default_space and (case_set.schema.features or case_set.schema.embeddings):
        recipe = Recipe(default_strategy(case_set.schema), case_set.schema)
        Builder(connection, link.type_ids, case_set, recipe).create()
        connection.execute(
            "UPDATE casestore_data.case_sets SET default_fingerprint = %s WHERE id = %s",
            [recipe.fingerprint, case_set.id],
        )
    return report


def _later_load(
    link: Link, connection: Connection, name: str, table: Table, stored: Schema
) -> LoadReport:
    load_id = fetch_value(connection, "SELECT casestore.begin_load(%s, %s)", [name, table.source])
    if additions := table.schema.columns[len(stored.columns) :]:
        connection.execute(
            "SELECT casestore.add_metadata_columns(%s, %s)",
            [load_id, catalogue.columns_json(additions)],
        )
    report = LoadReport(name, table.source, table.schema, table.notes)
    absent = [table.schema.metadata.index(column) + 1 for column in table.absent_metadata]
    known = fetch(connection, _STORED_VALUES, [name]) if link.is_owner else []
    drift = Drift(stored, fetch(connection, _STORED_SCALES, [name]) if link.is_owner else [])
    for batch in _counted(table, report, known):
        drift.add_batch(batch)
        for start in range(0, len(batch), _ROWS_PER_MERGE):
            part = batch.slice(start, start + _ROWS_PER_MERGE)
            cases.merge_cases(connection, link.type_ids.case, load_id, part, absent)
    _finish(link, connection, load_id, table, report)
    if link.is_owner and (report.added or report.updated):
        size = "SELECT size FROM casestore_data.case_sets WHERE name = %s"
        report.notes += drift.notes(fetch_value(connection, size, [name]))
        case_set = catalogue.describe(connection, name)
        for space_id, recipe in spaces.modelless_spaces(connection, case_set).items():
            Builder(connection, link.type_ids, case_set, recipe).extend(space_id)
    return report


def _counted(
    table: Table, report: LoadReport, stored_values: Iterable[tuple[Any, ...]] = ()
) -> Iterator[Batch]:
    labels: Counter[str] = Counter()
    lookalikes = Lookalikes(table.schema)
    for name, texts in stored_values:
        lookalikes.add(name, texts)
    with progress("Loading", table.row_count) as advance:
        for batch in table.batches():
            report.rows += len(batch)
            if table.schema.task == "classification" and batch.labels is not None:
                labels.update(batch.labels.tolist())
            lookalikes.add_batch(batch)
            yield batch
            advance(len(batch))
    report.notes += lookalikes.notes()
    report.class_counts = {from_text(table.schema.label, t): n for t, n in labels.most_common()}


def _finish(
    link: Link, connection: Connection, load_id: int, table: Table, report: LoadReport
) -> None:
    [(report.added, report.updated, report.unchanged, report.skipped, repeated)] = fetch(
        connection,
        "SELECT * FROM casestore.finish_load(%s, %s, %s)",
        [load_id, table.content_hash, not link.is_owner],
    )
    if repeated and (deleted := report.rows - report.unchanged - report.skipped):
        report.notes.append(
            f"This table was loaded before, and {deleted:,} of its rows have been deleted since. "
            "To add them again, load only those rows."
        )
