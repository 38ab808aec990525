"""Similarity within the leaf of a decision tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from casestore.similarity.base import Parameters, Points, Rows, Similarity
from casestore.similarity.checks import check_model, check_option
from casestore.similarity.fingerprint import versioned
from casestore.similarity.leaves import is_tree, leaves_of
from casestore.similarity.pipelines import ModelInput


class TreeLeaf(Similarity):
    """The precedents are the cases in the query's leaf, nearest first by feature distance.

    Args:
        model: A fitted scikit-learn decision tree, or a Pipeline that ends in one.
        overflow: What happens if the leaf holds fewer than k cases. "truncate" returns just
            those, perhaps none. "nearest" appends the closest cases from other leaves, so
            distances may fall again along the list.
        within_leaf: How a leaf's cases are ordered. Only "feature_distance" exists.
        version: Stands for preprocessing functions in the fingerprint; change it when they do.
    """

    kind = "groups"

    def __init__(
        self,
        model: Any,
        overflow: str = "truncate",
        within_leaf: str = "feature_distance",
        *,
        version: str | None = None,
    ) -> None:
        check_option("overflow", overflow, "truncate", "nearest")
        check_option("within_leaf", within_leaf, "feature_distance")
        self.model = model
        self.overflow = overflow
        self.within_leaf = within_leaf
        self.version = version
        self.pads_group = overflow == "nearest"
        self._input = ModelInput(model)
        tree = self._input.final
        expected = "a single decision tree (ForestProximity takes ensembles)"
        check_model(tree, self.name, supported=is_tree(tree), expected=expected)

    def identity(self) -> Any:
        return versioned(self.version, self.model), self.overflow

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        return self._input.for_predictor(rows, model)

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        return replace(rows.features(), leaves=leaves_of(*self._input.for_final(rows)))
