"""What a load read and did."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

from casestore.present.values import counted, printable
from casestore.schema import Column, Schema

_MOST_LISTED = 12


@dataclass(repr=False)
class LoadReport:
    """The outcome of a load. Printing it gives the summary that `casestore load` shows.

    Attributes:
        rows: How many rows were read.
        added: New cases.
        updated: Cases whose id was known and whose values changed.
        unchanged: Rows that the case set already held.
        skipped: Rows of erased cases, which stay out.
        class_counts: The rows counted by label; empty for a numeric target.
        notes: Decisions worth checking, such as a column that became metadata.
    """

    case_set: str
    source: str
    schema: Schema
    notes: list[str]
    is_preview: bool = False
    rows: int = 0
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    class_counts: dict[Any, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text()

    def text(self, width: int | None = None) -> str:
        """The summary, with its lines wrapped if a width is given."""
        outcomes = {
            "added": self.added,
            "updated": self.updated,
            "unchanged": self.unchanged,
            "skipped as erased": self.skipped,
        }
        outcome = ", ".join(f"{count:,} {what}" for what, count in outcomes.items() if count)
        if self.is_preview:
            outcome = "nothing stored"
        read = f"read {counted(self.rows, 'row')} from {self.source}"
        lines = [wrapped("", f"{self.case_set}: {read}; {outcome or 'nothing changed'}.", width)]
        lines += schema_lines(self.schema, self.class_counts, width)
        lines += [wrapped("Note: ", note, width) for note in self.notes]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<LoadReport: {self.rows} rows, {self.added} added, {self.updated} updated>"


def schema_lines(
    schema: Schema, class_counts: dict[Any, int], width: int | None = None
) -> list[str]:
    """The columns grouped by how they are used, then the classes."""
    groups: dict[str, list[str]] = {}
    for column in sorted(schema.columns, key=lambda column: column.role != "feature"):
        weight = "" if column.weight == 1 else f" (weight {column.weight:g})"
        groups.setdefault(column_kind(column, schema), []).append(column.name + weight)
    if class_counts:
        groups["classes"] = [f"{label} ({count:,})" for label, count in class_counts.items()]
    margin = max(map(len, groups))
    return [wrapped(f"  {kind:<{margin}}  ", _listed(groups[kind]), width) for kind in groups]


def wrapped(lead: str, text: str, width: int | None) -> str:
    """Printable text that hangs from its lead."""
    if width is None:
        return lead + printable(text)
    return textwrap.fill(
        printable(text),
        max(width, len(lead) + 20),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
    )


def column_kind(column: Column, schema: Schema) -> str:
    if column.role == "label" and schema.task == "regression":
        return "numeric target"
    if column.role != "feature":
        return column.role
    if column.categorical:
        return "category"
    return column.type if column.type in ("boolean", "date", "datetime", "duration") else "number"


def _listed(items: list[str]) -> str:
    # Short lists in full; 784 pixel names would bury the rest.
    if len(items) <= 4 * _MOST_LISTED:
        return ", ".join(items)
    return ", ".join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED:,} more"
