"""Files as sources of rows, by their extension."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from casestore.errors import InputError
from casestore.ingest.files.delimited import DelimitedSource
from casestore.ingest.files.reading import format_of, reading
from casestore.ingest.files.records import JsonSource, ParquetSource
from casestore.ingest.files.sheets import SheetSource
from casestore.ingest.options import LoadOptions
from casestore.ingest.sources import Source


def open_file(
    location: str | os.PathLike[str], options: LoadOptions, expected: Sequence[str]
) -> Source:
    """`expected` are names that the header should have, which tells it from a title."""
    path = Path(location).expanduser()
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{location} {problem}; give the path of a file on this computer")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"decimal is {options.decimal!r}; choose '.' or ','")
    with reading(path, options):
        match format_of(path):
            case ".parquet" | ".pq":
                return ParquetSource(path)
            case ".jsonl" | ".ndjson" | ".json":
                return JsonSource(path, options)
            case ".xlsx" | ".xlsm" | ".xls" | ".xlsb" | ".ods":
                return SheetSource(path, options, expected)
            case ".zip" | ".bz2" | ".xz" | ".zst" | ".pkl" | ".npy" | ".npz" | ".feather":
                raise InputError(
                    f"{path.name} is not in a format that casestore reads; "
                    "unpack it, or save it as CSV, Parquet, JSON Lines or xlsx"
                )
        return DelimitedSource(path, options, expected)
