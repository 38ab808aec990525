"""Files whose values carry their own types: Parquet and JSON Lines."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from casestore.errors import InputError
from casestore.ingest.arrays import arrow_frame, stack_rows
from casestore.ingest.convert import CellError, as_strings
from casestore.ingest.files.grid import decide_types
from casestore.ingest.files.reading import open_text, reading
from casestore.ingest.files.spellings import DATES, NUMBERS
from casestore.ingest.files.survey import Survey
from casestore.ingest.names import refuse_repeats
from casestore.ingest.options import LoadOptions, listed
from casestore.ingest.sources import Request, Source, SpooledSource, chunk_rows
from casestore.ingest.values import NUMBER_TYPES
from casestore.schema import Column

_PARQUET_BUFFER_BYTES = 2**16


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
            super().__init__(path.name, [f.name for f in fields], 0, file.metadata.num_rows)
        refuse_repeats(self.names)
        self._width = sum(_cells_per_value(field.type) for field in fields)

    def _open(self) -> pq.ParquetFile:
        # Without a buffer, whole row groups are read at once.
        file = pa.OSFile(str(self._path))
        return pq.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        with reading(self._path), self._open() as file:
            columns = list(names) or self.names[:1]
            for batch in file.iter_batches(chunk_rows(self._width), None, columns, False):
                yield arrow_frame(batch)

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def _cells_per_value(kind: pa.DataType) -> int:
    """Lists are likely to be embeddings, of a width that the file may not declare."""
    return getattr(kind, "list_size", 500) if hasattr(kind, "value_field") else 1


class JsonSource(SpooledSource):
    """One object per line, or one array of objects."""

    def __init__(self, path: Path, options: LoadOptions) -> None:
        self._options = options
        self._lines = array("q")
        self._surveys: dict[str, Survey] = {}
        super().__init__(path.name, self._frames(path), ragged=True)
        if not self.names:
            raise InputError(f"{path.name} is empty; it needs an object for each row")

    def _frames(self, path: Path) -> Iterator[pd.DataFrame]:
        records, step = self._records(path), 100
        missing = listed(self._options.missing)
        while block := list(islice(records, step)):
            cells, names = stack_rows(block)
            frame = pd.DataFrame(cells, columns=names, dtype=object)
            yield frame.mask(frame.isin(missing), None) if missing else frame
            width = sum(len(v) if isinstance(v, list | dict) else 1 for v in cells[0])
            step = max(chunk_rows(width) // 4, 1)

    def _records(self, path: Path) -> Iterator[dict[str, Any]]:
        with open_text(path, self._options) as text:
            for number, line in enumerate(text, 1):
                if not line.strip():
                    continue
                whole_file = not self._lines and line.lstrip().startswith("[")
                parsed = _parse(path, number, line + text.read() if whole_file else line)
                for count, record in enumerate(parsed if whole_file else [parsed], 1):
                    self._lines.append(-count if whole_file else number)
                    if not isinstance(record, dict):
                        raise self.error(len(self._lines) - 1, 'expected an object, as in {"a": 1}')
                    yield record

    def place(self, row: int) -> str:
        line = self._lines[row]
        return f"line {line}" if line > 0 else f"item {-line}"

    def settle(self, requests: Mapping[str, Request]) -> dict[str, Column]:
        """Find dates, and features whose numbers are quoted, among the columns of text."""
        surveys = {
            name: Survey(name, request, self._options)
            for name, request in requests.items()
            if request.type in (None, "date", "datetime")
            or (request.role == "feature" and request.type in ("number", *NUMBER_TYPES))
        }
        start = 0
        for frame in super().chunks(list(surveys)):
            for name in list(surveys):
                if (cells := _strings(frame[name])) is None:
                    del surveys[name]
                else:
                    surveys[name].observe(cells, start)
            start += len(frame)
        for name, survey in surveys.items():
            kinds = DATES + NUMBERS if survey.request.role == "feature" else DATES
            if 2 * sum(survey.counts[kind] for kind in kinds) > survey.counts.total():
                self._surveys[name] = survey
        return decide_types(self, self._surveys, ".")

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        start = 0
        for frame in super().chunks(names):
            try:
                for name in self._surveys.keys() & names:
                    frame[name] = self._surveys[name].read(_strings(frame[name])).array
            except CellError as error:
                raise self.error(start + error.row, error) from None
            start += len(frame)
            yield frame


def _strings(values: pd.Series) -> pa.Array | None:
    gaps = values.isna() | values.isin([""])
    return pa.nulls(len(values), pa.string()) if gaps.all() else as_strings(values.mask(gaps, None))


def _parse(path: Path, line: int, text: str) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{path.name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}); "
            "write one complete object on each line"
        ) from None
