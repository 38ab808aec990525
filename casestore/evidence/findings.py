"""What one search found, before it is scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from casestore.evidence.neighbor import Neighbor


@dataclass(slots=True)
class Findings:
    """The cases and counts that the database gave for one query."""

    neighbors: list[Neighbor]
    #: How many neighbours were asked for.
    k: int
    #: The nearest cases whose label is not the prediction, if any were asked for.
    opposing: list[Neighbor] = field(default_factory=list)
    #: How many cases tie for the last place, shown or not; 0 unless the tie runs past k.
    tie_size: int = 0
    #: How many of the tied cases are among the neighbours: the last ones.
    tie_shown: int = 0
    #: The tied cases counted by label; empty for numeric targets.
    tie_labels: dict[Any, int] = field(default_factory=dict)
    #: The share of the space's cases that carry the predicted label.
    base_rate: float | None = None
    #: Nearly all stored cases have another case closer than this.
    far_distance: float | None = None
    #: Distances to the nearest case with the predicted label and with another. They are measured
    #: only for opposing cases or calibration, and are None where there is no such case.
    supporting_distance: float | None = None
    opposing_distance: float | None = None
    #: Correspondence over more neighbours than are shown; measured only for calibration.
    wide_correspondence: float | None = None
    #: The number of cases in the query's leaf, for strategies that search within one.
    leaf_size: int | None = None
    #: The query's categories that no case has, by feature.
    unseen: dict[str, Any] = field(default_factory=dict)
    #: Whether the query was a stored case that has been erased, and its distances with it.
    query_erased: bool = False
    #: Gives each feature's part of the feature distance (squared, unless Manhattan): a row for
    #: each neighbour, then for each opposing case. It needs no connection.
    feature_gaps: Callable[[], NDArray[Any]] | None = None
