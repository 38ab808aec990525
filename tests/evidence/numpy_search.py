"""A small exact search that builds the findings which the database would."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from casestore.evidence.assess import assess
from casestore.evidence.correspondence import compute_correspondence
from casestore.evidence.findings import Findings
from casestore.evidence.neighbor import Neighbor
from casestore.evidence.reliability import wide_k
from casestore.evidence.scoring import Scoring


class Cases:
    """Standardised numbers and one-hot categories, searched by Euclidean distance."""

    def __init__(self, features, labels, ids=None, metadata=None, **scoring):
        frame = pd.DataFrame(features)
        self.numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], dtype=bool)
        self.rows = frame.to_numpy(dtype=float if self.numeric.all() else object)
        self.labels = np.asarray(labels)
        self.ids, self.metadata = ids, metadata or {}
        self.numbers = self.rows[:, self.numeric].astype(float)
        self.texts = self.rows[:, ~self.numeric].astype(str)
        spread = np.nanstd(self.numbers, axis=0)
        self.spread = np.where(spread > 0, spread, 1)
        self.scoring = Scoring([str(name) for name in frame.columns], **scoring)
        sample = self.rows[:: max(1, len(self.rows) // 100)]
        nearest = [np.sort(self._gaps(row).sum(axis=1))[:2][-1] for row in sample]
        self.far_distance = float(np.sqrt(max(nearest)))

    def _gaps(self, query):
        own = query[self.numeric].astype(float)
        gaps = np.empty(self.rows.shape)
        one_missing = np.isnan(self.numbers) != np.isnan(own)
        gaps[:, self.numeric] = (
            np.nan_to_num(((self.numbers - own) / self.spread) ** 2) + one_missing
        )
        gaps[:, ~self.numeric] = 2.0 * (self.texts != query[~self.numeric].astype(str))
        return gaps

    def _case(self, row, distance):
        metadata = {name: values[row] for name, values in self.metadata.items()}
        case_id = None if self.ids is None else self.ids[row]
        label = self.labels[row].item()
        return Neighbor(int(row), float(distance), label, self.rows[row], metadata, case_id)

    def find(self, query, predicted, k=5, opposing=0):
        gaps = self._gaps(query)
        distances = np.sqrt(gaps.sum(axis=1))
        order = np.argsort(distances, kind="stable")
        agrees = self.labels[order] == predicted
        nearest, others = order[:k], order[~agrees][:opposing]
        findings = Findings(
            [self._case(row, distances[row]) for row in nearest],
            k,
            [self._case(row, distances[row]) for row in others],
            far_distance=self.far_distance,
            feature_gaps=lambda: gaps[[*nearest, *others]],
        )
        tied = distances == distances[nearest[-1]]
        if tied.sum() > tied[nearest].sum():
            findings.tie_size, findings.tie_shown = int(tied.sum()), int(tied[nearest].sum())
        if self.scoring.task == "regression":
            return findings
        if findings.tie_size:
            findings.tie_labels = pd.Series(self.labels[tied]).value_counts().to_dict()
        findings.base_rate = float(agrees.mean())
        findings.supporting_distance = next(iter(distances[order[agrees]]), None)
        findings.opposing_distance = next(iter(distances[order[~agrees]]), None)
        wide = [(row, distances[row], self.labels[row]) for row in order[: wide_k(k)]]
        findings.wide_correspondence = compute_correspondence(wide, predicted)[0]
        return findings

    def explain(
        self, query, predicted, true=None, k=5, opposing=0, index=0, probability=None, **scoring
    ):
        query = np.asarray(query, dtype=self.rows.dtype)
        findings = self.find(query, predicted, k, opposing)
        settings = replace(self.scoring, **scoring)
        return assess(findings, settings, query, index, predicted, true, probability)


def explain_given(cases, predicted, scoring=None, **findings):
    """Explain a one-feature query by the given (distance, label) pairs."""
    neighbors = [Neighbor(i, d, label, np.array([d])) for i, (d, label) in enumerate(cases)]
    found = Findings(neighbors, **{"k": len(cases), **findings})
    return assess(found, Scoring(["x"], **(scoring or {})), np.zeros(1), 0, predicted)


def erase(explanation, position):
    """Rebuild an explanation as a saved one is read back after a case was erased."""
    e = explanation
    neighbors = list(e.neighbors)
    neighbors[position] = Neighbor(None, np.nan, None, None, erased=True)
    findings = replace(e.findings, neighbors=neighbors)
    rebuilt = assess(findings, e.scoring, e.test_sample, e.test_index, e.predicted_class)
    rebuilt.restore(e.conclusions())
    return rebuilt
