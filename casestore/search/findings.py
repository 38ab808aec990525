"""From a ticket's answers to the findings that evidence is drawn from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from casestore.evidence.findings import Findings
from casestore.ingest.values import from_text
from casestore.schema import Batch, Schema
from casestore.search.tickets import Answer
from casestore.similarity.encoding import FeatureEncoder


@dataclass(slots=True)
class FeatureGaps:
    """Works out `Findings.feature_gaps` when asked, from a query and the cases that it found."""

    encoder: FeatureEncoder
    power: int
    queries: Batch
    row: int
    cases: Batch
    start: int
    stop: int

    def __call__(self) -> NDArray[Any]:
        query = self.queries.slice(self.row, self.row + 1)
        return self.encoder.gaps(query, self.cases.slice(self.start, self.stop), self.power)


def findings_of(answer: Answer, schema: Schema, k: int, far_distance: float | None) -> Findings:
    cases, count, facts = answer.cases, answer.neighbor_count, answer.facts
    found = Findings(cases[:count], k, cases[count:], far_distance=far_distance)
    found.base_rate = facts.get("base_rate")
    if len(facts) == (found.base_rate is not None):
        return found
    found.tie_size, found.tie_shown = facts.get("tie_size", 0), facts.get("tie_shown", 0)
    tied = facts.get("tie_labels") or {}
    found.tie_labels = {from_text(schema.label, text): size for text, size in tied.items()}
    found.supporting_distance = facts.get("supporting_distance")
    found.opposing_distance = facts.get("opposing_distance")
    found.wide_correspondence = facts.get("wide_correspondence")
    found.leaf_size = facts.get("leaf_size")
    if "in_leaf" in facts:
        for rank, neighbor in enumerate(found.neighbors):
            neighbor.in_leaf = rank < facts["in_leaf"]
    return found
