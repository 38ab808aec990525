"""One stored case, as a search returned it."""

from __future__ import annotations

import math
from typing import Any


class Neighbor:
    """A stored case and its distance from the query.

    Attributes:
        index: Its position in load order; None under a policy that pseudonymises cases.
        distance: How far it is from the query, in the space that was searched. NaN for a case
            that was only browsed, and where it or the explained case was erased.
        label: Its class, or its target in a regression.
        features: Its original values, in the order of ``feature_names``.
        metadata: Its provenance; empty if there is none or none was asked for.
        id: The user's id for it, or else `index`.
        in_leaf: Whether it shares the query's leaf; None unless a leaf was searched.
        erased: Whether it was erased after the explanation was saved. Only its rank is left:
            even a distance would give its place away.
    """

    __slots__ = ("distance", "erased", "features", "id", "in_leaf", "index", "label", "metadata")

    def __init__(
        self,
        index: int | None,
        distance: float,
        label: Any,
        features: Any,
        metadata: dict[str, Any] | None = None,
        id: Any = None,
        in_leaf: bool | None = None,
        erased: bool = False,
    ) -> None:
        self.index = index
        self.distance = distance
        self.label = label
        self.features = features
        self.metadata = {} if metadata is None else metadata
        self.id = index if id is None else id
        self.in_leaf = in_leaf
        self.erased = erased

    @property
    def identical(self) -> bool:
        """Whether the distance is 0. In a model's space the features may still differ."""
        return bool(self.distance == 0)

    def __repr__(self) -> str:
        # Reprs end up in logs and tracebacks, where no policy applies, so they hold no values.
        if math.isnan(self.distance):
            return "<Neighbor (erased)>" if self.erased else "<Neighbor>"
        return f"<Neighbor at distance {self.distance:.4g}>"
