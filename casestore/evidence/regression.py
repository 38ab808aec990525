"""What the neighbours' numeric targets say about a prediction."""

from __future__ import annotations

import math
from collections.abc import Sequence

from casestore.evidence.correspondence import neighbor_weights
from casestore.evidence.neighbor import Neighbor


def weight_shares(neighbors: Sequence[Neighbor], distance_weighted: bool) -> list[float]:
    """Return each neighbour's share of the weight, without class weights."""
    weights = neighbor_weights([(n.distance, None) for n in neighbors], distance_weighted, {})
    total = sum(weights) or 1.0
    return [weight / total for weight in weights]


def mean_and_spread(
    neighbors: Sequence[Neighbor], distance_weighted: bool
) -> tuple[float, float] | tuple[None, None]:
    """Return m = Σ wᵢyᵢ and √Σ wᵢ(yᵢ - m)², for neighbour weights w that sum to 1."""
    if not neighbors:
        return None, None
    shares = weight_shares(neighbors, distance_weighted)
    # Measuring from the first target gives equal targets a spread of exactly 0.
    first = float(neighbors[0].label)
    offsets = [(w, float(n.label) - first) for w, n in zip(shares, neighbors, strict=True)]
    shift = math.fsum(w * offset for w, offset in offsets)
    return first + shift, math.hypot(*(math.sqrt(w) * (offset - shift) for w, offset in offsets))
