"""The correspondence score: how much of the neighbours' weight agrees with a prediction."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casestore.errors import InputError, InputTypeError

#: Seven of ten equal weights must reach 0.70, however their sum was rounded.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Bands:
    """The scores from which correspondence counts as ``high`` and as ``medium``."""

    high: float = 0.85
    medium: float = 0.70

    def __post_init__(self) -> None:
        if not (isinstance(self.high, Real) and isinstance(self.medium, Real)):
            raise InputTypeError(
                f"Band thresholds must be numbers, got high={self.high!r}, medium={self.medium!r}."
            )
        if not 0 < self.medium <= self.high <= 1:
            raise InputError(
                f"Band thresholds must satisfy 0 < medium <= high <= 1, got high={self.high}, "
                f"medium={self.medium}. Give shares, such as Bands(high=0.85, medium=0.70)."
            )

    def name(self, score: float | None) -> str:
        """Return ``high``, ``medium`` or ``low``, or ``undefined`` where there is no score."""
        if score is None:
            return "undefined"
        if score + ROUNDING >= self.high:
            return "high"
        return "medium" if score + ROUNDING >= self.medium else "low"


DEFAULT_BANDS = Bands()


def check_class_weights(class_weights: Mapping[Any, float] | None) -> dict[Any, float]:
    """Return the weights as a dict of floats, refusing any that is negative or not finite."""
    if class_weights is None:
        return {}
    if not hasattr(class_weights, "items"):
        raise InputTypeError(
            "class_weights must map labels to weights, such as {0: 1.0, 1: 5.0}; "
            f"got {type(class_weights).__name__}."
        )
    for label, weight in class_weights.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(
                f"The weight of class {label!r} is {weight!r}. Give a finite number, 0 or more."
            )
    return {label: float(weight) for label, weight in class_weights.items()}


def neighbor_weight(distance: float) -> float:
    """Return 1 / (1 + distance)³, the weight of a neighbour before any class weight."""
    return (1.0 + distance) ** -3


def neighbor_weights(
    cases: Sequence[tuple[float, Any]], distance_weighted: bool, class_weights: Mapping[Any, float]
) -> list[float]:
    """Return numbers in proportion to c(label) / (1 + distance)³ for (distance, label) pairs."""
    if distance_weighted:
        weights = [neighbor_weight(float(distance)) for distance, _ in cases]
    else:
        weights = [1.0] * len(cases)
    if class_weights:
        weights = [w * class_weights.get(c[1], 1.0) for w, c in zip(weights, cases, strict=True)]
    if 1e-100 < sum(weights) < 1e100:
        return weights

    # Only ratios matter, and logarithms keep them where the weights underflow or overflow.
    logs = [
        (math.log(factor) if (factor := class_weights.get(label, 1.0)) else -math.inf)
        - (3 * math.log1p(distance) if distance_weighted else 0)
        for distance, label in cases
    ]
    top = max(logs, default=-math.inf)
    return [math.exp(log - top) if top > -math.inf else 0.0 for log in logs]


def agreeing_share(
    cases: Sequence[tuple[float, Any]],
    predicted: Any,
    distance_weighted: bool,
    class_weights: Mapping[Any, float],
) -> float | None:
    """Return the share of the weight that has the predicted label; None if there is no weight."""
    total = agreeing = 0.0
    for place, weight in enumerate(neighbor_weights(cases, distance_weighted, class_weights)):
        total += weight
        if cases[place][1] == predicted:
            agreeing += weight
    return agreeing / total if total else None


def compute_correspondence(
    neighbors: Iterable[tuple[Any, float, Any]],
    predicted_class: Any,
    distance_weighted: bool = True,
    class_weights: Mapping[Any, float] | None = None,
    *,
    bands: Bands = DEFAULT_BANDS,
) -> tuple[float, str]:
    """Score a prediction against (index, distance, label) triples; return the score and its band.

    Each neighbour weighs c(label) / (1 + distance)³, or c(label) if not `distance_weighted`;
    c is 1 for classes that `class_weights` leaves out. The score is the share of the weight whose
    label equals the prediction. Without any weight the result is ``(0.0, "undefined")``.

    >>> compute_correspondence([(0, 0.0, "paid"), (1, 1.0, "default")], "paid")
    (0.8888888888888888, 'high')
    """
    cases = [(float(distance), label) for _, distance, label in neighbors]
    for distance, _ in cases:
        # A cosine distance can be rounded to just below 0.
        if not distance > -1e-6:
            raise InputError(f"A neighbour's distance is {distance}. Distances must be 0 or more.")
    weights = check_class_weights(class_weights)
    score = agreeing_share(cases, predicted_class, distance_weighted, weights)
    return score or 0.0, bands.name(score)


def euclidean_distance(point1: ArrayLike, point2: ArrayLike) -> float:
    """Return the straight-line distance between two points, computed in float64."""
    first, second = (np.asarray(point, dtype=np.float64).ravel() for point in (point1, point2))
    if len(first) != len(second):
        raise InputError(
            f"The points have {len(first)} and {len(second)} coordinates. "
            "Give two points of the same length."
        )
    return math.dist(first, second)
