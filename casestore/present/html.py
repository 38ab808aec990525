"""Explanations as HTML that needs no network and no script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from casestore.evidence.explanation import Explanation
from casestore.evidence.verdict import Verdict
from casestore.present import wording
from casestore.present.grid import LARGE_SHARE, build_grid
from casestore.present.values import counted, percent, show

if TYPE_CHECKING:
    from jinja2 import Environment

_WORST_FIRST = (
    Verdict.NO_CLOSE_PRECEDENT, Verdict.CONTRADICTED, Verdict.CONTESTED, Verdict.SUPPORTED,
)  # fmt: skip
#: Feature rows in a whole report: large batches show fewer for each explanation.
_ROW_BUDGET = 10_000
_FEWEST_FEATURES, _MOST_FEATURES = 10, 40
_MOST_CASES = 25
#: How many explanations of a batch start unfolded.
_UNFOLDED = 3


def least_reliable_first(explanations: Iterable[Explanation]) -> list[Explanation]:
    """Sort by reliability if all have one; otherwise by verdict, then by the strength of support.

    Queries without a close precedent always lead: a calibration has seen too few of their kind.
    """
    listed = list(explanations)
    precedented = [e for e in listed if e.verdict != Verdict.NO_CLOSE_PRECEDENT]
    calibrated = all(e.reliability is not None for e in precedented)

    def order(e: Explanation) -> tuple[int, float]:
        if calibrated and e.verdict != Verdict.NO_CLOSE_PRECEDENT:
            return 1, e.reliability or 0.0
        support = -abs(e.prediction_gap or 0.0) if e.correspondence is None else e.correspondence
        return _WORST_FIRST.index(e.verdict), support

    return sorted(listed, key=order)


def html_report(
    explanations: Explanation | Iterable[Explanation], title: str = "Case evidence"
) -> str:
    """Return a self-contained page for one explanation or many, least reliable first."""
    listed = least_reliable_first(
        [explanations] if isinstance(explanations, Explanation) else explanations
    )
    counts = Counter(e.verdict for e in listed)
    features = _ROW_BUDGET // max(len(listed), 1)
    return (
        _environment()
        .get_template("report.html")
        .render(
            title=show(title, 200),
            explanations=listed,
            counts=[(verdict, counts[verdict]) for verdict in _WORST_FIRST if counts[verdict]],
            max_features=min(max(features, _FEWEST_FEATURES), _MOST_FEATURES),
            unfolded=_UNFOLDED,
        )
    )


def html_fragment(explanation: Explanation) -> str:
    """Return one explanation for a notebook, with styles that leave the rest of the page alone."""
    template = _environment().get_template("fragment.html")
    return template.render(e=explanation, max_features=_MOST_FEATURES)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("casestore.present"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, counted=counted, show=show)
    environment.globals.update(
        wording=wording, build_grid=build_grid, max_cases=_MOST_CASES, large_share=LARGE_SHARE
    )
    return environment
