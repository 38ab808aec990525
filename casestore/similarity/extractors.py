"""Ways to read activations from a model, for `CustomActivations`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

from numpy.typing import NDArray

from casestore.errors import InputError, InputTypeError
from casestore.similarity.network import check_network, checked_layer, hidden_values, unit_factors
from casestore.similarity.pipelines import ModelInput
from casestore.similarity.standardise import standardisation, standardise


class ActivationExtractor(ABC):
    """Reads a vector for each row from a model. Subclass it, with `fit` and `transform`."""

    #: Whether the output is used as it is. Otherwise each unit is standardised over the cases.
    metric_ready: bool = False
    #: Set this if `fit` ignores the rows, so that a stored space opens without reading its cases.
    ignores_cases: bool = False

    @abstractmethod
    def fit(self, model: Any, X: Any) -> ActivationExtractor:
        """Learn from the model and the cases' original rows, and return this extractor."""

    @abstractmethod
    def transform(self, X: Any) -> Any:
        """The activations of original rows: an array, tensor or sparse matrix, rows by units."""

    def fit_transform(self, model: Any, X: Any) -> Any:
        """Fit, and return the activations of the same rows."""
        self.fit(model, X)
        return self.transform(X)

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(model, X) first.")


class CallableActivationExtractor(ActivationExtractor):
    """The activations are `fn(model, X)`, which `CustomActivations` then standardises."""

    def __init__(self, fn: Callable[[Any, Any], Any]) -> None:
        if not callable(fn):
            raise InputTypeError(f"fn must be a function of (model, X), but got {fn!r}.")
        self.fn = fn
        # A subclass may well learn something in its own `fit`.
        self.ignores_cases = type(self).ignores_cases or type(self) is CallableActivationExtractor

    def fit(self, model: Any, X: Any) -> Self:
        self.model_ = model
        return self

    def transform(self, X: Any) -> Any:
        self._require_fitted("model_")
        return self.fn(self.model_, X)


class SklearnMLPActivationExtractor(ActivationExtractor):
    """The vectors of `HiddenActivations`, as an extractor to use alone or to build on.

    Args:
        layer: "last_hidden", "all_hidden" or the number of a hidden layer, from 0.
        use_output_weights: Whether the last layer's m units take √w, with w = m·u/Σu.
        input_transform: A fitted transformer or a function that gives the network's input.
        output_class: The column of the last weight matrix V that gives u = |V|. By default, u is
            the mean over the columns. Both classes of a binary network share its one column.
    """

    metric_ready = True

    def __init__(
        self,
        layer: str | int = "last_hidden",
        use_output_weights: bool = True,
        input_transform: Any = None,
        output_class: int | None = None,
    ) -> None:
        self.layer = checked_layer(layer)
        self.use_output_weights = use_output_weights
        self.input_transform = input_transform
        self.output_class = output_class

    def checked_input(self, model: Any) -> ModelInput:
        """How rows reach the network, which must suit this extractor's options."""
        model_input = ModelInput(model, self.input_transform)
        check_network(model_input.final, self.layer, type(self).__name__)
        self._output(model_input.final)
        return model_input

    def _output(self, network: Any) -> int | None:
        if self.output_class is None:
            return None
        count = max(network.n_outputs_, len(getattr(network, "classes_", ())))
        if not isinstance(self.output_class, Integral) or not 0 <= self.output_class < count:
            raise InputError(
                f"output_class must be the position of a class, from 0 to {count - 1}, "
                f"but got {self.output_class!r}."
            )
        return min(int(self.output_class), network.n_outputs_ - 1)

    def fit(self, model: Any, X: Any) -> Self:
        self.input_ = self.checked_input(model)
        self.parameters_ = standardisation([hidden_values(*self.input_.prepare(X), self.layer)])
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        self._require_fitted("parameters_")
        network, X = self.input_.prepare(X)
        factors = unit_factors(
            network, self.layer, weighted=self.use_output_weights, output=self._output(network)
        )
        return standardise(hidden_values(network, X, self.layer), self.parameters_) * factors
