"""Tables that can be read in chunks, more than once. The ones in memory are here."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from casestore.errors import InputError, InputTypeError
from casestore.ingest import arrays
from casestore.ingest.names import difference, own_names
from casestore.schema import Column, Role

CHUNK_ROWS = 100_000
CHUNK_CELLS = 2_000_000


def chunk_rows(width: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(width, 1)))


@dataclass(frozen=True)
class Request:
    """What is known about a column before its values are read."""

    role: Role
    #: A value type, "number" or "category"; None leaves it to the content.
    type: str | None = None


class Source(ABC):
    #: Whether the column names are the user's.
    named = True
    #: Whether models that were trained on this table expect frames.
    framed = True
    index: pd.Index | None = None
    #: Columns that had no name in a header, such as the row numbers that pandas writes.
    nameless: Sequence[str] = ()

    def __init__(self, title: str, names: Sequence[str] | None, width: int, row_count: int) -> None:
        self.title = title
        self.named = names is not None
        self.names = [f"feature_{i}" for i in range(width)] if names is None else list(names)
        #: Final once `settle` has run.
        self.row_count = row_count
        self.notes: list[str] = []

    def settle(self, requests: Mapping[str, Request]) -> dict[str, Column]:
        """Decide how to read columns that are spelled as text, and return their types."""
        return {}

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """The rows in order, with at least these columns."""

    def place(self, row: int) -> str:
        """Where the user finds the row at this position."""
        if self.index is None or self.index.equals(pd.RangeIndex(self.row_count)):
            return f"row {row}"
        return f"row {row} (index {self.index[row : row + 1].tolist()[0]!r})"

    def error(self, row: int, problem: object) -> InputError:
        return InputError(f"{self.title}, {self.place(row)}, {problem}")


class FrameSource(Source):
    def __init__(self, title: str, frame: pd.DataFrame, names: Sequence[str] | None) -> None:
        super().__init__(title, names, frame.shape[1], len(frame))
        self._frame = frame.copy(deep=False)
        self._frame.columns = pd.Index(self.names, dtype=object)

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        step = chunk_rows(len(self.names))
        for start in range(0, self.row_count, step):
            yield self._frame.iloc[start : start + step]


class SparseSource(Source):
    framed = False

    def __init__(self, matrix: Any) -> None:
        super().__init__("sparse matrix", None, matrix.shape[1], matrix.shape[0])
        self._matrix = matrix.tocsr()

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        step = chunk_rows(len(self.names))
        for start in range(0, self.row_count, step):
            dense = self._matrix[start : start + step].toarray()
            yield pd.DataFrame(dense, columns=self.names, copy=False)


class SpooledSource(Source):
    """Frames that can be read only once. They wait in a nameless temporary file, because types
    are decided over all rows before any is stored."""

    def __init__(self, title: str, frames: Iterable[Any], *, ragged: bool = False) -> None:
        super().__init__(title, [], 0, 0)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, self._spool.close)
        self._offsets: list[int] = []
        for frame in frames:
            if isinstance(frame, pa.Table | pa.RecordBatch):
                frame = arrays.arrow_frame(frame)
            if not isinstance(frame, pd.DataFrame):
                raise InputTypeError(
                    f"an iterator must yield DataFrames, not {type(frame).__name__}; "
                    "pass rows as a list"
                )
            self._append(FrameSource(title, frame, own_names(frame.columns.tolist())), ragged)

    def _append(self, part: FrameSource, ragged: bool) -> None:
        added = [name for name in part.names if name not in self.names]
        lost = [name for name in self.names if name not in part.names]
        if self.names and (added or lost) and not ragged:
            raise self.error(self.row_count, f"the columns change:{difference(lost, added)}")
        self.names += added
        self.named = part.named
        self.row_count += part.row_count
        for chunk in part.chunks(part.names):
            self._offsets.append(self._spool.tell())
            pickle.dump(chunk, self._spool, pickle.HIGHEST_PROTOCOL)

    def chunks(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        for offset in self._offsets:
            self._spool.seek(offset)
            chunk = pickle.load(self._spool)
            yield chunk.assign(**{name: None for name in names if name not in chunk})


def memory_source(data: Any) -> Source:
    if isinstance(data, pd.Series):
        data = data.to_frame()
    elif isinstance(data, Mapping):
        data = arrays.columns_frame(data)
    if isinstance(data, pd.DataFrame):
        source = FrameSource("DataFrame", data, own_names(data.columns.tolist()))
        source.index = data.index
        return source
    if arrays.is_sparse(data):
        return SparseSource(data)
    if isinstance(data, Iterator | pa.RecordBatchReader):
        return SpooledSource("DataFrames", data)
    if hasattr(data, "__arrow_c_stream__"):
        table = pa.table(data)
        return FrameSource("Arrow table", arrays.arrow_frame(table), own_names(table.column_names))
    if isinstance(data, list | tuple):
        cells, names = arrays.stack_rows(data)
        return _array_source("list", cells if names else arrays.narrow_numbers(cells), names)
    if hasattr(data, "__array__"):
        return _array_source("array", arrays.plain_array(data), None)
    raise InputTypeError(
        f"cannot load a {type(data).__name__}; pass a DataFrame, an array, a list of rows or a path"
    )


def _array_source(title: str, array: Any, names: list[str] | None) -> Source:
    if array.dtype.names:
        return FrameSource(title, pd.DataFrame(array), array.dtype.names)
    if array.ndim != 2:
        raise InputError(
            f"the cases have shape {array.shape}, but need one row per case; "
            "use .reshape(len(X), -1)"
        )
    if array.dtype.kind in "OUST":
        frame = pd.DataFrame(array.astype(object, copy=False), dtype=object, copy=False)
    else:
        native = np.asarray(array, array.dtype.newbyteorder("="))
        frame = pd.DataFrame(native, copy=False)
    source = FrameSource(title, frame, names)
    source.framed = names is not None
    return source
