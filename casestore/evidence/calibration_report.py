"""How well each signal finds a model's errors, and where to draw the line for review."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.evidence.reliability import Calibration
from casestore.present.values import counted, percent

_CATCH_TARGETS = (0.5, 0.8, 0.95)
_BINS = 10


@dataclass(frozen=True)
class Threshold:
    """What reviewing every prediction at or below a reliability would have achieved."""

    reliability: float
    #: The share of all predictions that would be reviewed.
    reviewed: float
    #: The share of all errors among them.
    errors_caught: float
    #: The accuracy of the predictions that pass; None if none does.
    accuracy_of_rest: float | None


@dataclass(frozen=True, repr=False)
class CalibrationReport:
    """A fitted calibration and its quality. Figures for reliability are cross-validated."""

    calibration: Calibration
    rows: int
    errors: int
    #: By signal, the chance that it ranks a right prediction above a wrong one; 0.5 is chance.
    auroc: dict[str, float]
    #: The mean gap between reliability and observed accuracy, over ten bins of equal width.
    calibration_error: float
    #: Thresholds that catch half, 80% and 95% of the errors.
    thresholds: tuple[Threshold, ...]

    def __str__(self) -> str:
        lines = [
            f"Calibrated on {counted(self.rows, 'prediction')}, {self.errors:,} of them wrong "
            f"({percent(self.errors / self.rows)}).",
            f"Calibration error: {self.calibration_error:.3f}",
            "",
            "How well each signal finds errors (AUROC; 0.5 is chance):",
        ]
        for name, auroc in sorted(self.auroc.items(), key=lambda item: -item[1]):
            lines.append(f"  {name.replace('_', ' '):<33}{auroc:.3f}")
        lines += ["", "Review at reliability   Reviewed   Errors caught   Accuracy of the rest"]
        for line in self.thresholds:
            rest = "-" if line.accuracy_of_rest is None else f"{line.accuracy_of_rest:.1%}"
            lines.append(
                f"  {line.reliability:.3f} or less{percent(line.reviewed):>17}"
                f"{percent(line.errors_caught):>16}{rest:>23}"
            )
        if self.errors < 50:
            lines += ["", "With fewer than 50 errors these figures are rough; use more rows."]
        return "\n".join(lines)

    __repr__ = __str__


def calibration_error(reliability: NDArray[Any], right: NDArray[Any]) -> float:
    """Return Σ |Σ (reliability - right)| / n, where the inner sums run over ten equal bins."""
    bins = np.minimum((reliability * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, reliability - right)).sum() / len(right))


def suggest_thresholds(reliability: NDArray[Any], right: NDArray[Any]) -> tuple[Threshold, ...]:
    """Return the lowest thresholds that catch half, 80% and 95% of the errors."""
    limits = np.quantile(reliability[~right], _CATCH_TARGETS, method="inverted_cdf")
    thresholds = []
    for limit in np.unique(limits):
        reviewed = reliability <= limit
        rest = None if reviewed.all() else float(right[~reviewed].mean())
        caught = float(reviewed[~right].mean())
        thresholds.append(Threshold(float(limit), float(reviewed.mean()), caught, rest))
    return tuple(thresholds)
