"""Opening stored cases by filter or by id. It is a disclosure like any search."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from casestore.db.catalogue import Description
from casestore.db.connection import fetch
from casestore.db.link import Link
from casestore.evidence.neighbor import Neighbor
from casestore.explaining.run import unknown_case
from casestore.ingest.queries import Queries, stored_queries
from casestore.ingest.values import from_text
from casestore.limits import MAX_K
from casestore.search import tickets
from casestore.search.filters import filter_json, ids_json

_REQUEST = "SELECT casestore.request_cases(%s, %s, %s, %s, %s, %s)"
_ID_GROUPS = """
    SELECT array_agg(coalesce(c.id, c.position::text) ORDER BY c.position)
    FROM casestore_data.cases c WHERE c.case_set = %s AND c.retired_in = 0
    GROUP BY sha256(array_send(c.numbers) || array_send(coalesce(c.embeddings, '{}'))
        || array_send(ARRAY[c.label] || c.texts))
    ORDER BY min(c.position)
"""
_VALUES_PER_PAGE = 1_000_000
_LARGEST_INTEGER = 2**31 - 1


def open_cases(
    link: Link,
    case_set: Description,
    claims: Mapping[str, Any],
    *,
    where: Mapping[str, Any] | None = None,
    ids: list[Any] | None = None,
    limit: int | None = None,
    skip: int = 0,
) -> tuple[list[Neighbor], Queries]:
    """The cases, and the same in the form that models take."""
    schema = case_set.schema
    wanted = None if ids is None else json.dumps(ids_json(case_set, ids))
    filters = json.dumps(filter_json(schema, where))
    options = json.dumps({**claims, "from_client": True})
    page = [count and min(count, _LARGEST_INTEGER) for count in (limit, skip)]
    _, rows = tickets.disclose(link, _REQUEST, [case_set.name, filters, wanted, *page, options])
    [answer], batch = tickets.parse(rows, case_set, {})
    for case_id, case in zip(ids or (), answer.cases, strict=False):
        if case.erased:
            raise unknown_case(link.is_owner, case_set.name, case_id)
    batch.metadata = np.full((len(batch), len(schema.metadata)), None, object)
    for number, texts in enumerate(row[7] or () for row in rows if row[3] is not None):
        batch.metadata[number, : len(texts)] = texts
    return [case for case in answer.cases if not case.erased], stored_queries(batch, schema)


def id_groups(
    link: Link, name: str, size: int, max_k: int | None, claims: Mapping[str, Any]
) -> Iterator[list[Any]]:
    """The ids of the `size` cases that this role may see.

    For the owner, cases with the same features and label share a group.
    """
    if link.is_owner:
        # One read: the server sorts the whole set again for each page that a reader asks for.
        with link.reading_all(name, "list the ids") as (connection, case_set):
            groups = fetch(connection, _ID_GROUPS, [case_set.id])
        column = case_set.schema.id
        for (texts,) in groups:
            yield [from_text(column, text) if column else int(text) for text in texts]
        return
    case_set = link.describe(name)
    width = sum(column.width for column in case_set.schema.columns)
    page = min(max_k or MAX_K, max(_VALUES_PER_PAGE // width, 1))
    for skip in range(0, size, page):
        cases, _ = open_cases(link, case_set, claims, limit=min(page, size - skip), skip=skip)
        yield from ([case.id] for case in cases)
