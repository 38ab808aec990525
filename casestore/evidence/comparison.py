"""The query and its cases, compared feature by feature."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.evidence.findings import Findings
from casestore.evidence.scoring import Scoring
from casestore.present.values import as_number, native

#: Numbers this many standard deviations apart, or fewer, agree.
AGREEMENT = 0.1


@dataclass(frozen=True)
class FeatureComparison:
    """One feature of one case beside the query's, in original units."""

    name: str
    query: Any = field(repr=False)
    value: Any = field(repr=False)
    #: The case's value minus the query's; None unless both are numbers.
    difference: float | None = field(repr=False)
    #: Whether the values are equal, both missing, or within a tenth of a standard deviation.
    agrees: bool
    #: Its share of the distance between the two rows' features (squared, unless Manhattan), if
    #: known. In a model's space this describes the features, not the model's distance.
    share: float | None


class Comparison:
    """Arrays with a row for each neighbour, then each opposing case, and a column per feature."""

    def __init__(self, query: Any, findings: Findings, scoring: Scoring) -> None:
        self.cases = [*findings.neighbors, *findings.opposing]
        self.names = [str(name) for name in scoring.feature_names]
        width = len(self.names)
        self.query = _values(query, width) or [None] * width
        #: None for a case whose features are not available.
        self.values = [_values(case.features, width) for case in self.cases]

        #: Whether there is a query to compare with.
        self.possible = not findings.query_erased

        shape = (len(self.cases), width)
        rows = [row or self.query for row in self.values]
        self.equal = np.array(
            [[a == b for a, b in zip(row, self.query, strict=True)] for row in rows], dtype=bool
        ).reshape(shape)
        numbers, own = _numbers(rows).reshape(shape), _numbers([self.query]).reshape(width)
        with np.errstate(all="ignore"):
            self.differences = numbers - own
            relative = np.abs(self.differences) / (np.abs(numbers) + np.abs(own))

        self.measured = findings.feature_gaps is not None and width > 0 and len(self.cases) > 0
        self.agrees = self.equal
        if self.measured and findings.feature_gaps is not None:
            gaps = np.asarray(findings.feature_gaps(), dtype=np.float64)
            if scoring.scaled:
                limit = AGREEMENT if scoring.metric == "manhattan" else AGREEMENT**2
                close = (gaps > 0) & (gaps <= limit) & np.isfinite(self.differences)
                self.agrees = self.equal | close
        else:
            # Good enough to order features by, but never shown as a share.
            gaps = np.nan_to_num(relative, nan=1.0)
        gaps = np.nan_to_num(np.where(self.equal, 0.0, gaps), posinf=1e300)
        totals = gaps.sum(axis=1, keepdims=True)
        self.shares = np.divide(gaps, totals, out=np.zeros(shape), where=totals > 0)

    def of_case(self, row: int, limit: int | None = None) -> list[FeatureComparison]:
        """Return the features of one case, those that differ most first."""
        values = self.values[row]
        if values is None or not self.possible:
            return []
        order = np.lexsort((self.equal[row], -self.shares[row]))[:limit]
        return [
            FeatureComparison(
                self.names[column],
                self.query[column],
                values[column],
                None if np.isnan(gap := self.differences[row, column]) else float(gap),
                bool(self.agrees[row, column]),
                float(self.shares[row, column]) if self.measured else None,
            )
            for column in order
        ]

    def most_telling(self, limit: int) -> list[int]:
        """Return every column if they fit, else those in which the cases differ most, in order."""
        if len(self.names) <= limit:
            return list(range(len(self.names)))
        return np.argsort(-self.shares.sum(axis=0), kind="stable")[:limit].tolist()


def _values(row: Any, width: int) -> list[Any] | None:
    if row is None or len(row) != width:
        return None
    if isinstance(row, np.ndarray) and row.dtype.kind in "iuf" and not np.isnan(row).any():
        return row.tolist()
    return [native(value) for value in row]


def _numbers(rows: list[list[Any]]) -> NDArray[np.float64]:
    if all(set(map(type, row)) <= {int, float} for row in rows):
        return np.array(rows, np.float64)
    return np.array([[as_number(value) for value in row] for row in rows], dtype=np.float64)
