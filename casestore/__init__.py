"""Explain predictions with the training cases that they resemble."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from casestore.errors import (
    AccessError,
    AuditError,
    CaseStoreError,
    InputError,
    InputTypeError,
    NotFoundError,
    ServerError,
    StaleSpaceError,
    VersionError,
)

if TYPE_CHECKING:
    from casestore.case_set import CaseSet
    from casestore.evidence.correspondence import Bands, compute_correspondence, euclidean_distance
    from casestore.evidence.explanation import Explanation
    from casestore.evidence.neighbor import Neighbor
    from casestore.explainer import CaseExplainer
    from casestore.present.html import html_report
    from casestore.similarity import (
        ActivationExtractor,
        Blend,
        CallableActivationExtractor,
        CustomActivations,
        Embeddings,
        Features,
        ForestProximity,
        HiddenActivations,
        Points,
        Rows,
        Similarity,
        SklearnMLPActivationExtractor,
        TreeLeaf,
    )
    from casestore.store import CaseStore

__version__ = "0.1.0"

__all__ = [
    "AccessError", "ActivationExtractor", "AuditError", "Bands", "Blend",
    "CallableActivationExtractor", "CaseExplainer", "CaseSet", "CaseStore", "CaseStoreError",
    "CustomActivations", "Embeddings", "Explanation", "Features", "ForestProximity",
    "HiddenActivations", "InputError", "InputTypeError", "Neighbor", "NotFoundError", "Points",
    "Rows", "ServerError", "Similarity", "SklearnMLPActivationExtractor", "StaleSpaceError",
    "TreeLeaf", "VersionError", "compute_correspondence", "euclidean_distance", "html_report",
]  # fmt: skip

# Imported on first use, so that the command line starts without NumPy or pandas.
_MODULES = {
    "Bands": "evidence.correspondence",
    "CaseExplainer": "explainer",
    "CaseSet": "case_set",
    "CaseStore": "store",
    "Explanation": "evidence.explanation",
    "Neighbor": "evidence.neighbor",
    "compute_correspondence": "evidence.correspondence",
    "euclidean_distance": "evidence.correspondence",
    "html_report": "present.html",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'casestore' has no attribute {name!r}")
    return getattr(import_module(f"casestore.{_MODULES.get(name, 'similarity')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
