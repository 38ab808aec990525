"""An explanation as strict JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from casestore.present.values import strict_json

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

#: How many of a case's differing features a record lists.
LISTED_DIFFERENCES = 5


def to_record(e: Explanation) -> dict[str, Any]:
    """Return everything that an explanation says, in JSON's own types."""
    cases = [_case(e, row) for row in range(len(e.comparison.cases))]
    record = strict_json(
        {
            "test_index": e.test_index,
            "verdict": e.verdict,
            "reason": e.reason,
            "predicted_class": e.predicted_class,
            "predicted_class_name": None
            if e.predicted_class is None
            else e.get_predicted_class_name(),
            "true_class": e.true_class,
            "true_class_name": e.get_true_class_name(),
            "is_correct": e.is_correct(),
            "correspondence": e.correspondence,
            "correspondence_interpretation": e.correspondence_interpretation,
            "base_rate": e.base_rate,
            "reliability": e.reliability,
            "probability": e.probability,
            "trust_ratio": e.trust_ratio,
            "supporting_distance": e.findings.supporting_distance,
            "opposing_distance": e.findings.opposing_distance,
            "far_distance": e.findings.far_distance,
            "neighbor_mean": e.neighbor_mean,
            "neighbor_spread": e.neighbor_spread,
            "prediction_gap": e.prediction_gap,
            "tie": _tie(e),
            "leaf_size": e.leaf_size,
            "shortfall": e.shortfall,
            "unseen": e.unseen,
            "approximate": e.approximate,
            "case_set": e.scoring.case_set or None,
            "strategy": e.scoring.strategy or None,
            "feature_distance": e.scoring.feature_distance,
            "feature_names": e.feature_names,
            "test_sample": e.test_sample,
        }
    )
    count = len(e.neighbors)
    return record | {"neighbors": cases[:count], "opposing": cases[count:]}


def _tie(e: Explanation) -> dict[str, Any] | None:
    if e.tie is None:
        return None
    # A list, because JSON keys would turn every label into text.
    labels = [
        {"label": label, "label_name": e.get_class_name(label), "count": count}
        for label, count in e.tie.labels.items()
    ]
    return vars(e.tie) | {"labels": labels}


def _case(e: Explanation, row: int) -> dict[str, Any]:
    case = e.comparison.cases[row]
    differences = [
        {"feature": part.name, "difference": part.difference, "share": part.share}
        for part in e.comparison.of_case(row, LISTED_DIFFERENCES)
        if part.value != part.query
    ]
    return strict_json(
        {
            "index": case.index,
            "id": case.id,
            "distance": case.distance,
            "label": case.label,
            "label_name": None if case.erased else e.get_class_name(case.label),
            "identical": case.identical,
            "in_leaf": case.in_leaf,
            "erased": case.erased,
            "features": case.features,
            "metadata": case.metadata,
            "differences": differences,
        }
    )
