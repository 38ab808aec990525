"""Ties at the last place, which make a score depend on the order of the cases."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

from casestore.evidence.correspondence import agreeing_share
from casestore.evidence.findings import Findings
from casestore.evidence.scoring import Scoring


@dataclass(frozen=True)
class Tie:
    """More cases are as far as the last neighbour than there was room for."""

    #: How many cases tie, shown or not.
    size: int
    #: How many of them are among the neighbours.
    shown: int
    #: The tied cases counted by label; empty for numeric targets.
    labels: dict[Any, int]
    #: The lowest and highest correspondence over all ways to break the tie, if it is known.
    score_range: tuple[float, float] | None

    def __repr__(self) -> str:
        return f"<Tie of {self.size} cases, {self.shown} shown>"


def find_tie(findings: Findings, scoring: Scoring, predicted: Any) -> Tie | None:
    """Describe the tie that runs past the last neighbour, if there is one."""
    if findings.tie_size <= findings.tie_shown:
        return None
    known = (
        findings.tie_labels
        and findings.tie_shown
        and not findings.query_erased
        and not any(neighbor.erased for neighbor in findings.neighbors)
    )
    score_range = _score_range(findings, scoring, predicted) if known else None
    return Tie(findings.tie_size, findings.tie_shown, findings.tie_labels, score_range)


def _score_range(findings: Findings, scoring: Scoring, predicted: Any) -> tuple[float, float]:
    settled = [(n.distance, n.label) for n in findings.neighbors[: -findings.tie_shown]]
    distance = findings.neighbors[-1].distance

    def score(preferred: Iterable[Any]) -> float:
        labels = chain.from_iterable(repeat(c, findings.tie_labels[c]) for c in preferred)
        cases = settled + [(distance, label) for label in islice(labels, findings.tie_shown)]
        weighted, weights = scoring.distance_weighted, scoring.class_weights
        return agreeing_share(cases, predicted, weighted, weights) or 0.0

    # The best choice takes the predicted label first, then the lightest; the worst, the reverse.
    best_first = sorted(
        findings.tie_labels,
        key=lambda label: (label != predicted, scoring.class_weights.get(label, 1.0)),
    )
    return score(reversed(best_first)), score(best_first)
