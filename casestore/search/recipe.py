"""What a space is made from, and the fingerprint by which it is found again."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from casestore.errors import InputError, InputTypeError
from casestore.schema import Schema
from casestore.similarity import Embeddings, Features, HiddenActivations, Similarity, TreeLeaf
from casestore.similarity.base import own_code
from casestore.similarity.fingerprint import fingerprint

_METRICS = {
    "euclidean": "euclidean", "l2": "euclidean", "minkowski": "euclidean",
    "manhattan": "manhattan", "cityblock": "manhattan", "l1": "manhattan",
    "cosine": "cosine",
}  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    strategy: Similarity
    #: The columns that the strategy may draw on.
    schema: Schema
    metric: str = "euclidean"
    scaled: bool = True
    #: In the form that SQL takes. Only rows that pass it shape the space or enter it.
    row_filter: dict[str, Any] = field(default_factory=dict)
    #: Ranges and categories by feature, to use instead of anything learned from the cases.
    declared: tuple[dict[str, Any], dict[str, Any]] | None = None

    @cached_property
    def inputs(self) -> list[str]:
        return list(self.strategy.inputs(self.schema))

    @cached_property
    def fingerprint(self) -> str:
        """Of what the caller can see alone: it says nothing of hidden columns or of the cases."""
        strategy = self.strategy
        identity = self.embedding or strategy.identity()
        if code := own_code(strategy):
            identity = identity, code
        options = strategy.name, strategy.kind, strategy.pads_group, self.metric, self.scaled
        return fingerprint((identity, options, self.inputs, self.declared))

    @property
    def encodes_features(self) -> bool:
        return type(self.strategy) is Features

    @property
    def measures_features(self) -> bool:
        """Whether the reported distance is the sum of the features' differences."""
        return type(self.strategy) in (Features, TreeLeaf) and self.metric != "cosine"

    @cached_property
    def embedding(self) -> str | None:
        """The stored column that holds the vectors, if they are just that."""
        is_stored = type(self.strategy) is Embeddings and self.strategy.is_precomputed
        return self.inputs[0] if is_stored else None


def default_strategy(schema: Schema) -> Similarity:
    return (
        Features()
        if schema.features or not schema.embeddings
        else Embeddings(schema.embeddings[0].name)
    )


def resolve_strategy(similarity: Similarity | str | None, model: Any, schema: Schema) -> Similarity:
    if isinstance(similarity, Similarity):
        return similarity
    if similarity is None:
        return default_strategy(schema)
    if not isinstance(similarity, str):
        raise InputTypeError(
            "similarity must be a strategy such as ForestProximity(model), not a "
            f"{type(similarity).__name__}."
        )
    if similarity == "features":
        return Features()
    if similarity != "activations":
        raise InputError(
            f"Unknown similarity {similarity!r}. Use 'features', 'activations' or a strategy."
        )
    if model is None:
        raise InputError("similarity='activations' needs the network: pass model= as well.")
    return HiddenActivations(model)


def resolve_metric(metric: str, strategy: Similarity) -> str:
    canonical = _METRICS.get(metric.lower()) if isinstance(metric, str) else None
    if canonical is None:
        raise InputError(
            f"The metric {metric!r} is not supported. Use one of {', '.join(_METRICS)}."
        )
    if strategy.kind != "leaves":
        return canonical
    if canonical != "euclidean":
        raise InputError(
            f"{strategy.name} measures distance by shared leaves, so metric={metric!r} cannot "
            "apply. Leave it out."
        )
    return "proximity"
