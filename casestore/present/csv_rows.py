"""A stream of explanations as CSV, one row per case."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TextIO

from casestore.errors import InputError
from casestore.present.values import native, printable, strict_json

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

_QUERY_COLUMNS = ("test_index", "verdict", "reason", "predicted_class", "true_class")
_TASK_COLUMNS = {
    "classification": (
        "correspondence", "correspondence_interpretation", "base_rate", "trust_ratio",
        "reliability",
    ),
    "regression": ("neighbor_mean", "neighbor_spread", "prediction_gap"),
}  # fmt: skip
_CASE_COLUMNS = ("id", "label", "distance", "identical", "in_leaf", "erased")
# Some spreadsheets also start a formula at the full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_rows(
    explanations: Iterable[Explanation], metadata_names: Sequence[str] | None = None
) -> Iterator[list[str]]:
    """Yield a header, then a row per neighbour and opposing case, one explanation at a time.

    A query without cases still gets a row. Features are headed ``feature.NAME`` and metadata
    ``metadata.NAME``. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    The metadata columns are `metadata_names`, or else those of the first explanation that has
    cases; the explanations before that one are held back until it comes.
    """
    stream = iter(explanations)
    first = []
    for e in stream:
        first.append(e)
        keys = [key for case in (*e.neighbors, *e.opposing) for key in case.metadata]
        if metadata_names is None and any(not case.erased for case in e.neighbors):
            metadata_names = list(dict.fromkeys(keys))
        if metadata_names is not None:
            break
    if not first:
        return
    names, task = list(first[0].feature_names), first[0].scoring.task
    fields, keys = _QUERY_COLUMNS + _TASK_COLUMNS[task], list(metadata_names or ())
    header = [*fields, "role", "rank", *_CASE_COLUMNS]
    header += [f"feature.{name}" for name in names] + [f"metadata.{key}" for key in keys]
    yield [spreadsheet_cell(name) for name in header]

    for part in (first, stream):
        for e in part:
            if list(e.feature_names) != names or e.scoring.task != task:
                raise InputError(
                    "These explanations differ in their features or task, so they cannot share a "
                    "CSV header. Write one file per case set."
                )
            query = [spreadsheet_cell(getattr(e, field)) for field in fields]
            for case in _case_rows(e, keys) or [[""] * (len(header) - len(query))]:
                yield query + case


def write_csv(
    explanations: Iterable[Explanation], file: TextIO, metadata_names: Sequence[str] | None = None
) -> None:
    """Write `csv_rows` to an open text file."""
    csv.writer(file, lineterminator="\n").writerows(csv_rows(explanations, metadata_names))


def _case_rows(e: Explanation, keys: list[str]) -> list[list[str]]:
    rows = []
    for role, cases in (("neighbor", e.neighbors), ("opposing", e.opposing)):
        for rank, case in enumerate(cases, 1):
            values = [role, rank, *(getattr(case, name) for name in _CASE_COLUMNS)]
            values += [None] * len(e.feature_names) if case.erased else list(case.features)
            values += [case.metadata.get(key) for key in keys]
            rows.append([spreadsheet_cell(value) for value in values])
    return rows


def spreadsheet_cell(value: Any) -> str:
    value = native(value)
    if value is None:
        return ""
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal | date | time):
        return str(value)
    value = strict_json(value)
    if isinstance(value, float):
        return str(value)
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
