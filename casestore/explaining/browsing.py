"""Opening stored cases by filter or by id. It is a disclosure like any search."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from casestore.db.catalogue import Description
from casestore.db.link import Link
from casestore.evidence.neighbor import Neighbor
from casestore.explaining.run import unknown_case
from casestore.ingest.queries import Queries, stored_queries
from casestore.search import tickets
from casestore.search.filters import filter_json, ids_json

_REQUEST = "SELECT casestore.request_cases(%s, %s, %s, %s, %s, %s)"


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
    _, rows = tickets.disclose(
        link, _REQUEST, [case_set.name, filters, wanted, limit, skip, options]
    )
    [answer], batch = tickets.parse(rows, case_set, {})
    for case_id, case in zip(ids or (), answer.cases, strict=False):
        if case.erased:
            raise unknown_case(link.is_owner, case_set.name, case_id)
    batch.metadata = np.full((len(batch), len(schema.metadata)), None, object)
    for number, texts in enumerate(row[7] or () for row in rows if row[3] is not None):
        batch.metadata[number, : len(texts)] = texts
    return [case for case in answer.cases if not case.erased], stored_queries(batch, schema)
