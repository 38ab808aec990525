"""The client's side of a disclosure: request a ticket, commit, then read it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from casestore.db import binary
from casestore.db.catalogue import Description
from casestore.db.link import Link
from casestore.db.parameters import INT4, encoded_array, text_array
from casestore.db.translate import ChangedMeanwhile
from casestore.evidence.neighbor import Neighbor
from casestore.ingest.restore import restore_features, restore_metadata
from casestore.ingest.values import from_text
from casestore.schema import Batch
from casestore.search.placement import Placed
from casestore.search.space import Space

Row = tuple[Any, ...]
_REQUEST = "SELECT casestore.request_neighbors(%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)"
_READ = """SELECT rank, position, id, label, distance, pg_catalog.array_send(numbers), texts,
    metadata, neighbor_count, predicted, facts FROM casestore.read_ticket(%s)"""


def neighbor_request(
    link: Link,
    case_set: Description,
    space: Space,
    queries: Placed | list[Any],
    predictions: list[str | None],
    k: int,
    options: dict[str, Any],
) -> tuple[str, list[Any]]:
    """The statement that searches for placed rows, or for stored cases by their ids."""
    vectors = sparses = leaves = ids = None
    if isinstance(queries, list):
        ids = json.dumps(queries)
    else:
        vectors = binary.vector_array(link.type_ids.vector, queries.vectors)
        if queries.leaves is not None and space.metric != "proximity":
            groups = queries.leaves[:, 0].tolist()
            leaves = encoded_array(INT4, [group.to_bytes(4) for group in groups])
        if queries.sparse_places is not None and queries.sparse_values is not None:
            places, values = queries.sparse_places, queries.sparse_values
            sparses = binary.sparse_array(link.type_ids.sparsevec, places, values)
    return _REQUEST, [
        case_set.name, case_set.column_list, space.id, space.revision, vectors, sparses, leaves,
        ids, text_array(predictions), k, json.dumps(options) if options else None,
    ]  # fmt: skip


def disclose(link: Link, request: str, parameters: list[Any]) -> tuple[int, list[Row]]:
    [(ticket,)] = link.query(request, parameters, frequent=True)
    return ticket, read(link, ticket)


def read(link: Link, ticket: int) -> list[Row]:
    rows = link.query(_READ, [ticket], frequent=True)
    if not rows:
        raise ChangedMeanwhile("The policy or the columns changed during the call. Try again.")
    return rows


@dataclass(slots=True)
class Answer:
    """What a ticket holds for one query."""

    #: The neighbours, then the opposing cases.
    cases: list[Neighbor]
    neighbor_count: int
    predicted: str | None
    facts: dict[str, Any]
    subject: Neighbor | None
    #: Where its cases begin in the ticket's batch; the subject comes just before.
    start: int


def parse(
    rows: list[Row], case_set: Description, labels: dict[str, Any], *, provenance: bool = True
) -> tuple[list[Answer], Batch]:
    """The answers, and all their cases in stored form. `labels` caches decoded labels."""
    schema = case_set.schema
    present = [row for row in rows if row[3] is not None]
    batch = Batch(
        binary.read_number_arrays(b"".join([row[5] for row in present]), len(present), "f8"),
        np.empty((len(present), len(schema.text_columns)), object),
    )
    if not present:
        batch.numbers = np.empty((0, len(schema.number_columns)))
    elif schema.text_columns:
        batch.texts[:] = [row[6] for row in present]
    samples = iter(restore_features(batch, schema))
    id_column = schema.id
    has_text_ids = id_column.type == "text" if id_column else case_set.pseudonymous_ids
    provenance = provenance and bool(schema.metadata)

    answers: list[Answer] = []
    cases: list[Neighbor] = []
    seen = 0
    for rank, position, id, label, distance, _, _, metadata, count, predicted, facts in rows:
        case = None
        if label is not None:
            seen += 1
            case = Neighbor(
                position,
                math.nan if distance is None else distance,
                labels[label] if label in labels else from_text(schema.label, label),
                next(samples),
                restore_metadata(metadata or (), schema) if provenance else None,
                id if has_text_ids else from_text(id_column, id) if id_column else None,
            )
        if rank:
            cases.append(case or Neighbor(None, math.nan, None, None, erased=True))
        else:
            cases = []
            answers.append(Answer(cases, count, predicted, facts, case, seen))
    return answers, batch
