"""The hidden layers of scikit-learn's multi-layer perceptrons, and the weight of each unit."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.similarity.arrays import validated
from casestore.similarity.checks import check_model
from casestore.similarity.model_state import is_instance

Layer = str | int


def _logistic(values: NDArray[Any]) -> NDArray[Any]:
    from scipy.special import expit

    return expit(values, out=values)


_ACTIVATIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "identity": lambda values: values,
    "logistic": _logistic,
    "relu": lambda values: np.maximum(values, 0.0, out=values),
    "tanh": lambda values: np.tanh(values, out=values),
}


def checked_layer(layer: Any) -> Layer:
    if isinstance(layer, str) and layer in ("last_hidden", "all_hidden"):
        return layer
    if isinstance(layer, Integral) and not isinstance(layer, bool) and int(layer) >= 0:
        return int(layer)
    raise InputError(
        f"layer must be 'last_hidden', 'all_hidden' or the number of a hidden layer, counted "
        f"from 0, but got {layer!r}."
    )


def check_network(network: Any, layer: Layer, strategy: str) -> None:
    check_model(
        network,
        strategy,
        supported=is_instance(network, "sklearn.neural_network", "MLPClassifier", "MLPRegressor"),
        expected="an MLPClassifier or MLPRegressor",
    )
    depth = len(network.coefs_) - 1
    if depth == 0:
        raise InputError("The network has no hidden layer. Use Features() instead.")
    if isinstance(layer, int) and layer >= depth:
        raise InputError(
            f"There is no layer {layer}: the network's hidden layers are numbered 0 to {depth - 1}."
        )


def hidden_values(network: Any, X: Any, layer: Layer) -> NDArray[Any]:
    """hⱼ = g(hⱼ₋₁Wⱼ + bⱼ) of the chosen layer, or of all side by side, in float64."""
    activate = _ACTIVATIONS[network.activation]
    depth = layer + 1 if isinstance(layer, int) else len(network.coefs_) - 1
    values = validated(network, X, np.float64)
    layers = []
    for weights, bias in zip(network.coefs_[:depth], network.intercepts_, strict=False):
        values = values @ weights
        values += bias
        layers.append(values := activate(values))
    return np.hstack(layers) if layer == "all_hidden" else values


def unit_factors(
    network: Any, layer: Layer, *, weighted: bool, output: int | None
) -> NDArray[Any] | float:
    """What each standardised unit of `hidden_values` is multiplied by.

    With V the last weight matrix, u is the mean of |V| over the outputs, or its column `output`.
    The last layer's m units get √w, with w = m·u/Σu. In "all_hidden", layer j of L gets √(j/L).
    """
    if isinstance(layer, int):
        return 1.0
    outgoing = np.abs(network.coefs_[-1], dtype=np.float64)
    importance = outgoing.sum(axis=1) if output is None else outgoing[:, output]
    total = importance.sum()
    units = len(importance)
    weights = importance * (units / total) if weighted and total else np.ones(units)
    if layer == "all_hidden":
        *earlier, _ = hidden = network.intercepts_[:-1]
        shares = [np.full(len(bias), j / len(hidden)) for j, bias in enumerate(earlier, 1)]
        weights = np.concatenate([*shares, weights])
    return np.sqrt(weights)
