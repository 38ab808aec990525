"""The leaf that a row reaches in each tree of a model."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from casestore.similarity.arrays import refusal_explained, validated
from casestore.similarity.boosters import booster_leaves, is_booster
from casestore.similarity.model_state import is_instance

_ROWS_FOR_THREADS = 1_000
_MAX_THREADS = 8

_numbered_trees: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _is_ensemble(model: Any, *families: str) -> bool:
    names = [family + task for family in families for task in ("Classifier", "Regressor")]
    return is_instance(model, "sklearn.ensemble", *names)


def is_tree(model: Any) -> bool:
    return is_instance(model, "sklearn.tree", "DecisionTreeClassifier", "DecisionTreeRegressor")


def is_forest(model: Any) -> bool:
    families = "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"
    return _is_ensemble(model, *families) or is_booster(model)


def leaves_of(model: Any, X: Any) -> NDArray[Any]:
    """The trees' own leaf numbers, rows by trees, for a model that `is_tree` or `is_forest`."""
    if is_booster(model):
        return booster_leaves(model, X)
    if _is_ensemble(model, "HistGradientBoosting"):
        return _histogram_leaves(model, X)
    members = [model] if is_tree(model) else model.estimators_
    trees = [member.tree_ for member in getattr(members, "flat", members)]
    # The ensemble's own `apply` spends milliseconds on validating and dispatching for each tree.
    X = validated(model, X, np.float32)
    if X.shape[0] < _ROWS_FOR_THREADS:
        columns = [tree.apply(X) for tree in trees]
    else:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            columns = list(pool.map(lambda tree: tree.apply(X).astype(np.int32), trees))
    return np.ascontiguousarray(np.array(columns, dtype=np.int32).T)


def _histogram_leaves(model: Any, X: Any) -> NDArray[Any]:
    """These models have no `apply`, so their own code runs trees that predict the leaf number."""
    with refusal_explained(model):
        X = model._preprocess_X(X, reset=False)
    categories = model._bin_mapper.make_known_categories_bitsets()
    trees = [_numbered(tree) for iteration in model._predictors for tree in iteration]
    columns = [tree.predict(X, *categories, n_threads=1) for tree in trees]
    return np.ascontiguousarray(np.array(columns, dtype=np.int32).T)


def _numbered(tree: Any) -> Any:
    if tree not in _numbered_trees:
        numbered = copy(tree)
        numbered.nodes = tree.nodes.copy()
        numbered.nodes["value"] = np.arange(len(tree.nodes))
        _numbered_trees[tree] = numbered
    return _numbered_trees[tree]
