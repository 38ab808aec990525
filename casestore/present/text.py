"""An explanation as plain text."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from casestore.present import wording
from casestore.present.values import percent, show

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

WIDTH = 100
LISTED_DIFFERENCES = 3
LISTED_AGREEMENTS = 4
_INDENT = " " * 6


def summary(e: Explanation) -> str:
    """Return the verdict, the figures behind it, and a few lines on each case."""
    lines = [f"{e.verdict.upper()}: {e.reason}", ""]
    if subject := wording.subject(e):
        lines.append(subject)
    lines += [f"{name + ':':<16}{value}" for name, value in wording.facts(e)]
    lines += [_wrap(f"Note: {note}", "", _INDENT) for note in wording.notes(e)]

    headings = wording.headings(e)
    shares = f", with shares of {wording.share_name(e)}" if e.comparison.measured else ""
    key = f" (case vs query{shares})" if e.comparison.names and e.comparison.possible else ""
    for title, opposing in ((f"Nearest cases{key}", False), ("Nearest of another label", True)):
        if group := [heading for heading in headings if heading.opposing == opposing]:
            lines += ["", f"{title}:"]
            for heading in group:
                lines += _case(e, heading)
    return "\n".join(lines)


def _case(e: Explanation, heading: wording.CaseHeading) -> list[str]:
    case = e.comparison.cases[heading.row]
    who = f"case {heading.id}: " if heading.id and not case.erased else ""
    marks = "".join(f" [{mark}]" for mark in heading.marks)
    distance = f", distance {heading.distance}" if heading.distance else ""
    lines = [f"  {heading.rank:<3} {who}{heading.label}{distance}{marks}"]
    details = [*_differences(e, heading.row), _agreements(e, heading.row)]
    if case.metadata:
        fields = (f"{show(key)}={show(value)}" for key, value in case.metadata.items())
        details.append(f"metadata: {', '.join(fields)}")
    return lines + [_wrap(detail, _INDENT, _INDENT + "  ") for detail in details if detail]


def _differences(e: Explanation, row: int) -> list[str]:
    parts = []
    for part in e.comparison.of_case(row, LISTED_DIFFERENCES):
        if not part.agrees:
            query, value = wording.distinct(part.query, [part.value], 30)
            share = f" ({percent(part.share)})" if part.share else ""
            parts.append(f"{show(part.name, 40)}: {value} vs {query}{share}")
    return parts


def _agreements(e: Explanation, row: int) -> str:
    comparison = e.comparison
    if not (comparison.possible and comparison.values[row]) or comparison.equal[row].all():
        return ""
    names = [
        n for n, agrees in zip(comparison.names, comparison.agrees[row], strict=True) if agrees
    ]
    if not names:
        return ""
    text = f"agrees on {len(names)} of {len(comparison.names)} features"
    if len(names) <= LISTED_AGREEMENTS:
        text += ": " + ", ".join(show(name, 40) for name in names)
    return text


def _wrap(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
