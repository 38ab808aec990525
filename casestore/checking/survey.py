"""The searches of a check. A few figures are kept for each case, and none of its features."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from casestore.evidence.explanation import Explanation
from casestore.ingest.options import LoadOptions
from casestore.ingest.queries import read_queries, read_query_file
from casestore.present.progress import progress
from casestore.schema import Schema, Task

if TYPE_CHECKING:
    from casestore.explainer import CaseExplainer

_CASES_PER_STEP = 1000
_QUARTILES_APART = 1.349  # standard deviations, in a normal distribution


def survey(
    explainer: CaseExplainer, groups: Iterator[list[Any]], size: int, task: Task
) -> pd.DataFrame:
    """A row for each case, from one search for each group of equal cases.

    `nearest` is the distance of `nearest_id`, and `spacing` that of the nearest different case.
    For classes, `support` is the share of the neighbours with the case's label, `rival` the
    commonest other label and `rival_share` its share. For numbers, `expected` and `spread` are
    the median and a robust deviation of the neighbours' targets.
    """
    judge = _targets if task == "regression" else _votes
    columns: dict[str, list[Any]] = defaultdict(list)
    with progress("Checking", size) as advance:
        while part := list(islice(groups, _CASES_PER_STEP)):
            found = explainer.iter_cases([ids[0] for ids in part], return_provenance=False)
            for ids, e in zip(part, found, strict=True):
                columns["id"] += ids
                for name, value in (_distances(e) | judge(e)).items():
                    columns[name] += [value] * len(ids)
                # The first one's nearest may be any of the others.
                columns["nearest_id"][len(columns["id"]) - len(ids) + 1 :] = ids[:1] * len(ids[1:])
            advance(sum(map(len, part)))
    exact = ("id", "nearest_id", "label", "rival")
    return pd.DataFrame(
        {
            name: pd.Series(v, dtype=object if name in exact else float)
            for name, v in columns.items()
        }
    )


def _distances(e: Explanation) -> dict[str, Any]:
    return {
        "label": e.true_class,
        "nearest_id": e.neighbors[0].id,
        "nearest": e.neighbors[0].distance,
        "spacing": next((n.distance for n in e.neighbors if not n.identical), np.nan),
    }


def _votes(e: Explanation) -> dict[str, Any]:
    found, count = e.findings, len(e.neighbors)
    votes: dict[Any, float] = defaultdict(float)
    # Cases that tie for the last places share them, so that their order decides nothing.
    shared = found.tie_shown if found.tie_labels else 0
    for neighbor in e.neighbors[: count - shared]:
        votes[neighbor.label] += 1
    for label, size in found.tie_labels.items():
        votes[label] += shared * size / found.tie_size
    own = votes.pop(e.true_class, 0.0)
    rival = max(votes, key=votes.__getitem__, default=None)
    return {"support": own / count, "rival": rival, "rival_share": votes[rival] / count}


def _targets(e: Explanation) -> dict[str, Any]:
    low, middle, high = np.quantile([float(n.label) for n in e.neighbors], [0.25, 0.5, 0.75])
    return {"expected": middle, "spread": (high - low) / _QUARTILES_APART}


def query_chunks(rows: Any, schema: Schema, options: LoadOptions) -> Iterator[tuple[Any, int]]:
    """Pieces of the rows, each with its length."""
    if isinstance(rows, str | os.PathLike):
        yield from ((frame, len(frame)) for frame in read_query_file(rows, schema, options))
    else:
        yield rows, len(read_queries(rows, schema, single=False))


def find_overlap(
    explainer: CaseExplainer, chunks: Iterable[tuple[Any, int]]
) -> tuple[pd.DataFrame, int]:
    """The rows that equal a case, and how many rows there were."""
    # A search needs a prediction, but its neighbours do not depend on it.
    any_label = next(iter(explainer.get_training_info()["classes"]), 0)
    matches, done = [], 0
    for rows, count in chunks:
        found = explainer.iter_batch(rows, None, [any_label] * count, k=1, return_provenance=False)
        for number, e in enumerate(found, done):
            matches += [(number, n.id, n.label) for n in e.neighbors if n.identical]
        done += count
    frame = pd.DataFrame(matches, columns=["test_index", "id", "label"], dtype=object)
    return frame.astype({"test_index": int}), done
