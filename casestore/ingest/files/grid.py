"""Tables whose cells are text: CSV files and sheets. Read once for types and again for values."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from casestore.errors import InputError
from casestore.ingest.convert import CellError
from casestore.ingest.files.header import HEAD_ROWS, find_header
from casestore.ingest.files.survey import Survey
from casestore.ingest.options import LoadOptions, listed
from casestore.ingest.sources import Request, Source, chunk_rows
from casestore.ingest.values import show
from casestore.schema import Column

#: The number of a line or row as the user's editor shows it, and its trimmed cells.
Row = tuple[int, list[str]]


def filled_rows(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Row]:
    for number, cells in rows:
        if any(trimmed := [cell.strip() for cell in cells]):
            yield number, trimmed


def head(rows: Iterable[Row]) -> list[list[str]]:
    return [cells for _, cells in islice(rows, HEAD_ROWS)]


def without(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """The cells, with these spellings as nulls."""
    gaps = pc.is_in(cells, pa.array(spellings, cells.type))
    return pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells


def decide_types(
    source: Source, surveys: Mapping[str, Survey], usual_mark: str | None
) -> dict[str, Column]:
    """Settle the columns together, since one may show how another is to be read."""
    try:
        for survey in surveys.values():
            survey.choose_family()
        evidence = {kind for survey in surveys.values() for kind in survey.evidence()}
        columns = {name: survey.decide(evidence, usual_mark) for name, survey in surveys.items()}
    except CellError as error:
        raise source.error(error.row, error) from None
    source.notes += [note for survey in surveys.values() for note in survey.notes()]
    return columns


class GridSource(Source):
    #: What the user calls a row's number.
    unit = "line"
    #: The decimal mark that a value such as 1.234 has if nothing in the file says otherwise.
    usual_mark: str | None = "."

    def __init__(self, title: str, options: LoadOptions, expected: Sequence[str]) -> None:
        self.options = options
        rows = head(self.rows())
        self.header = find_header(title, rows, listed(options.names), expected)
        super().__init__(title, [name for name in self.header.fields if name], 0, 0)
        self.nameless = self.header.nameless
        self._surveys: dict[str, Survey] = {}
        if titles := self.header.titles:
            first, rows_word = next(filter(None, rows[0])), "row" if titles == 1 else "rows"
            self.notes.append(f"Skipped the title ({titles} {rows_word}), from {show(first)}.")

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row that is not blank, from the top of the file."""

    def blocks(self) -> Iterator[list[pa.Array]]:
        """The rows of data, as an array of trimmed cells for each field. Empty cells are null."""
        return self.blocks_of(islice(self.rows(), self.header.skipped, None))

    def blocks_of(self, rows: Iterator[Row]) -> Iterator[list[pa.Array]]:
        # Python's strings take several times the memory of Arrow's.
        step = max(chunk_rows(len(self.header.fields)) // 4, 1)
        while block := [self._fitted(row) for row in islice(rows, step)]:
            yield [
                without(pa.array(cells, pa.string()), [""]) for cells in zip(*block, strict=True)
            ]

    def _fitted(self, row: Row) -> list[str]:
        number, cells = row
        fields = self.header.fields
        if len(cells) == len(fields):
            return cells
        if any(cells[len(fields) :]) or any(fields[len(cells) :]):
            raise InputError(
                f"{self.title}, {self.unit} {number}: the field count is {len(cells)}, the "
                f"table's {len(fields)}; complete or remove the row, and quote "
                "values that contain the separator"
            )
        return (cells + [""] * len(fields))[: len(fields)]

    def place(self, row: int) -> str:
        number, _ = next(islice(self.rows(), self.header.skipped + row, None))
        return f"{self.unit} {number}"

    def _named_blocks(self, names: Iterable[str]) -> Iterator[tuple[int, int, dict[str, pa.Array]]]:
        """Each block's first position, its length, and the cells of these columns."""
        start, missing, wanted = 0, listed(self.options.missing), set(names)
        for block in self.blocks():
            named = {}
            for place, (name, cells) in enumerate(zip(self.header.fields, block, strict=True)):
                if name in wanted:
                    named[name] = without(cells, missing) if missing else cells
                elif not name and cells.null_count < len(cells):
                    row = start + int(np.argmax(cells.is_valid()))
                    raise self.error(row, f"field {place + 1} has a value but no name; name it")
            if count := len(block[0]):
                yield start, count, named
            start += count

    def settle(self, requests: Mapping[str, Request]) -> dict[str, Column]:
        self._surveys = {
            name: Survey(name, request, self.options) for name, request in requests.items()
        }
        for start, count, block in self._named_blocks(requests):
            self.row_count = start + count
            for name, cells in block.items():
                self._surveys[name].observe(cells, start)
        return decide_types(self, self._surveys, self.usual_mark)

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        rows = 0
        for start, count, block in self._named_blocks(names):
            try:
                columns = {name: self._surveys[name].read(cells) for name, cells in block.items()}
            except CellError as error:
                raise self.error(start + error.row, error) from None
            if (rows := start + count) > self.row_count:
                break
            yield pd.DataFrame(columns, index=pd.RangeIndex(count), copy=False)
        if rows != self.row_count:
            raise InputError(f"{self.title} changed while it was read; load it again")
