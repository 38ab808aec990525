"""Similarity by the leaves that two rows share in an ensemble of trees."""

from __future__ import annotations

from typing import Any

from casestore.similarity.base import Parameters, Points, Rows, Similarity
from casestore.similarity.boosters import check_has_trees
from casestore.similarity.checks import check_model
from casestore.similarity.fingerprint import versioned
from casestore.similarity.leaves import is_forest, leaves_of
from casestore.similarity.pipelines import ModelInput


class ForestProximity(Similarity):
    """Cases are similar when they land in the same leaves as the query.

    d = 1 - (trees in which both rows share a leaf)/(all trees), whether or not a tree was
    trained on the case. After early stopping, the trees are those that the model's `predict` uses.

    Args:
        model: A fitted RandomForest, ExtraTrees, GradientBoosting, HistGradientBoosting, XGBoost
            or LightGBM model, or a Pipeline that ends in one. Classifiers, regressors and native
            Boosters all work.
        version: Stands for preprocessing functions in the fingerprint; change it when they do.
    """

    kind = "leaves"

    def __init__(self, model: Any, *, version: str | None = None) -> None:
        self.model = model
        self.version = version
        self._input = ModelInput(model)
        forest = self._input.final
        expected = "a random forest, extra trees or boosted trees (TreeLeaf takes a single tree)"
        check_model(forest, self.name, supported=is_forest(forest), expected=expected)
        check_has_trees(forest)

    def identity(self) -> Any:
        return versioned(self.version, self.model)

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        return self._input.for_predictor(rows, model)

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        return Points(leaves=leaves_of(*self._input.for_final(rows)))
