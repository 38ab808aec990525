"""A mix of feature similarity and a model's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from math import sqrt
from numbers import Real
from typing import Any

import numpy as np

from casestore.errors import InputError, InputTypeError
from casestore.schema import Schema
from casestore.similarity.base import Parameters, Points, Rows, Similarity, own_code
from casestore.similarity.features import Features


class Blend(Similarity):
    """Cases are similar when both their features and another strategy's vectors are.

    With f = `features`, Z the encoded features and A the other vector, the vector is
    [√f·Z, √(1-f)·A], so that the Euclidean d² = f·d_Z² + (1-f)·d_A². The widths of Z and A are
    not corrected for.

    Args:
        strategy: `HiddenActivations`, `CustomActivations`, `Embeddings`, or a strategy of your
            own that gives vectors.
        features: The features' share, from 0 (A alone) to 1 (Z alone).
    """

    def __init__(self, strategy: Similarity, features: float = 0.3) -> None:
        gives_vectors = isinstance(strategy, Similarity) and strategy.kind == "vectors"
        if not gives_vectors or isinstance(strategy, Blend | Features):
            raise InputTypeError(
                "Blend mixes the features with HiddenActivations, CustomActivations or "
                f"Embeddings, but got {type(strategy).__name__}."
            )
        is_number = isinstance(features, Real) and not isinstance(features, bool)
        if not is_number or not 0 <= features <= 1:
            raise InputError(f"features must be a number from 0 to 1, but got {features!r}.")
        self.strategy = strategy
        self.features = float(features)
        self.model = strategy.model

    def identity(self) -> Any:
        return self.strategy.name, self.strategy.identity(), own_code(self.strategy), self.features

    def inputs(self, schema: Schema) -> list[str]:
        own = schema.feature_names if self.features > 0 else []
        other = self.strategy.inputs(schema) if self.features < 1 else []
        return list(dict.fromkeys([*own, *other]))

    def variants(self) -> Sequence[Hashable]:
        return self.strategy.variants() if self.features < 1 else ()

    def for_prediction(self, prediction: Any) -> Blend:
        variant = self.strategy.for_prediction(prediction) if self.features < 1 else self.strategy
        return self if variant is self.strategy else Blend(variant, self.features)

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        return self.strategy.predictor_input(rows, model)

    def fit(self, cases: Iterable[Rows]) -> Parameters:
        return self.strategy.fit(cases) if self.features < 1 else {}

    def resume(self, cases: Iterable[Rows], parameters: Parameters) -> None:
        if self.features < 1:
            self.strategy.resume(cases, parameters)

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        if self.features == 1:
            return rows.features()
        other = self.strategy.transform(rows, parameters)
        if self.features == 0:
            return other
        own = rows.features()
        if own.vectors is None or other.vectors is None or other.sparse_values is not None:
            raise InputError(f"Blend needs dense vectors from {self.strategy.name}.transform.")
        share = sqrt(self.features)
        return Points(
            np.hstack([share * own.vectors, sqrt(1 - self.features) * other.vectors]),
            sparse_places=own.sparse_places,
            sparse_values=None if own.sparse_values is None else share * own.sparse_values,
        )
