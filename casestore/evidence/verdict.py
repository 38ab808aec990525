"""The verdict on a prediction, and the sentence that gives its reason."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

from casestore.evidence.correspondence import ROUNDING, Bands
from casestore.evidence.regression import weight_shares
from casestore.present.values import counted, number, percent, show

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

#: A numeric prediction is supported within this many spreads of the neighbours' mean...
SUPPORTED_SPREADS = 1.5
#: ...and contradicted beyond this many.
CONTRADICTED_SPREADS = 3.0
#: A few cases can agree by chance, so a spread counts as at least this share of all targets'.
LEAST_SPREAD = 0.1


class Verdict(StrEnum):
    """What the cases say about a prediction. Each member equals its text."""

    SUPPORTED = "supported"
    CONTESTED = "contested"
    CONTRADICTED = "contradicted"
    NO_CLOSE_PRECEDENT = "no close precedent"

    def __repr__(self) -> str:
        return repr(self.value)


def judge(explanation: Explanation) -> tuple[Verdict, str]:
    """Return the verdict and its reason, which names no case and no label but the prediction."""
    if reason := _lack_of_precedent(explanation):
        return Verdict.NO_CLOSE_PRECEDENT, reason
    if explanation.scoring.task == "regression":
        return _judge_number(explanation)
    return _judge_class(explanation)


def _lack_of_precedent(e: Explanation) -> str | None:
    nearest, far, limit = e.nearest_distance, e.findings.far_distance, e.scoring.max_distance
    if nearest is None:
        where = "in the query's leaf " if e.leaf_size is not None else ""
        return f"No stored case {where}was eligible for comparison."
    if limit is not None and nearest >= limit:
        return "No stored case has anything in common with the query in this space."
    if far is not None and nearest > far:
        usual = f"within {number(far)}" if far else "at distance 0"
        return (
            f"The nearest case is at distance {number(nearest)}, "
            f"while nearly all stored cases have another {usual}."
        )
    return None


def _standing(score: float, bands: Bands) -> tuple[Verdict, str]:
    band = bands.name(score)
    if band == "high":
        return Verdict.SUPPORTED, band
    if band == "low" and 1 - score + ROUNDING >= max(bands.medium, 0.5):
        return Verdict.CONTRADICTED, band
    return Verdict.CONTESTED, band


def _judge_class(e: Explanation) -> tuple[Verdict, str]:
    bands, tie = e.scoring.bands, e.tie
    if tie and tie.score_range:
        lowest, highest = tie.score_range
        if _standing(lowest, bands) != _standing(highest, bands):
            return Verdict.CONTESTED, (
                f"{tie.size:,} cases with different labels tie for the last "
                f"{'place' if tie.shown == 1 else f'{tie.shown} places'}, so correspondence could "
                f"be anywhere from {percent(lowest)} to {percent(highest)}."
            )
    if e.correspondence is None or e.correspondence_interpretation == "undefined":
        return Verdict.CONTESTED, "None of the nearest cases carries any weight in the score."
    return _standing(e.correspondence, bands)[0], _head_count(e, e.correspondence)


def _head_count(e: Explanation, score: float) -> str:
    total = len(e.neighbors)
    agreeing = sum(bool(neighbor.label == e.predicted_class) for neighbor in e.neighbors)
    label = f"the predicted label, {show(e.get_predicted_class_name())}"
    if total == 1:
        sentence = f"The nearest case {'has' if agreeing else 'does not have'} {label}"
    elif agreeing == total:
        sentence = f"{'Both' if total == 2 else f'All {total}'} nearest cases have {label}"
    elif agreeing == 0:
        sentence = f"None of the {total} nearest cases has {label}"
    else:
        has, carries = ("has", "carries") if agreeing == 1 else ("have", "carry")
        sentence = (
            f"{agreeing} of the {total} nearest cases {has} {label}, "
            f"and {carries} {percent(score)} of the weight"
        )
    if e.shortfall and e.leaf_size is not None:
        sentence += f", but the query's leaf holds only {counted(e.leaf_size, 'case')}"
    return sentence + "."


def _judge_number(e: Explanation) -> tuple[Verdict, str]:
    mean, spread, gap = e.neighbor_mean, e.neighbor_spread, e.prediction_gap
    if mean is None or spread is None or gap is None:
        return Verdict.CONTESTED, "The targets of the nearest cases are not available."
    overall, tie = e.scoring.target_spread, e.tie
    if tie and sum(weight_shares(e.neighbors, e.scoring.distance_weighted)[-tie.shown :]) > 0.5:
        return Verdict.CONTESTED, (
            f"Most of the weight rests on {tie.shown} of {tie.size:,} equally near cases, "
            "and the others may have different targets."
        )
    if len(e.neighbors) == 1 and gap and not overall:
        return Verdict.CONTESTED, "One case gives no spread to judge the prediction against."

    position = f"is {number(abs(gap))} {'above' if gap > 0 else 'below'}" if gap else "equals"
    sentence = (
        f"The prediction {position} the nearest cases' mean of {number(mean)} "
        f"(spread {number(spread)})"
    )
    unit = max(spread, LEAST_SPREAD * (overall or 0), 1e-6 * abs(mean))
    if abs(gap) > CONTRADICTED_SPREADS * unit:
        return Verdict.CONTRADICTED, f"{sentence}, far more than they differ among themselves."
    if abs(gap) > SUPPORTED_SPREADS * unit:
        return Verdict.CONTESTED, f"{sentence}, more than they differ among themselves."
    if overall and spread >= overall:
        return Verdict.CONTESTED, f"{sentence}, but they vary as much as all stored cases do."
    return Verdict.SUPPORTED, f"{sentence}, in line with their targets."
