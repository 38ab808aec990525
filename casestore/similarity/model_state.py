"""What decides the output of a fitted model, without what merely describes its training run."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from casestore.similarity.snapshot import Snapshot

# These differ between runs or processes and never affect an output.
_INCIDENTAL = frozenset({
    "n_jobs", "n_threads", "verbose", "verbosity", "warm_start",
    "_stop_words_id", "_optimizer", "_best_coefs", "_best_intercepts", "loss_curve_",
})  # fmt: skip
_HOOK = re.compile(r"_\w*_hook")
_TRAINING_STATISTICS = frozenset({"impurity", "n_node_samples", "weighted_n_node_samples"})


@dataclass
class Unwatched:
    """State that is hashed, but has too many pieces to look at before each query."""

    value: Any


def is_instance(value: Any, module: str, *names: str) -> bool:
    """`isinstance` for classes of a module that is not imported unless the user has done so."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def _has(value: Any, *methods: str) -> bool:
    return all(hasattr(type(value), method) for method in methods)


def is_tensor(value: Any) -> bool:
    return _has(value, "detach", "cpu", "numpy")


def tensor_to_array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    try:
        return tensor.numpy()
    except TypeError:  # NumPy has no bfloat16
        return tensor.float().numpy()


def _is_network(value: Any) -> bool:
    return _has(value, "state_dict", "named_modules")


def is_model(value: Any) -> bool:
    """Whether `model_state` knows this kind of object."""
    return (
        _has(value, "get_params")
        or _is_network(value)
        or is_instance(value, "xgboost", "Booster")
        or is_instance(value, "lightgbm", "Booster")
    )


def model_state(model: Any, snapshot: Snapshot) -> Any:
    """The parts of a model to hash."""
    snapshot.collections.append(vars(model).values())
    if is_instance(model, "xgboost", "Booster"):
        snapshot.readings += [model.num_boosted_rounds, partial(model.attr, "best_iteration")]
        return bytes(model.save_raw("ubj"))
    if is_instance(model, "lightgbm", "Booster"):
        snapshot.readings.append(model.current_iteration)
        return model.model_to_string().partition("end of trees")[0], model.pandas_categorical
    if is_instance(model, "xgboost", "XGBModel") and model.__sklearn_is_fitted__():
        return model.get_booster(), model.missing
    if is_instance(model, "lightgbm", "LGBMModel") and model.__sklearn_is_fitted__():
        return model.booster_, getattr(model, "classes_", None)
    if _is_network(model):
        state = {name: value for name, value in vars(model).items() if not _HOOK.match(name)}
        return state, list(state.get("_modules", ()))
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        return model.steps
    is_search = is_instance(model, "sklearn.model_selection._search", "BaseSearchCV")
    if is_search and hasattr(model, "best_estimator_"):
        return model.best_estimator_
    return _estimator_state(model, snapshot)


def _estimator_state(model: Any, snapshot: Snapshot) -> dict[str, Any]:
    is_packaged = type(model).__module__.startswith("sklearn.")
    # A class that says how it is pickled knows best which attributes are caches or handles.
    attributes = vars(model) if is_packaged else model.__getstate__()
    state = {
        name: value
        for name, value in (attributes if isinstance(attributes, dict) else vars(model)).items()
        if name not in _INCIDENTAL
        and not isinstance(value, np.random.RandomState | np.random.Generator)
        and not is_instance(value, "sklearn.neighbors", "KDTree", "BallTree")  # count their calls
    }
    if not is_packaged and not is_instance(model, "sklearn.ensemble", "BaseEnsemble"):
        return state
    if "_predictors" in state:
        snapshot.collections.append(model._predictors)
        state["_predictors"] = Unwatched(model._predictors)
    members = state.get("estimators_", [])
    trees = members.reshape(-1) if isinstance(members, np.ndarray) else members
    if len(trees) and all(hasattr(tree, "tree_") for tree in trees):
        snapshot.readings.append(lambda: list(map(attrgetter("tree_"), trees)))
        state["estimators_"] = Unwatched([tree.tree_ for tree in trees])
    return state


def data_state(value: Any, snapshot: Snapshot) -> Any:
    """The contents of a tree, tensor, frame or sparse matrix; None for anything else."""
    if is_instance(value, "sklearn.tree._tree", "Tree"):
        state = value.__getstate__()
        nodes = state["nodes"]
        splits = [name for name in nodes.dtype.names if name not in _TRAINING_STATISTICS]
        snapshot.arrays.append(nodes["left_child"])  # pruning by hand rewrites it
        return value.n_features, Unwatched([state["values"], *(nodes[name] for name in splits)])
    if is_tensor(value):
        if _has(value, "data_ptr") and not value.is_inference():
            snapshot.readings += [value.data_ptr, partial(getattr, value, "_version")]
        return (tensor_to_array(value),)
    if is_instance(value, "pandas", "DataFrame"):
        return value.columns, value.index, [column for _, column in value.items()]
    if is_instance(value, "pandas", "Series", "Index"):
        index = value.index if hasattr(value, "iloc") else None
        return str(value.dtype), getattr(value.dtype, "categories", None), index, value.to_numpy()
    if is_instance(value, "scipy.sparse", "spmatrix", "sparray"):
        rows = value.tocsr().sorted_indices()
        return rows.shape, rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return None
