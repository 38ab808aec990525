"""A sheet of a workbook. Cells are read as text, since people type numbers and dates as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from casestore.errors import InputError
from casestore.ingest.files.grid import GridSource, Row, filled_rows, head
from casestore.ingest.files.header import count_expected
from casestore.ingest.names import match_names, name_list
from casestore.ingest.options import LoadOptions
from casestore.ingest.values import EXACT_INTEGERS


class SheetSource(GridSource):
    unit = "row"

    def __init__(self, path: Path, options: LoadOptions, expected: Sequence[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with CalamineWorkbook.from_path(str(path)) as book:
                names = book.sheet_names
                name = _choose_sheet(book, options.sheet, expected)
                self._sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        except CalamineError as error:
            raise InputError(
                f"cannot read {path.name}: {error}; save it again as xlsx, without a password"
            ) from None
        super().__init__(path.name, options, expected)
        if len(names) > 1 and options.sheet is None:
            self.notes.append(f"Read only the sheet {name!r}; the sheet option chooses another.")

    def rows(self) -> Iterator[Row]:
        return _rows(self._sheet)


def _choose_sheet(book: Any, wanted: str | int | None, expected: Sequence[str]) -> str:
    names: list[str] = book.sheet_names
    if wanted is None:

        def fit(name: str) -> tuple[int, bool]:
            rows = head(_rows(book.get_sheet_by_name(name, load_merged_cells=False)))
            return max((count_expected(r, expected) for r in rows[:20]), default=0), len(rows) > 1

        return max(names, key=fit) if len(names) > 1 else names[0]
    if found := match_names([str(wanted)], names):
        return names[found[str(wanted)]]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"the workbook has no sheet {wanted!r}; choose from {name_list(names)}")


def _rows(sheet: Any) -> Iterator[Row]:
    rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    return filled_rows(enumerate(([_text(cell) for cell in row] for row in rows), 1))


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(getattr(cell, "value", cell))  # an error cell reads as shown, such as #DIV/0!
    if cell.is_integer() and abs(cell) < EXACT_INTEGERS:
        return str(int(cell))
    # A fourth decimal keeps a true number such as 1.234 from looking like grouped digits.
    text = repr(cell)
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
