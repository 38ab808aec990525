"""Asking a model for its predictions, once for a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError, InputTypeError
from casestore.similarity.arrays import plain_matrix, refusal_explained
from casestore.similarity.boosters import booster_output, is_native_booster
from casestore.similarity.model_state import is_tensor, tensor_to_array
from casestore.similarity.pipelines import preprocess

_FEW_ROWS = 256  # beyond this, scikit-learn's fixed costs no longer matter
_TREE_CLASSIFIERS = ("RandomForestClassifier", "ExtraTreesClassifier", "DecisionTreeClassifier")


def predict(model: Any, X: Any, *, probabilities: bool) -> tuple[list[Any], list[float] | None]:
    """The predictions of a model or function, as Python values.

    If `probabilities` is set and the model has them, also the probability of each predicted class.
    A native Booster that classifies predicts the number of its likeliest class.
    """
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    while _stock_name(model) == "Pipeline":  # preprocess once, for classes and probabilities
        *steps, model = (step for _, step in model.steps)
        X = preprocess([step for step in steps if hasattr(step, "transform")], X)

    if is_native_booster(model):
        output, classifies = booster_output(model, X)
        if classifies:
            return _likeliest(output, np.arange(output.shape[1]), probabilities)
        return _scalars(output, rows), None
    if not hasattr(model, "predict"):
        if not callable(model):
            raise InputTypeError(
                f"The model must have a predict method or be a function, but got {model!r}."
            )
        return _scalars(model(X), rows), None
    if rows <= _FEW_ROWS and (table := _direct_probabilities(model, X)) is not None:
        return _likeliest(table, model.classes_, probabilities)

    with refusal_explained(model):
        predictions = _scalars(model.predict(X), rows)
        if not probabilities or not hasattr(model, "predict_proba"):
            return predictions, None
        return predictions, _chances(model, model.predict_proba(X), predictions)


def _stock_name(model: Any) -> str | None:
    """The class name of a scikit-learn model that is neither subclassed nor patched."""
    if not type(model).__module__.startswith("sklearn."):
        return None
    return None if vars(model).keys() & {"predict", "predict_proba"} else type(model).__name__


def _direct_probabilities(model: Any, X: Any) -> NDArray[Any] | None:
    """`predict_proba` by the same arithmetic, for models that predict its largest column."""
    name = _stock_name(model)
    if name not in (*_TREE_CLASSIFIERS, "MLPClassifier") or not hasattr(model, "n_outputs_"):
        return None
    if (matrix := plain_matrix(model, X)) is None:
        return None
    if name == "MLPClassifier":
        return _network_probabilities(model, matrix)
    if model.n_outputs_ != 1:
        return None
    matrix = np.ascontiguousarray(matrix, dtype=np.float32)
    votes = [member.tree_.predict(matrix) for member in getattr(model, "estimators_", [model])]
    return np.add.accumulate(np.array(votes))[-1] / len(votes)  # in order, as the forest adds them


def _network_probabilities(network: Any, matrix: NDArray[Any]) -> NDArray[Any] | None:
    is_binary = network.n_outputs_ == 1 and len(network.classes_) == 2
    if not is_binary and network.out_activation_ != "softmax":
        return None
    output = network._forward_pass_fast(matrix, check_input=False)
    return np.hstack([1 - output, output]) if is_binary else output


def _likeliest(
    table: NDArray[Any], classes: NDArray[Any], probabilities: bool
) -> tuple[list[Any], list[float] | None]:
    predictions = _scalars(classes[table.argmax(axis=1)], len(table))
    return predictions, table.max(axis=1).tolist() if probabilities else None


def _scalars(output: Any, rows: int) -> list[Any]:
    if is_tensor(output):
        output = tensor_to_array(output)
    # As objects, so that a list of mixed types is not turned into text.
    values = np.asarray(output, dtype=None if hasattr(output, "shape") else object)
    if values.ndim == 2 and len(values) == rows and values.shape[1] > 1:
        raise InputError(
            f"The model gave {values.shape[1]} values for each row, which look like probabilities. "
            "It must give one class or number: pass, say, lambda X: classes[f(X).argmax(axis=1)]."
        )
    if values.size != rows or values.shape[:1] not in ((), (rows,)):
        raise InputError(
            f"The model gave predictions of shape {values.shape} for {rows} rows. "
            "It must give one for each row."
        )
    if values.dtype.kind == "M":  # nanoseconds would come out as integers
        values = values.astype("datetime64[us]")
    return [v.item() if isinstance(v, np.generic) else v for v in values.ravel().tolist()]


def _chances(model: Any, output: Any, predictions: list[Any]) -> list[float] | None:
    """Each prediction's probability; None unless the columns can be matched to the classes."""
    table = np.asarray(output, dtype=np.float64)
    if table.ndim != 2 or len(table) != len(predictions):
        return None
    classes = np.asarray(getattr(model, "classes_", range(table.shape[1]))).tolist()
    columns = {label: column for column, label in enumerate(classes)}
    if len(classes) != table.shape[1] or not columns.keys() >= set(predictions):
        return None
    return table[np.arange(len(table)), [columns[label] for label in predictions]].tolist()
