"""Matching queries to a schema that changed while they were under way."""

from __future__ import annotations

import numpy as np
import pandas as pd

from casestore.ingest.queries import Queries, read_queries
from casestore.schema import Schema


def reread(queries: Queries, schema: Schema) -> Queries:
    given = queries.cells if queries.sparse is None else queries.sparse
    # Dicts and Series were turned into an array, and only the layout still has their names.
    if isinstance(given, np.ndarray) and queries.layout.names:
        given = pd.DataFrame(given, columns=queries.layout.names, dtype=given.dtype)
    return read_queries(given, schema, single=False)
