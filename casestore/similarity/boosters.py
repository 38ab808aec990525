"""XGBoost and LightGBM models, reached without importing either library."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputTypeError
from casestore.similarity.arrays import refusal_explained
from casestore.similarity.model_state import is_instance

_ROWS_FOR_THREADS = 256
_CLASSIFYING_OBJECTIVES = frozenset({
    "binary:logistic", "multi:softprob",
    "binary", "multiclass", "softmax", "multiclassova", "multiclass_ova", "ova", "ovr",
})  # fmt: skip


def is_native_booster(model: Any) -> bool:
    return is_instance(model, "xgboost", "Booster") or is_instance(model, "lightgbm", "Booster")


def is_booster(model: Any) -> bool:
    return (
        is_native_booster(model)
        or is_instance(model, "xgboost", "XGBModel")
        or is_instance(model, "lightgbm", "LGBMModel")
    )


def check_has_trees(model: Any) -> None:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not is_instance(booster, "xgboost", "Booster"):
        return
    with refusal_explained(model):
        kind = _learner(booster)["gradient_booster"]["name"]
    if kind == "gblinear":
        raise InputTypeError("A gblinear model has no trees. Train it with booster='gbtree'.")


def booster_leaves(model: Any, X: Any) -> NDArray[Any]:
    """Each row's leaf in the trees that the model's own `predict` uses after early stopping."""
    with refusal_explained(model):
        if is_instance(model, "xgboost", "XGBModel"):
            _check_width(X, model.n_features_in_)
            leaves = model.apply(X)
        elif is_instance(model, "xgboost", "Booster"):
            leaves = model.predict(_native_input(model, X), pred_leaf=True)
        else:
            booster = getattr(model, "booster_", model)
            threads = {"num_threads": 1} if np.shape(X)[0] < _ROWS_FOR_THREADS else {}
            leaves = booster.predict(_native_input(booster, X), pred_leaf=True, **threads)
    return np.asarray(leaves, dtype=np.int32).reshape(np.shape(X)[0], -1)


def booster_output(booster: Any, X: Any) -> tuple[NDArray[Any], bool]:
    """What a native Booster predicts, and whether that is a column of probabilities per class."""
    with refusal_explained(booster):
        output = booster.predict(_native_input(booster, X))
    if is_instance(booster, "xgboost", "Booster"):
        objective = _learner(booster)["objective"]["name"]
    else:
        objective = booster.params.get("objective")
    if objective not in _CLASSIFYING_OBJECTIVES:
        return output, False
    return (np.column_stack([1 - output, output]) if output.ndim == 1 else output), True


def _learner(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _native_input(booster: Any, X: Any) -> Any:
    if is_instance(booster, "lightgbm", "Booster"):
        _check_width(X, booster.num_feature())
        return X
    _check_width(X, booster.num_features())
    names = None if hasattr(X, "columns") else booster.feature_names
    return sys.modules["xgboost"].DMatrix(X, feature_names=names, enable_categorical=True)


def _check_width(X: Any, width: int) -> None:
    # XGBoost would take absent columns for missing values.
    if np.shape(X)[1] != width:
        raise ValueError(f"X has {np.shape(X)[1]} features, but the model expects {width}.")
