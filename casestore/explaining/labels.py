"""Checking predictions and true labels against the labels that the cases have."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from casestore.errors import InputError, InputTypeError
from casestore.ingest.values import from_text, is_missing, show, to_text
from casestore.schema import Schema
from casestore.search.space import Space


class UnknownClass(InputError):
    """No case has this label, as far as the client knows."""


def scalar(value: Any, what: str) -> Any:
    """A plain value, also from the one-element array that `model.predict([row])` gives."""
    if isinstance(value, np.generic):
        return value.item() if value.dtype.kind not in "Mm" else value
    if isinstance(value, list) or hasattr(value, "shape"):
        values = np.asarray(value, dtype=object).ravel()
        if len(values) != 1:
            raise InputError(f"{what} must be one value, but has {len(values)}.")
        return scalar(values[0], what)
    return value


def predicted_texts(
    predictions: list[Any], schema: Schema, space: Space, model: Any
) -> list[str | None]:
    """Each prediction as the canonical text of the label that equals it."""
    if schema.task == "regression":
        return [_number_text(prediction, schema, model) for prediction in predictions]
    known = space.text_of
    try:
        return [known[prediction] for prediction in predictions]
    except (KeyError, TypeError):
        return [class_text(prediction, schema, space, model) for prediction in predictions]


def class_text(
    label: Any, schema: Schema, space: Space, model: Any, what: str = "prediction"
) -> str:
    try:
        if label in space.text_of:
            return space.text_of[label]
    except TypeError:
        raise InputTypeError(f"The {what} {show(label)} is not one label.") from None
    # A model that shares no class with the cases was trained on some encoding of their labels.
    trained = np.asarray(getattr(model, "classes_", ()), dtype=object).ravel().tolist()
    shares_labels = not space.text_of or any(known in space.text_of for known in trained)
    if (label in trained and shares_labels) or not space.text_of:
        text = _exact_text(label, schema)
        if text is not None:
            return text
    classes = sorted_labels(space.text_of)
    listed = ", ".join(map(show, classes[:20])) + (", ..." if len(classes) > 20 else "")
    raise UnknownClass(
        f"The {what} {show(label)} is not a class of these cases, which have {listed}. Give labels "
        "of that type, not probabilities or encoded classes; for a numeric target, load the cases "
        "with task='regression'."
    )


def check_truths(truths: list[Any], schema: Schema, space: Space) -> list[Any]:
    """A truth may be a class that no case has, but not one that could never equal a label."""
    if schema.task == "classification":
        for truth in truths:
            is_usable = is_missing(truth) or truth in space.text_of
            if not is_usable and _exact_text(truth, schema) is None:
                class_text(truth, schema, space, None, "true class")
    return [None if is_missing(truth) else truth for truth in truths]


def sorted_labels(labels: Any) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def names_by_label(class_names: Any) -> dict[Any, str]:
    if class_names is None:
        return {}
    if isinstance(class_names, Mapping):
        return dict(class_names)
    if isinstance(class_names, str) or not hasattr(class_names, "__iter__"):
        raise InputTypeError("class_names must map labels to names, or list the names of 0, 1, ...")
    return dict(enumerate(scalar(name, "A class name") for name in class_names))


def _exact_text(label: Any, schema: Schema) -> str | None:
    try:
        text = to_text(schema.label, label)
    except InputError:
        return None
    return text if from_text(schema.label, text) == label else None


def _number_text(prediction: Any, schema: Schema, model: Any) -> str | None:
    if hasattr(model, "classes_"):
        raise InputError(
            f"The model is a classifier, but {schema.label.name!r} was loaded as a numeric target. "
            "Load the cases with task='classification'."
        )
    is_number = isinstance(prediction, Real) or hasattr(prediction, "is_finite")
    if not is_number or not math.isfinite(prediction):
        raise InputError(
            f"The prediction {show(prediction)} is not a finite number, and "
            f"{schema.label.name!r} is a numeric target."
        )
    return to_text(schema.label, prediction)
