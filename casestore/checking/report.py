"""What a check found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from casestore.present.values import counted, number, percent, printable, show, strict_json

_SHOWN = 10
_IDS_SHOWN = 5


@dataclass(repr=False, eq=False)
class CheckReport:
    """Cases worth a second look. Printing it gives the summary that `casestore check` shows.

    Attributes:
        cases: How many cases were checked.
        k: How many neighbours judged each.
        suspect_labels: ``id``, ``label`` and the label that the neighbours make ``expected``;
            with its ``expected_share`` and the own label's ``support``, or for a numeric target
            the ``deviations`` between the two. The clearest come first.
        conflicting_duplicates: ``group``, ``id`` and ``label`` of cases at distance 0 from each
            other whose labels differ.
        isolated: ``id``, ``label``, ``nearest_id``, its ``distance``, and how many
            ``times_usual`` that is.
        overlap: ``test_index`` of each test row at distance 0 from a case, with the ``id`` and
            ``label`` of the first such case; None without test rows.
        test_rows: How many test rows were searched for.
        notes: What the check could not judge.
    """

    case_set: str
    cases: int
    k: int
    suspect_labels: pd.DataFrame
    conflicting_duplicates: pd.DataFrame
    isolated: pd.DataFrame
    overlap: pd.DataFrame | None
    test_rows: int | None
    notes: list[str]

    @property
    def is_clean(self) -> bool:
        """Whether nothing was found."""
        return all(part.empty for part in vars(self).values() if isinstance(part, pd.DataFrame))

    def to_dict(self) -> dict[str, Any]:
        """Return every finding in JSON's own types."""
        return {
            name: strict_json(part.to_dict("records") if isinstance(part, pd.DataFrame) else part)
            for name, part in vars(self).items()
        }

    def __str__(self) -> str:
        groups = self.conflicting_duplicates.groupby("group")
        lines = [
            f"{self.case_set}: checked {counted(self.cases, 'case')}, "
            f"each against its {self.k} nearest.",
            *_section("Suspect labels", "case", *_rows(self.suspect_labels), _suspect),
            *_section("Conflicting duplicates", "group", groups.ngroups, groups, _group),
            *_section("Isolated cases", "case", *_rows(self.isolated), _isolated),
        ]
        if self.overlap is not None:
            title = f"Overlap with the {counted(self.test_rows or 0, 'test row')}"
            lines += _section(title, "row", *_rows(self.overlap), _overlap)
        lines += [line for note in self.notes for line in ("", f"Note: {note}")]
        return "\n".join(map(printable, lines))

    def __repr__(self) -> str:
        return f"<CheckReport: {self.cases} cases, {'clean' if self.is_clean else 'with findings'}>"


def _rows(frame: pd.DataFrame) -> tuple[int, Iterable[Any]]:
    return len(frame), frame.itertuples()


def _section(
    title: str, noun: str, count: int, findings: Iterable[Any], describe: Callable[[Any], str]
) -> list[str]:
    lines = ["", f"{title}: {counted(count, noun) if count else 'none'}"]
    lines += [f"  {describe(finding)}" for finding in islice(findings, _SHOWN)]
    return lines + [f"  and {count - _SHOWN:,} more"] * (count > _SHOWN)


def _suspect(row: Any) -> str:
    case = f"case {show(row.id)} is {show(row.label)}"
    if hasattr(row, "deviations"):
        return f"{case}, but its neighbours are around {show(row.expected)}"
    return f"{case}, but {percent(row.expected_share)} of its neighbours are {show(row.expected)}"


def _group(numbered: tuple[int, pd.DataFrame]) -> str:
    cases = numbered[1]
    if len(cases) <= _IDS_SHOWN:
        return "cases " + ", ".join(f"{show(c.id)} ({show(c.label)})" for c in cases.itertuples())
    commonest = Counter(cases["label"]).most_common(_IDS_SHOWN)
    labels = ", ".join(f"{show(label)} ({count:,})" for label, count in commonest)
    return f"case {show(cases['id'].iloc[0])} and {len(cases) - 1:,} like it: {labels}"


def _isolated(row: Any) -> str:
    return (
        f"case {show(row.id)} is {number(row.distance)} from its nearest, "
        f"{row.times_usual:.1f} times as far as is usual"
    )


def _overlap(row: Any) -> str:
    return f"row {row.test_index} equals case {show(row.id)} ({show(row.label)})"
