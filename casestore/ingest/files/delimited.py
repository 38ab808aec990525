"""CSV and TSV files.

PyArrow reads the body. Where a file is irregular, Python's slower reader takes over from that
row, because it knows line numbers and refuses an unclosed quote instead of swallowing rows.
"""

from __future__ import annotations

import csv
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from casestore.errors import InputError
from casestore.ingest.files.grid import GridSource, Row, filled_rows, head, without
from casestore.ingest.files.header import HEAD_ROWS, count_expected, usual_width
from casestore.ingest.files.reading import is_gzipped, open_text, reading
from casestore.ingest.files.spellings import has_bytes
from casestore.ingest.options import LoadOptions
from casestore.ingest.sources import chunk_rows
from casestore.limits import MAX_METADATA_BYTES

_SEPARATORS = ("\t", ";", "|", ",")
_BLOCK_BYTES = 2 * 2**20
_MAYBE_SPACE = bytes([*b" \t\v\f\x1c\x1d\x1e\x1f", 0xC2, 0xE1, 0xE2, 0xE3])


class DelimitedSource(GridSource):
    def __init__(self, path: Path, options: LoadOptions, expected: Sequence[str]) -> None:
        self._path = path
        self.options = options
        csv.field_size_limit(max(csv.field_size_limit(), MAX_METADATA_BYTES))
        given = {"\\t": "\t", "tab": "\t"}.get(options.separator or "", options.separator)
        if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
            raise InputError(f"separator is {given!r}; give one character, such as ';' or 'tab'")
        self._separator = given or max(_SEPARATORS, key=lambda s: self._fit(s, expected))
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        self.usual_mark = None if self._separator == ";" else "."
        super().__init__(path.name, options, expected)

    def _fit(self, separator: str, expected: Sequence[str]) -> tuple[bool, bool, int]:
        """How well a separator explains the first rows."""
        try:
            rows = head(self._rows(separator))
        except _QuoteError:
            return False, False, 0
        width, count = usual_width(rows)
        named = any(count_expected(row, expected) for row in rows[:20] if len(row) > 1)
        return named, width > 1, count

    def rows(self) -> Iterator[Row]:
        return self._rows(self._separator)

    def _rows(self, separator: str, *, strict: bool = False) -> Iterator[Row]:
        return filled_rows(self._records(separator, strict))

    def _records(self, separator: str, strict: bool) -> Iterator[Row]:
        with open_text(self._path, self.options) as text:
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
            line = 1
            try:
                for cells in reader:
                    if line == 1 and "\0" in "".join(cells):
                        raise UnicodeError  # UTF-16 without its mark, or not text at all
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise _QuoteError(
                    f"{self._path.name}, line {line}: a quoted value does not end properly "
                    f"({error}); close the quote, and double any quotes inside it"
                ) from None

    def blocks(self) -> Iterator[list[pa.Array]]:
        first = next(islice(self.rows(), self.header.skipped, HEAD_ROWS + 1), None)
        if first is None:
            return
        done = yield from self._regular_blocks(first_line=first[0])
        if done is not None:
            rows = self._rows(self._separator, strict=True)
            yield from self.blocks_of(islice(rows, self.header.skipped + done, None))

    def _regular_blocks(self, first_line: int) -> Generator[list[pa.Array], None, int | None]:
        """Returns None at the end of the file, or the rows read before it turned irregular."""
        done = 0
        if self._separator == " ":  # a run of spaces is one separator
            return done
        step = chunk_rows(len(self.header.fields))
        with reading(self._path, self.options), suppress(pa.ArrowInvalid):
            for batch in self._arrow_batches(first_line, step):
                if any(map(_is_irregular, batch)):
                    return done
                block = _trimmed(batch)
                for start in range(0, len(block[0]), step):
                    yield [cells[start : start + step] for cells in block]
                done += len(block[0])
            return None
        return done

    def _arrow_batches(self, first_line: int, step: int) -> Iterator[list[pa.Array]]:
        names = [str(place) for place in range(len(self.header.fields))]
        compression = "gzip" if is_gzipped(self._path) else None
        reader = arrow_csv.open_csv(
            pa.input_stream(pa.OSFile(str(self._path)), compression=compression),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=first_line - 1,
                column_names=names,
                encoding=self.options.encoding or "utf8",
            ),
            arrow_csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        # Blocks are small because PyArrow reads dozens ahead; work is done on larger ones.
        waiting: list[pa.RecordBatch] = []
        for batch in reader:
            rows, size = sum(map(len, waiting)), sum(part.nbytes for part in waiting)
            if waiting and (rows + len(batch) > step or size > 16 * _BLOCK_BYTES):
                yield _joined(waiting)
                waiting = []
            waiting.append(batch)
        if waiting:
            yield _joined(waiting)


class _QuoteError(InputError):
    pass


def _joined(batches: list[pa.RecordBatch]) -> list[pa.Array]:
    return [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]


def _is_irregular(cells: pa.Array) -> bool:
    """A line break may be an unclosed quote, and PyArrow misses a quote that follows a space."""
    if not has_bytes(cells, b'\r\n"'):
        return False
    return bool(pc.any(pc.match_substring_regex(cells, r'[\r\n]|^ +"')).as_py())


def _trimmed(block: list[pa.Array]) -> list[pa.Array]:
    """Without the spaces around cells, and without blank rows."""
    block = [
        without(pc.utf8_trim_whitespace(cells), [""]) if has_bytes(cells, _MAYBE_SPACE) else cells
        for cells in block
    ]
    if all(cells.null_count for cells in block):
        filled = reduce(pc.or_, (cells.is_valid() for cells in block))
        return [cells.filter(filled) for cells in block]
    return block
