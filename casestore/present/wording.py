"""What every output says about an explanation, worded once. All text here is printable."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from casestore.present.values import counted, native, number, percent, show

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation
    from casestore.evidence.neighbor import Neighbor

Stance = Literal["agrees", "disagrees", "neutral"]


@dataclass(frozen=True)
class CaseHeading:
    """How one case is introduced."""

    #: Its row in `Explanation.comparison`.
    row: int
    #: ``#1`` for the nearest neighbour, ``opp. 1`` for the nearest opposing case.
    rank: str
    id: str
    label: str
    #: Empty if it went with an erased case.
    distance: str
    stance: Stance
    marks: tuple[str, ...]
    opposing: bool


def label_text(e: Explanation, label: Any) -> str:
    """Write a class by its name, or a numeric target as a number."""
    if label is None:
        return "(erased)"
    return show(label if e.scoring.task == "regression" else e.get_class_name(label))


def id_text(case: Neighbor) -> str:
    """Write a case's id, which unlike a measurement is never rounded."""
    if case.erased:
        return "(erased)"
    return "" if case.id is None else show(str(native(case.id)))


def subject(e: Explanation) -> str:
    """Say which query this is and where its cases come from; empty if neither is known."""
    parts = [
        f"Query {show(e.test_index)}" if e.test_index is not None else "",
        f"case set {show(e.scoring.case_set)}" if e.scoring.case_set else "",
        f"similarity {show(e.scoring.strategy)}" if e.scoring.strategy else "",
    ]
    text = ", ".join(filter(None, parts))
    return text[:1].upper() + text[1:]


def facts(e: Explanation) -> list[tuple[str, str]]:
    """Return the figures behind the verdict, as names and values."""
    prediction = label_text(e, e.predicted_class)
    if e.probability is not None:
        prediction += f" (model probability {percent(e.probability)})"
    listed = [("Prediction", prediction)]
    if e.true_class is not None:
        outcome = {True: " (prediction right)", False: " (prediction wrong)", None: ""}
        listed.append(("Truth", label_text(e, e.true_class) + outcome[e.is_correct()]))
    if e.correspondence is not None:
        listed.append(("Correspondence", _score(e, e.correspondence)))
    if e.neighbor_mean is not None:
        spread = show(e.neighbor_spread)
        listed.append(("Cases' mean", f"{number(e.neighbor_mean)}, spread {spread}"))
    if e.prediction_gap is not None:
        listed.append(("Prediction gap", show(e.prediction_gap)))
    if e.reliability is not None:
        listed.append(("Reliability", f"{percent(e.reliability)} chance that it is right"))
    if e.trust_ratio is not None:
        listed.append(("Trust ratio", _trust(e.trust_ratio)))
    if e.leaf_size is not None:
        listed.append(("Leaf size", counted(e.leaf_size, "case")))
    return listed


def _score(e: Explanation, score: float) -> str:
    # Without any weight the score is 0, which would read as evidence against the prediction.
    if e.correspondence_interpretation == "undefined":
        return "undefined"
    against = "" if e.base_rate is None else f", against a base rate of {percent(e.base_rate)}"
    return f"{percent(score)} ({e.correspondence_interpretation}){against}"


def _trust(ratio: float) -> str:
    if ratio == 1:
        return "1 (another label is just as near)"
    figure = "infinite" if math.isinf(ratio) else number(ratio, 3)
    return f"{figure} ({'the predicted' if ratio > 1 else 'another'} label is nearer)"


def notes(e: Explanation) -> list[str]:
    """Return whatever else a reviewer must know before relying on the cases."""
    listed = []
    if e.tie:
        commonest = sorted(e.tie.labels.items(), key=lambda item: -item[1])
        mix = [f"{label_text(e, label)}: {count:,}" for label, count in commonest[:5]]
        mix += ["…"] if len(commonest) > 5 else []
        listed.append(
            f"{e.tie.size:,} cases tie for the last place"
            + (f" ({', '.join(mix)})" if mix else "")
            + f"; {e.tie.shown} of them {'is' if e.tie.shown == 1 else 'are'} shown."
        )
    if e.shortfall:
        source = "eligible" if e.leaf_size is None else "in the query's leaf"
        found = e.findings.k - e.shortfall
        listed.append(
            f"Only {found} of the {e.findings.k} cases asked for "
            f"{'is' if found == 1 else 'are'} {source}."
            if found
            else f"No case is {source}."
        )
    listed += [f"No case has {show(name)} = {show(value)}." for name, value in e.unseen.items()]
    if erased := sum(case.erased for case in (*e.neighbors, *e.opposing)):
        listed.append(
            f"{counted(erased, 'case')} {'was' if erased == 1 else 'were'} erased after this "
            "explanation was saved; its score and verdict are the original ones."
        )
    if e.findings.query_erased:
        listed.append(
            "The explained case was erased after this explanation was saved, and with it its "
            "values and all distances; the score and verdict are the original ones."
        )
    if e.approximate:
        listed.append("The search was approximate, so nearer cases may exist.")
    if e.scoring.calibration is not None and e.reliability is None and e.neighbors:
        listed.append("There is no reliability: the calibration was made with other settings.")
    if not e.scoring.feature_distance and e.feature_names and e.comparison.possible:
        listed.append(
            "Feature differences are shown for comparison; "
            "they are not parts of the distance in this space."
        )
    return listed


def share_name(e: Explanation) -> str:
    """Name what a feature's share is a share of."""
    return "the distance" if e.scoring.feature_distance else "the feature differences"


def feature_selection(shown: int, total: int) -> str:
    """Say that only the most telling features are shown; empty if all are."""
    if shown == total:
        return ""
    return f"Showing the {shown} of {total:,} features that differ most from the query."


def headings(e: Explanation) -> list[CaseHeading]:
    """Introduce each neighbour, then each opposing case that is not a neighbour too."""
    listed = []
    neighbor_ids = {case.id for case in e.neighbors} - {None}
    for row, case in enumerate(e.comparison.cases):
        opposing = row >= len(e.neighbors)
        if opposing and case.id in neighbor_ids:
            continue
        stance: Stance = "neutral"
        if e.scoring.task == "classification" and not case.erased:
            stance = "agrees" if case.label == e.predicted_class else "disagrees"
        listed.append(
            CaseHeading(
                row,
                f"opp. {row - len(e.neighbors) + 1}" if opposing else f"#{row + 1}",
                id_text(case),
                "(erased)" if case.erased else label_text(e, case.label),
                "" if math.isnan(case.distance) else number(case.distance, 3),
                stance,
                _marks(e, row),
                opposing,
            )
        )
    return listed


def _marks(e: Explanation, row: int) -> tuple[str, ...]:
    case, marks = e.comparison.cases[row], []
    if case.identical and not case.erased:
        same = e.comparison.values[row] and e.comparison.equal[row].all()
        marks.append("identical" if same else "same in this space")
    if case.in_leaf is not None and not case.in_leaf:
        marks.append("outside the leaf")
    if e.tie and len(e.neighbors) - e.tie.shown <= row < len(e.neighbors):
        marks.append("tied")
    return tuple(marks)


def distinct(query: Any, values: list[Any], width: int = 80) -> list[str]:
    """Write the query's value, then the others, with digits enough that differences show."""
    for digits in (4, 6, 9, 17):
        own, *others = texts = [show(value, width, digits) for value in (query, *values)]
        if all(text != own or value == query for text, value in zip(others, values, strict=True)):
            break
    return texts
