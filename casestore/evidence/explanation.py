"""A prediction, the cases that resemble its query, and what they say about it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from casestore.errors import InputError
from casestore.evidence.comparison import Comparison, FeatureComparison
from casestore.evidence.findings import Findings
from casestore.evidence.neighbor import Neighbor
from casestore.evidence.origin import without_categories
from casestore.evidence.regression import mean_and_spread
from casestore.evidence.scoring import Scoring
from casestore.evidence.ties import Tie, find_tie
from casestore.evidence.verdict import Verdict, judge
from casestore.present.outputs import Outputs
from casestore.present.values import strict_json

_CONCLUSIONS = (
    "correspondence", "correspondence_interpretation", "verdict", "reason", "reliability",
    "neighbor_mean", "neighbor_spread",
)  # fmt: skip


class Explanation(Outputs):
    """The evidence for and against one prediction. All but the score is computed on first use.

    Attributes:
        test_sample: The query's original values, in the order of `feature_names`.
        test_index: The query's position in its batch, or the number that the caller gave it.
        neighbors: The most similar cases, nearest first.
        predicted_class: The prediction: a class, or a number in a regression.
        true_class: The right answer, if it was given.
        correspondence: The share of the neighbours' weight that has the predicted label; None in
            a regression.
        correspondence_interpretation: ``high``, ``medium``, ``low`` or ``undefined``.
        probability: The model's own probability for its prediction. It is asked for only where
            a calibration uses it, and is otherwise None.
        findings: What the search returned.
        scoring: The settings that it was scored with.
        origin: Where the search was made, for saving the explanation.
    """

    origin: Any = None

    def __init__(
        self,
        test_sample: Any,
        test_index: int | None,
        neighbors: list[Neighbor],
        predicted_class: Any,
        true_class: Any,
        correspondence: float | None,
        correspondence_interpretation: str,
        feature_names: Sequence[str] | None = None,
        class_names: Mapping[Any, str] | Sequence[str] | None = None,
        findings: Findings | None = None,
        scoring: Scoring | None = None,
        probability: float | None = None,
    ) -> None:
        if scoring is None:
            if feature_names is None:
                feature_names = [f"feature_{place}" for place in range(len(test_sample))]
            if not isinstance(class_names, Mapping):
                class_names = {} if class_names is None else dict(enumerate(class_names))
            scoring = Scoring(list(feature_names), dict(class_names))
        self.test_sample = test_sample
        self.test_index = test_index
        self.neighbors = neighbors
        self.predicted_class = predicted_class
        self.true_class = true_class
        self.correspondence = correspondence
        self.correspondence_interpretation = correspondence_interpretation
        self.feature_names = scoring.feature_names
        self.class_names = scoring.class_names
        self.findings = findings or Findings(neighbors, len(neighbors))
        self.scoring = scoring
        self.probability = probability

    @cached_property
    def _judgement(self) -> tuple[Verdict, str]:
        return judge(self)

    @cached_property
    def verdict(self) -> Verdict:
        """``supported``, ``contested``, ``contradicted`` or ``no close precedent``."""
        return self._judgement[0]

    @cached_property
    def reason(self) -> str:
        """One sentence that says why the verdict is what it is."""
        return self._judgement[1]

    @cached_property
    def reliability(self) -> float | None:
        """The probability that the prediction is right; None without a calibration that fits."""
        calibration = self.scoring.calibration
        return None if calibration is None else calibration.reliability(self)

    @cached_property
    def tie(self) -> Tie | None:
        """The tie at the last place, if it left out cases that are just as near."""
        return find_tie(self.findings, self.scoring, self.predicted_class)

    @property
    def base_rate(self) -> float | None:
        """The share of all cases with the predicted label: about what random cases would score."""
        return self.findings.base_rate

    @property
    def opposing(self) -> list[Neighbor]:
        """The nearest cases with another label than the prediction, if any were asked for."""
        return self.findings.opposing

    @property
    def trust_ratio(self) -> float | None:
        """The distance to the nearest case of another label over that to the predicted label.

        Above 1 the predicted label is nearer (the trust score of Jiang et al., 2018). It is
        infinite if only a supporting case is at distance 0, and None if it was not measured or
        no case has another label.
        """
        supporting, opposing = self.findings.supporting_distance, self.findings.opposing_distance
        if opposing is None:
            return None
        if supporting is None:
            return 0.0
        if supporting == 0:
            return math.inf if opposing else 1.0
        return float(opposing / supporting)

    @property
    def nearest_distance(self) -> float | None:
        """The distance of the nearest neighbour, if there is one and it was not erased."""
        distances = [float(neighbor.distance) for neighbor in self.neighbors]
        known = [distance for distance in distances if not math.isnan(distance)]
        return min(known) if known and not math.isnan(distances[0]) else None

    @property
    def leaf_size(self) -> int | None:
        """The number of cases in the query's leaf, for strategies that search within one."""
        return self.findings.leaf_size

    @property
    def shortfall(self) -> int:
        """How many of the k places are empty, or filled from outside the query's leaf."""
        found = sum(n.in_leaf is None or bool(n.in_leaf) for n in self.neighbors)
        return max(self.findings.k - found, 0)

    @property
    def unseen(self) -> dict[str, Any]:
        """The query's categories that no case has, by feature."""
        return self.findings.unseen

    @property
    def approximate(self) -> bool:
        """Whether the search may have missed nearer cases."""
        return self.scoring.approximate

    @cached_property
    def _targets(self) -> tuple[float | None, float | None]:
        is_whole = not self.findings.query_erased and not any(n.erased for n in self.neighbors)
        if self.scoring.task != "regression" or not is_whole:
            return None, None
        return mean_and_spread(self.neighbors, self.scoring.distance_weighted)

    @cached_property
    def neighbor_mean(self) -> float | None:
        """In a regression, the weighted mean of the neighbours' targets."""
        return self._targets[0]

    @cached_property
    def neighbor_spread(self) -> float | None:
        """In a regression, the weighted standard deviation of the neighbours' targets."""
        return self._targets[1]

    @property
    def prediction_gap(self) -> float | None:
        """In a regression, the prediction minus `neighbor_mean`."""
        mean = self.neighbor_mean
        return (
            None
            if mean is None or self.predicted_class is None
            else float(self.predicted_class) - mean
        )

    @cached_property
    def comparison(self) -> Comparison:
        """The arrays behind `compare`, for all cases at once."""
        return Comparison(self.test_sample, self.findings, self.scoring)

    def compare(self, case: Neighbor | int = 0) -> list[FeatureComparison]:
        """Compare a case with the query feature by feature, largest part of the distance first.

        `case` is one of `neighbors` or `opposing`, or a position in `neighbors`. In a model's
        space the shares describe how the features differ, not the model's distance.
        """
        cases = self.comparison.cases
        if isinstance(case, Neighbor):
            if case in cases:
                return self.comparison.of_case(cases.index(case))
        elif isinstance(case, Integral) and -len(self.neighbors) <= case < len(self.neighbors):
            return self.comparison.of_case(case % len(self.neighbors))
        raise InputError(
            f"{case!r} is not a case of this explanation. Give one of its neighbors or opposing "
            f"cases, or a position below {len(self.neighbors)}."
        )

    def is_correct(self) -> bool | None:
        """Return whether the prediction is right; None without the truth, or in a regression."""
        if self.true_class is None or self.scoring.task == "regression":
            return None
        return bool(self.predicted_class == self.true_class)

    def get_class_name(self, label: Any) -> str:
        """Return a label's name in `class_names`, or else the label as text."""
        return str(self.class_names.get(label, label))

    def get_predicted_class_name(self) -> str:
        """Return the name of the predicted class."""
        return self.get_class_name(self.predicted_class)

    def get_true_class_name(self) -> str | None:
        """Return the name of the true class, if it was given."""
        return None if self.true_class is None else self.get_class_name(self.true_class)

    def conclusions(self) -> dict[str, Any]:
        """Return, as strict JSON, the results that could not be recomputed after an erasure."""
        return {name: strict_json(getattr(self, name)) for name in _CONCLUSIONS}

    def restore(self, conclusions: Mapping[str, Any]) -> None:
        """Put back what `conclusions` returned, or any part of it, in place of computed results."""
        for name in conclusions.keys() & set(_CONCLUSIONS):
            value = conclusions[name]
            setattr(self, name, Verdict(value) if name == "verdict" else value)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "comparison"}
        if self.findings.feature_gaps is not None:
            # The function may be a closure, or hold a whole batch; only its result travels.
            gaps = partial(np.asarray, self.findings.feature_gaps())
            state["findings"] = replace(self.findings, feature_gaps=gaps)
        if self.origin is not None:
            state["origin"] = without_categories(self.origin)
        return state

    def __repr__(self) -> str:
        score = "" if self.correspondence is None else f", correspondence {self.correspondence:.3f}"
        return f"<Explanation: {self.verdict}{score}, k={len(self.neighbors)}>"
