"""The probability that a prediction is right, from a fitted calibration and plain arithmetic."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from casestore.errors import InputError
from casestore.present.values import strict_json

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

_FORMAT = 1
_WIDE_K = 50


def wide_k(k: int) -> int:
    """Return how many neighbours `Findings.wide_correspondence` covers when k are shown."""
    return max(_WIDE_K, 2 * k)


def signals(e: Explanation) -> dict[str, float]:
    """Return the measured signs that a prediction is right, each on a scale fit for a logit."""
    found = {}
    if e.correspondence is not None and e.nearest_distance is not None:
        found["correspondence"] = e.correspondence
        found["nearest_distance"] = math.log1p(min(e.nearest_distance, 1e300))
    if e.findings.wide_correspondence is not None:
        found["wide_correspondence"] = _log_odds(e.findings.wide_correspondence, 0.02)
    if e.trust_ratio is not None:
        found["trust_ratio"] = 1 - 1 / (1 + e.trust_ratio)
    elif e.findings.supporting_distance is not None:
        found["trust_ratio"] = 1.0
    if e.probability is not None and 0 <= e.probability <= 1 + 1e-6:
        found["model_probability"] = _log_odds(e.probability, 0.005)
    return found


def _log_odds(share: float, padding: float) -> float:
    # The padding keeps shares of exactly 0 and 1, which forests and neighbours give, finite.
    return math.log((share + padding) / (1 - share + padding))


def score_settings(e: Explanation) -> dict[str, Any]:
    """Return the settings that decide what an explanation's correspondence means."""
    weights = [[strict_json(c), w] for c, w in e.scoring.class_weights.items() if w != 1]
    return {
        "k": int(e.findings.k),
        "distance_weighted": bool(e.scoring.distance_weighted),
        "class_weights": sorted(weights, key=str),
    }


@dataclass(frozen=True)
class Logistic:
    """p = 1 / (1 + exp(-(intercept + Σ weight · signal)))."""

    intercept: float
    weights: dict[str, float]
    #: Distances are cut off at the largest that was fitted, so that none is extrapolated from.
    farthest: float

    def probability(self, measured: Mapping[str, float]) -> float:
        """Apply the formula to the result of `signals`."""
        values = {**measured, "nearest_distance": min(measured["nearest_distance"], self.farthest)}
        logit = self.intercept + sum(w * values[name] for name, w in self.weights.items())
        return 0.5 + 0.5 * math.tanh(logit / 2)


@dataclass(frozen=True)
class Calibration:
    """Turns the evidence in an explanation into the probability that its prediction is right."""

    #: The first whose signals were all measured is used; the last needs no model probability.
    variants: tuple[Logistic, ...]
    #: The k, weighting and class weights that it was fitted with, and is valid for.
    settings: dict[str, Any]

    def reliability(self, explanation: Explanation) -> float | None:
        """Return the probability; None if the settings differ or a signal was not measured."""
        if score_settings(explanation) != self.settings:
            return None
        measured = signals(explanation)
        for variant in self.variants:
            if variant.weights.keys() <= measured.keys():
                return variant.probability(measured)
        return None

    def to_json(self) -> dict[str, Any]:
        """Return the calibration in JSON's own types. It holds nothing of any case."""
        variants = [asdict(variant) for variant in self.variants]
        return {"format": _FORMAT, "settings": self.settings, "variants": variants}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Calibration:
        """Rebuild a calibration from what `to_json` returned."""
        try:
            if stored["format"] == _FORMAT:
                variants = tuple(Logistic(**variant) for variant in stored["variants"])
                return cls(variants, dict(stored["settings"]))
        except (KeyError, TypeError):
            pass
        raise InputError("This version of casestore cannot read that calibration. Calibrate again.")
