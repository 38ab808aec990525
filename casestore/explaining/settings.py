"""What an explainer is set up with, checked before any case is loaded or any space built."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from casestore.errors import InputError, InputTypeError
from casestore.evidence.correspondence import DEFAULT_BANDS, Bands, check_class_weights
from casestore.explaining.labels import names_by_label
from casestore.ingest.options import refuse_unknown
from casestore.schema import Task
from casestore.similarity import Similarity

#: The parameters that case-explainer deprecates, and what to write instead.
_REPLACEMENTS = {
    "retrieval": "similarity=, with HiddenActivations, CustomActivations, TreeLeaf or "
    "ForestProximity",
    "activation_extractor": "similarity=CustomActivations(model, extractor)",
    "activation_layer": "similarity=HiddenActivations(model, layer=...)",
    "use_output_weights": "similarity=HiddenActivations(model, output_weighting=...)",
    "blend_alpha": "similarity=Blend(strategy, features=...)",
}


@dataclass
class Settings:
    k: int = 5
    class_names: Any = None
    metric: str = "euclidean"
    algorithm: str = "auto"
    scale_data: bool = True
    class_weights: Any = None
    n_jobs: int | None = -1
    similarity: Similarity | str | None = None
    model: Any = None
    opposing: int = 0
    bands: Any = DEFAULT_BANDS
    recall: float = 0.99
    end_user: str | None = None
    purpose: str | None = None

    def __post_init__(self) -> None:
        self.k = whole_number("k", self.k, 1)
        self.opposing = whole_number("opposing", self.opposing, 0)
        if isinstance(self.model, type):
            raise InputTypeError(f"model is the class {self.model.__name__}. Pass a fitted one.")
        self.class_names = names_by_label(self.class_names)
        self.class_weights = check_class_weights(self.class_weights)
        self.bands = _bands(self.bands)
        self.workers = _worker_count(self.n_jobs)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Settings:
        for name in sorted(options.keys() & _REPLACEMENTS):
            raise InputTypeError(f"There is no option {name}=. Use {_REPLACEMENTS[name]}.")
        refuse_unknown(options, [field.name for field in fields(cls)])
        return cls(**options)

    @property
    def task(self) -> Task | None:
        """What the models say that the labels are, if they say."""
        for model in (getattr(self.similarity, "model", None), self.model):
            if hasattr(model, "classes_"):
                return "classification"
            tags = getattr(model, "__sklearn_tags__", lambda: None)()
            if getattr(tags, "estimator_type", None) == "regressor":
                return "regression"
        return None


def whole_number(name: str, value: Any, least: int) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputTypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def _bands(given: Any) -> Bands:
    if isinstance(given, Bands):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputTypeError(f"bands must be two scores, such as (0.9, 0.75), not {given!r}.")
    return Bands(*given)


def _worker_count(n_jobs: int | None) -> int:
    """As in scikit-learn: -1 is every core, -2 all but one. A shared server's cores are unknown,
    so the client's stand in for them, up to eight connections."""
    if n_jobs is None:
        return 1
    if whole_number("n_jobs", n_jobs, -1024) == 0:
        raise InputError("n_jobs cannot be 0. Use 1 for one connection, or -1 for one per core.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(n_jobs, 64) if n_jobs > 0 else max(min((cores or 1) + 1 + n_jobs, 8), 1)
