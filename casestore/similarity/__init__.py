"""What "similar" means: one module per strategy."""

from casestore.similarity.base import Points, Rows, Similarity
from casestore.similarity.blend import Blend
from casestore.similarity.custom_activations import CustomActivations
from casestore.similarity.embeddings import Embeddings
from casestore.similarity.extractors import (
    ActivationExtractor,
    CallableActivationExtractor,
    SklearnMLPActivationExtractor,
)
from casestore.similarity.features import Features
from casestore.similarity.forest_proximity import ForestProximity
from casestore.similarity.hidden_activations import HiddenActivations
from casestore.similarity.tree_leaf import TreeLeaf

__all__ = [
    "ActivationExtractor",
    "Blend",
    "CallableActivationExtractor",
    "CustomActivations",
    "Embeddings",
    "Features",
    "ForestProximity",
    "HiddenActivations",
    "Points",
    "Rows",
    "Similarity",
    "SklearnMLPActivationExtractor",
    "TreeLeaf",
]
