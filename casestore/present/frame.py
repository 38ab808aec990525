"""An explanation as a DataFrame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation


def to_frame(e: Explanation) -> pd.DataFrame:
    """Return a column for the query and each case, indexed by section and name."""
    comparison = e.comparison
    cases = comparison.cases
    rows: list[tuple[str, Any, list[Any]]] = [
        ("case", "id", [None, *(case.id for case in cases)]),
        ("case", "label", [e.predicted_class, *(case.label for case in cases)]),
        ("case", "distance", [None, *(case.distance for case in cases)]),
    ]
    if any(case.in_leaf is not None for case in cases):
        rows.append(("case", "in_leaf", [None, *(case.in_leaf for case in cases)]))
    if any(case.erased for case in cases):
        rows.append(("case", "erased", [None, *(case.erased for case in cases)]))
    for column, name in enumerate(comparison.names):
        values = [row[column] if row else None for row in (comparison.query, *comparison.values)]
        rows.append(("feature", name, values))
    for key in dict.fromkeys(key for case in cases for key in case.metadata):
        rows.append(("metadata", key, [None, *(case.metadata.get(key) for case in cases)]))

    columns = ["query"]
    columns += [f"neighbor {rank + 1}" for rank in range(len(e.neighbors))]
    columns += [f"opposing {rank + 1}" for rank in range(len(e.opposing))]
    index = pd.MultiIndex.from_tuples([row[:2] for row in rows], names=["section", "name"])
    return pd.DataFrame([row[2] for row in rows], index=index, columns=columns, dtype=object)
