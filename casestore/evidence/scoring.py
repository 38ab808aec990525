"""The settings by which findings are scored."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from casestore.evidence.correspondence import DEFAULT_BANDS, Bands

if TYPE_CHECKING:
    from casestore.evidence.reliability import Calibration
    from casestore.schema import Task


@dataclass(frozen=True)
class Scoring:
    """What the explanations of one batch have in common."""

    feature_names: list[str]
    class_names: dict[Any, str] = field(default_factory=dict)
    #: As returned by `check_class_weights`.
    class_weights: dict[Any, float] = field(default_factory=dict)
    bands: Bands = DEFAULT_BANDS
    task: Task = "classification"
    distance_weighted: bool = True
    #: The similarity strategy, as it is named to readers.
    strategy: str = ""
    #: Whether `Findings.feature_gaps` are the parts of the distance; false in a model's space.
    feature_distance: bool = True
    #: Whether the search may have missed nearer cases.
    approximate: bool = False
    calibration: Calibration | None = field(default=None, repr=False)
    case_set: str = ""
    #: Feature gaps are absolute under ``manhattan`` and squared under any other metric.
    metric: str = "euclidean"
    #: Whether feature gaps are in standard deviations rather than in original units.
    scaled: bool = True
    #: The standard deviation of all stored targets, in a regression.
    target_spread: float | None = None
    #: The distance of cases that have nothing in common, if there is one: 1 for shared leaves.
    max_distance: float | None = None
