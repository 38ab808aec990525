"""The side-by-side table of a query and its cases, as the terminal and the browser both show it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from casestore.present import wording
from casestore.present.values import show

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

#: A feature is emphasised from this share of a case's distance.
LARGE_SHARE = 0.15


@dataclass(frozen=True, slots=True)
class Cell:
    """One case's value of one feature."""

    text: str
    agrees: bool = False
    #: Its share of the case's feature distance, if that is known.
    share: float = 0.0

    @property
    def large(self) -> bool:
        """Whether it is a difference that makes up much of the distance."""
        return self.share >= LARGE_SHARE and not self.agrees


@dataclass(frozen=True, slots=True)
class Row:
    """One feature or metadata field across the query and the cases."""

    name: str
    query: str
    cells: list[Cell]


@dataclass(frozen=True)
class Grid:
    """A column for each case; a row for each of the most telling features and metadata field."""

    headings: list[wording.CaseHeading]
    features: list[Row]
    metadata: list[Row]
    #: Says what was left out; empty if nothing was.
    omitted: str


def build_grid(e: Explanation, max_features: int, max_cases: int | None = None) -> Grid:
    """Lay out an explanation. `max_cases` applies to neighbours and opposing cases separately."""
    comparison = e.comparison
    everyone = wording.headings(e)
    headings = everyone[: len(e.neighbors)][:max_cases] + everyone[len(e.neighbors) :][:max_cases]
    rows = [heading.row for heading in headings]
    features = [_feature(e, column, rows) for column in comparison.most_telling(max_features)]

    provenance = [comparison.cases[row].metadata for row in rows]
    metadata = [
        Row(show(key), "", [Cell(show(one[key]) if key in one else "") for one in provenance])
        for key in dict.fromkeys(key for one in provenance for key in one)
    ]
    omitted = [wording.feature_selection(len(features), len(comparison.names))]
    if len(headings) < len(everyone):
        omitted.append(f"Showing the nearest {len(headings)} of {len(everyone):,} cases.")
    return Grid(headings, features, metadata, " ".join(filter(None, omitted)))


def _feature(e: Explanation, column: int, rows: list[int]) -> Row:
    comparison = e.comparison
    known = {row: values[column] for row in rows if (values := comparison.values[row])}
    query, *texts = wording.distinct(comparison.query[column], list(known.values()))
    cells = {
        row: Cell(
            text,
            bool(comparison.agrees[row, column]),
            float(comparison.shares[row, column]) if comparison.measured else 0.0,
        )
        for row, text in zip(known, texts, strict=True)
    }
    return Row(show(comparison.names[column]), query, [cells.get(row, Cell("")) for row in rows])
