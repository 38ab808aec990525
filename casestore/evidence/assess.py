"""From what a search found to an explanation."""

from __future__ import annotations

from typing import Any

from casestore.evidence.correspondence import agreeing_share
from casestore.evidence.explanation import Explanation
from casestore.evidence.findings import Findings
from casestore.evidence.scoring import Scoring


def assess(
    findings: Findings,
    scoring: Scoring,
    test_sample: Any,
    test_index: int | None,
    predicted: Any,
    true: Any = None,
    probability: float | None = None,
) -> Explanation:
    """Score one query's findings. `probability` is the model's, for the predicted class."""
    neighbors = findings.neighbors
    score: float | None = None
    band = "undefined"
    if scoring.task == "classification":
        cases = [(neighbor.distance, neighbor.label) for neighbor in neighbors]
        share = agreeing_share(cases, predicted, scoring.distance_weighted, scoring.class_weights)
        score, band = share or 0.0, scoring.bands.name(share)
    return Explanation(
        test_sample, test_index, neighbors, predicted, true, score, band,
        None, None, findings, scoring, probability,
    )  # fmt: skip
