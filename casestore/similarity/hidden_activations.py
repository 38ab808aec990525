"""Similarity inside a scikit-learn neural network."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Any

from casestore.errors import InputError
from casestore.schema import Schema
from casestore.similarity.base import Parameters, Points, Rows, Similarity, model_columns
from casestore.similarity.checks import check_option
from casestore.similarity.fingerprint import versioned
from casestore.similarity.network import check_network, checked_layer, hidden_values, unit_factors
from casestore.similarity.pipelines import ModelInput
from casestore.similarity.standardise import standardisation, standardise


class HiddenActivations(Similarity):
    """Cases are similar when they excite the same hidden units of a scikit-learn MLP.

    Layer j of L has the values hⱼ = g(hⱼ₋₁Wⱼ + bⱼ). Aⱼ is hⱼ with each unit standardised over the
    cases. The m units of the last layer weigh w = m·u/Σu, where u is their importance.

    Args:
        model: A fitted `MLPClassifier` or `MLPRegressor`, or a Pipeline that ends in one.
        layer: "last_hidden" gives the vector A_L·√w. A number i, from 0, gives Aᵢ₊₁, unweighted.
            "all_hidden" joins √(j/L)·Aⱼ for every j, and the last block also takes √w.
        output_weighting: With V the last weight matrix, u is the mean of |V| over the outputs
            ("mean_abs"), the column of |V| for the predicted class ("predicted_class", which
            keeps one space per class if there are more than two), or 1 ("none").
        input_transform: A fitted transformer or a function that turns original rows into the
            network's input. Any model that predicts gets its output too, unless that model is a
            Pipeline with its own preprocessing or takes another number of columns.
        version: Stands for preprocessing functions in the fingerprint; change it when they do.
    """

    def __init__(
        self,
        model: Any,
        layer: str | int = "last_hidden",
        output_weighting: str = "mean_abs",
        input_transform: Any = None,
        *,
        version: str | None = None,
    ) -> None:
        check_option("output_weighting", output_weighting, "mean_abs", "predicted_class", "none")
        self.model = model
        self.layer = checked_layer(layer)
        self.output_weighting = output_weighting
        self.input_transform = input_transform
        self.version = version
        self._input = ModelInput(model, input_transform)
        self._prediction: Any = None
        self._check()

    def _check(self) -> None:
        network = self._input.final
        check_network(network, self.layer, self.name)
        if self.output_weighting == "predicted_class" and not hasattr(network, "classes_"):
            raise InputError(
                "output_weighting='predicted_class' needs a classifier. Use 'mean_abs' or 'none'."
            )

    def identity(self) -> Any:
        models = versioned(self.version, self.model, self._input.transform)
        return models, self.layer, self.output_weighting, self._prediction

    def inputs(self, schema: Schema) -> list[str]:
        return model_columns(self._input.first, schema)

    def _weighs_by_class(self, network: Any) -> bool:
        return (
            self.output_weighting == "predicted_class"
            and not isinstance(self.layer, int)
            and network.n_outputs_ > 1
        )

    def variants(self) -> Sequence[Hashable]:
        network = self._input.final
        return network.classes_.tolist() if self._weighs_by_class(network) else ()

    def for_prediction(self, prediction: Any) -> HiddenActivations:
        if self.output_weighting != "predicted_class":
            return self
        network = self._input.final
        position = _class_position(network, prediction)
        if not self._weighs_by_class(network):
            return self
        variant = copy(self)
        variant._prediction = network.classes_.tolist()[position]
        return variant

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        return self._input.for_predictor(rows, model)

    def fit(self, cases: Iterable[Rows]) -> Parameters:
        self._check()
        return standardisation(
            hidden_values(*self._input.for_final(rows), self.layer) for rows in cases
        )

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        network, X = self._input.for_final(rows)
        by_class = self._weighs_by_class(network)
        vectors = standardise(hidden_values(network, X, self.layer), parameters)
        vectors *= unit_factors(
            network,
            self.layer,
            weighted=self.output_weighting != "none",
            output=_class_position(network, self._prediction) if by_class else None,
        )
        return Points(vectors)


def _class_position(network: Any, prediction: Any) -> int:
    classes: list[Any] = network.classes_.tolist()
    if prediction not in classes:
        raise InputError(
            f"output_weighting='predicted_class' needs a prediction among the network's classes "
            f"{classes}, but got {prediction!r}."
        )
    return classes.index(prediction)
