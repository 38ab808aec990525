"""Opening files, and the one place where their readers' errors become ours."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from casestore.errors import InputError
from casestore.ingest.options import LoadOptions


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str:
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


@contextmanager
def open_text(path: Path, options: LoadOptions) -> Iterator[IO[str]]:
    """The file's text, with its line ends as they are and without a byte-order mark."""
    encoding = options.encoding or "utf-8"
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"the encoding {encoding!r} is unknown; try 'cp1252' or 'utf-16'"
        ) from None
    opener = gzip.open if is_gzipped(path) else open
    with reading(path, options), opener(path, "rt", encoding=encoding, newline="") as text:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text


@contextmanager
def reading(path: Path, options: LoadOptions | None = None) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        encoding = (options and options.encoding) or "UTF-8"
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {bytes(error.object[max(error.start - 20, 0) : error.end + 10])!r}"
        raise InputError(
            f"{path.name} is not {encoding} text{near}; save it as UTF-8, or name its encoding "
            "with the encoding option, such as 'cp1252' or 'utf-16'"
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(
            f"cannot read {path.name}: {error}; check that it is complete, readable and in the "
            "format that its extension says"
        ) from None
