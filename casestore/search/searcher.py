"""Keeping an explainer on the right space, while models, cases and policies change."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from casestore.db.catalogue import Description
from casestore.db.link import Link
from casestore.errors import InputError
from casestore.search import spaces
from casestore.search.recipe import Recipe, resolve_metric
from casestore.search.space import Space
from casestore.similarity import Similarity
from casestore.similarity.fingerprint import ChangeWatch

_ALGORITHMS = ("auto", "kd_tree", "ball_tree", "brute", "hnsw")


@dataclass(frozen=True)
class Target:
    """One consistent view of a case set and a space. It is replaced, never changed."""

    case_set: Description
    recipe: Recipe
    space: Space
    algorithm: str


class Searcher:
    def __init__(
        self,
        link: Link,
        case_set: Description,
        strategy: Similarity,
        metric: str,
        scaled: bool,
        algorithm: str,
        recall: float,
    ) -> None:
        if algorithm not in _ALGORITHMS:
            raise InputError(
                f"Unknown algorithm {algorithm!r}. Use one of {', '.join(_ALGORITHMS)}."
            )
        if algorithm == "hnsw" and strategy.kind != "vectors":
            raise InputError(f"{strategy.name} searches by leaves, which HNSW cannot. Use 'auto'.")
        if not isinstance(recall, int | float) or not 0 < recall < 1:
            raise InputError(f"recall must lie between 0 and 1, such as 0.99, not {recall!r}.")
        self.link = link
        self.case_set = case_set
        self.strategy = strategy
        self._metric = resolve_metric(metric, strategy)
        self._scaled = bool(scaled)
        self._algorithm = algorithm
        self._recall = float(recall)
        self._lock = threading.RLock()
        self._calibrations: dict[int, dict[str, Any]] = {}
        self._look_at_model()
        self.target()

    def _look_at_model(self) -> None:
        self._watch = ChangeWatch(self.strategy.identity())
        self.variants = list(self.strategy.variants())
        self._targets: dict[Hashable, Target] = {}

    def follow_model(self) -> None:
        """A refitted model has another fingerprint, and so another space."""
        if self._watch.changed():
            with self._lock:
                self._look_at_model()

    def target(self, prediction: Any = None) -> Target:
        """Where to search for rows with this prediction."""
        variant = None
        if self.variants:
            variant = self.variants[0] if prediction is None else prediction
        if (target := self._targets.get(variant)) is None:
            with self._lock:
                target = self._targets.get(variant) or self._open(variant)
                self._targets[variant] = target
        return target

    def refresh(self) -> None:
        """Read the case set and its spaces anew, after the server has reported a change."""
        with self._lock:
            self.follow_model()
            described = self.link.describe(self.case_set.name)
            if described != self.case_set:
                self.case_set = described
            self._targets = {}

    def refit(self) -> None:
        self.follow_model()
        with self.link.reading_all(self.case_set.name, "refit a space") as change:
            for variant in self.variants or [None]:
                spaces.refit_space(self.link, *change, self._recipe(variant))
            spaces.record(*change, "refit", None)
        self._targets = {}

    def remember_calibration(self, target: Target, signature: str, stored: Any) -> None:
        self._calibrations.setdefault(target.space.id, {})[signature] = stored
        target.space.calibrations[signature] = stored

    def _recipe(self, variant: Hashable) -> Recipe:
        strategy = self.strategy.for_prediction(variant) if self.variants else self.strategy
        return Recipe(strategy, self.case_set.schema, self._metric, self._scaled)

    def _open(self, variant: Hashable) -> Target:
        recipe = self._recipe(variant)
        space = spaces.open_space(self.link, self.case_set, recipe)
        if space.is_behind and self.link.is_owner:
            with self.link.reading_all(self.case_set.name, "add cases to a space") as change:
                spaces.ensure_space(self.link, *change, recipe)
            space = spaces.open_space(self.link, self.case_set, recipe)
        space.calibrations |= self._calibrations.get(space.id, {})
        algorithm = self._algorithm
        if algorithm == "hnsw" and (space.hnsw_recall or 0) < self._recall:
            if self.link.is_owner:
                spaces.ensure_graph(self.link, self.case_set.name, space, self._recall)
            if (space.hnsw_recall or 0) < self._recall:
                algorithm = "auto"  # exact search meets any recall
        return Target(self.case_set, recipe, space, algorithm)
