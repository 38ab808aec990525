"""Finding the model at the end of a Pipeline, and giving it the input that it was trained on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from casestore.errors import InputError
from casestore.similarity.arrays import plain_matrix, refusal_explained
from casestore.similarity.base import Rows
from casestore.similarity.checks import check_function
from casestore.similarity.fingerprint import try_fingerprint
from casestore.similarity.model_state import is_instance


def split(model: Any) -> tuple[list[Any], Any]:
    """The preprocessing steps and the final model, inside any Pipelines and searches."""
    if is_instance(model, "sklearn.frozen", "FrozenEstimator"):
        return split(model.estimator)
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        *steps, last = (step for _, step in model.steps)
        inner_steps, final = split(last)
        return [*_flattened(steps), *inner_steps], final
    if hasattr(model, "best_estimator_"):
        return split(model.best_estimator_)
    return [], model


def reads_text(model: Any) -> bool:
    """Whether the model, or the owner of this method, begins with a text vectoriser."""
    steps, final = split(getattr(model, "__self__", model))
    first = steps[0] if steps else final
    module = "sklearn.feature_extraction.text"
    return is_instance(first, module, "CountVectorizer", "HashingVectorizer")


def _flattened(steps: Iterable[Any]) -> list[Any]:
    flat = []
    for step in steps:
        if is_instance(step, "sklearn.pipeline", "Pipeline"):
            flat += _flattened(inner for _, inner in step.steps)
        # "passthrough" has no transform, nor have resamplers, which act only in training.
        elif hasattr(step, "transform"):
            flat.append(step)
    return flat


def preprocess(steps: Iterable[Any], X: Any) -> Any:
    """Pass X through fitted transformers or functions."""
    for step in steps:
        if (scaled := _scale_directly(step, X)) is not None:
            X = scaled
        elif hasattr(step, "transform"):
            with refusal_explained(step):
                X = step.transform(X)
        else:
            X = step(X)
    return X


def _scale_directly(step: Any, X: Any) -> Any:
    """A StandardScaler's arithmetic, which takes a twentieth of the time of its checks."""
    kind = type(step)
    if kind.__name__ != "StandardScaler" or not kind.__module__.startswith("sklearn."):
        return None

    from sklearn import get_config

    state = vars(step)
    is_customised = "transform" in state or "_sklearn_output_config" in state
    if is_customised or get_config()["transform_output"] != "default":
        return None
    if not (step.with_mean and step.with_std and "scale_" in state):
        return None
    matrix = plain_matrix(step, X)
    if matrix is None or matrix.dtype != np.float64:
        return None
    return (matrix - step.mean_) / step.scale_


def owner(function: Any) -> Any:
    """The transformer behind `scaler.transform`, which knows what input it was fitted on."""
    instance = getattr(function, "__self__", None)
    is_transform = getattr(function, "__name__", None) == "transform"
    return instance if is_transform and hasattr(instance, "get_params") else function


class ModelInput:
    """The way from original rows to a final model: its Pipeline's steps, or `input_transform`.

    The model is looked into afresh each time, because a refit may replace its parts.
    """

    def __init__(self, model: Any, input_transform: Any = None) -> None:
        self.model = model
        self.transform = owner(input_transform)
        if input_transform is None:
            return
        check_function("input_transform", input_transform)
        if steps := split(model)[0]:
            _check_repeats(self.transform, steps)
            self.transform = None

    @property
    def final(self) -> Any:
        return split(self.model)[1]

    @property
    def first(self) -> Any:
        return self.model if self.transform is None else self.transform

    def original(self, rows: Rows) -> Any:
        """The rows as the first step expects them."""
        return rows.for_model(self.first)

    def prepare(self, X: Any) -> tuple[Any, Any]:
        """The final model and its input."""
        steps, final = split(self.model)
        return final, preprocess(steps if self.transform is None else [self.transform], X)

    def for_final(self, rows: Rows) -> tuple[Any, Any]:
        return self.prepare(self.original(rows))

    def for_predictor(self, rows: Rows, predictor: Any) -> Any:
        """The input of any model that predicts. One with steps of its own gets original rows."""
        steps, final = split(predictor)
        if steps or (self.transform is None and final is not self.final):
            return rows.for_model(predictor)
        X = self.for_final(rows)[1]
        width = getattr(final, "n_features_in_", None)
        if final is not self.final and width not in (None, np.shape(X)[-1]):
            return rows.for_model(predictor)
        return X


def _check_repeats(transform: Any, steps: list[Any]) -> None:
    """Beside a Pipeline, `input_transform` may only repeat steps that the Pipeline has."""
    own = [*steps, *(step.func for step in steps if hasattr(step, "func"))]
    known = {try_fingerprint(step) or id(step) for step in own}
    repeated = _flattened([transform]) or [transform]
    if not all((try_fingerprint(step) or id(step)) in known for step in repeated):
        raise InputError(
            "The model is a Pipeline with preprocessing of its own, so input_transform might be "
            "applied twice. Leave it out, or, if the Pipeline was trained on its output, pass "
            "make_pipeline(FunctionTransformer(function), pipeline) as the model."
        )
