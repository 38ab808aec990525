"""An explanation for terminals. User text only ever goes into `Text`, so it is never markup."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from casestore.evidence.verdict import Verdict
from casestore.present import wording
from casestore.present.grid import LARGE_SHARE, Cell, Grid, build_grid
from casestore.present.values import percent

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

_VERDICT_STYLES = {
    Verdict.SUPPORTED: "bold blue",
    Verdict.CONTESTED: "bold yellow",
    Verdict.CONTRADICTED: "bold red",
    Verdict.NO_CLOSE_PRECEDENT: "bold magenta",
}
_STANCE_STYLES = {"agrees": "blue", "disagrees": "red", "neutral": ""}
_NAME_WIDTH = 24
_VALUE_WIDTH = 20
_GAP = 2


class TerminalView:
    """A Rich renderable: the verdict, its figures, and the query beside its cases."""

    def __init__(self, explanation: Explanation, max_features: int = 15) -> None:
        self.explanation = explanation
        self.max_features = max_features

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        e = self.explanation
        yield Text.assemble((e.verdict.upper(), _VERDICT_STYLES[e.verdict]), ": ", e.reason)
        if subject := wording.subject(e):
            yield Text(subject, "dim")
        figures = Table.grid(padding=(0, _GAP))
        for name, value in wording.facts(e) + [("Note", note) for note in wording.notes(e)]:
            figures.add_row(Text(name, "bold"), Text(value))
        yield figures

        grid = build_grid(e, self.max_features)
        if not grid.headings:
            return
        # Columns are scarce, and long categories that every case shares would use them up.
        shared = [row for row in grid.features if all(c.text == row.query for c in row.cells)]
        grid = replace(grid, features=[row for row in grid.features if row not in shared])
        names, query, *cases = _columns(e, grid)
        room = options.max_width - _width(names, _NAME_WIDTH) - _width(query) - _GAP
        for page in _pages(cases, room):
            yield Text()
            yield _table([names, query, *page])
        if shared:
            values = ", ".join(f"{row.name} = {row.query}" for row in shared)
            yield Text.assemble(("Same in all: ", "bold"), values)
        key = ""
        if any(cell.large for row in grid.features for cell in row.cells):
            key = f"* makes up {percent(LARGE_SHARE)} or more of {wording.share_name(e)}. "
        if footnote := (key + grid.omitted).strip():
            yield Text(footnote, "dim")


def _columns(e: Explanation, grid: Grid) -> list[list[Text]]:
    rows = grid.features + grid.metadata
    marked = any(heading.marks for heading in grid.headings)

    def top(rank: str, who: str, label: Text, distance: str, marks: str) -> list[Text]:
        return [Text(rank), Text(who), label, Text(distance), *([Text(marks)] if marked else [])]

    names = top("", "id", Text("label"), "distance", "")
    names += [Text(row.name) for row in grid.features]
    names += [Text(row.name, "italic") for row in grid.metadata]
    prediction = Text.assemble(wording.label_text(e, e.predicted_class), ("\n(predicted)", "dim"))
    query = top("query", "", prediction, "", "")
    query += [Text(row.query, "bold") for row in rows]
    columns = [names, query]
    for place, heading in enumerate(grid.headings):
        label = Text(heading.label, _STANCE_STYLES[heading.stance])
        column = top(heading.rank, heading.id, label, heading.distance, "\n".join(heading.marks))
        columns.append(column + [_cell(row.cells[place]) for row in rows])
    return columns


def _cell(cell: Cell) -> Text:
    if cell.large:
        return Text(f"*{cell.text}", "bold yellow")
    return Text(cell.text, "dim" if cell.agrees else "")


def _width(column: list[Text], limit: int = _VALUE_WIDTH) -> int:
    return min(limit, max(cell_len(line) for text in column for line in text.plain.split("\n")))


def _pages(cases: list[list[Text]], room: int) -> list[list[list[Text]]]:
    """Split the cases over as many tables as it takes for no value to be squeezed."""
    pages: list[list[list[Text]]] = [[]]
    for column in cases:
        if pages[-1] and sum(_width(c) + _GAP for c in (*pages[-1], column)) > room:
            pages.append([])
        pages[-1].append(column)
    return pages


def _table(columns: list[list[Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column(columns[0][0], max_width=_NAME_WIDTH, overflow="fold")
    for column in columns[1:]:
        table.add_column(column[0], justify="right", max_width=_VALUE_WIDTH, overflow="fold")
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*row)
    return table
