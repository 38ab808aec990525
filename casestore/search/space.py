"""A stored space, as a client needs it to place queries."""

from __future__ import annotations

from typing import Any

from casestore.evidence.neighbor import Neighbor
from casestore.evidence.reliability import Calibration
from casestore.ingest.values import from_text
from casestore.schema import Schema
from casestore.similarity.encoding import Coding, FeatureEncoder

OPEN_SPACE = "SELECT casestore.open_space(%s, %s)"


class Space:
    def __init__(self, stored: dict[str, Any], schema: Schema) -> None:
        self.id: int = stored["id"]
        self.name: str = stored["name"]
        self.revision: int = stored["revision"]
        self.metric: str = stored["metric"]
        self.width: int = stored["width"]
        self.size: int = stored["size"]
        self.is_behind: bool = stored["is_behind"]
        self._far_distance: float | None = stored["far_distance"]
        self.hnsw_recall: float | None = stored["hnsw_recall"]
        self.calibrations: dict[str, Any] = stored["calibrations"] or {}
        parameters = stored["parameters"]
        self.strategy_parameters: dict[str, Any] = parameters["strategy"]
        self.target_spread: float | None = parameters["target_spread"]
        codings = [_coding(feature) for feature in stored["features"] or ()]
        self.encoder = FeatureEncoder(schema, codings, parameters["feature_width"])
        #: The number of cases with each label, by canonical text.
        self.class_sizes: dict[str, int] = stored["classes"] or {}
        self.label_of = {text: from_text(schema.label, text) for text in self.class_sizes}
        #: Looks up by Python's equality, so 1, 1.0 and True agree.
        self.text_of = {label: text for text, label in self.label_of.items()}
        far = stored["class_far_distances"] or {}
        self._far_by_label = {self.label_of[text]: distance for text, distance in far.items()}

    def far_distance(self, neighbors: list[Neighbor]) -> float | None:
        """Beyond this, the first of these neighbours is no close precedent."""
        if self._far_by_label and neighbors:
            return self._far_by_label.get(neighbors[0].label, self._far_distance)
        return self._far_distance

    def calibration(self, signature: str) -> Calibration | None:
        stored = self.calibrations.get(signature)
        return stored and Calibration.from_json(stored)


def _coding(stored: dict[str, Any]) -> Coding:
    pairs = stored.pop("categories") or ()
    return Coding(**stored, categories=dict(pairs) if stored["place"] is None else None)
