"""Where results go, and records as a table, JSON Lines or CSV."""

from __future__ import annotations

import csv
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar

import typer

from casestore.cli.options import Listing
from casestore.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

_Format = TypeVar("_Format", bound=StrEnum)
# What an extension promises, whether or not a command can write it.
_FORMATS = {".jsonl": "json", ".ndjson": "json", ".htm": "html"} | {
    f".{name}": name for name in ("json", "csv", "html", "tsv", "xlsx", "parquet", "pdf", "gz")
}


def say(text: str) -> None:
    from casestore.present.values import printable

    print(printable(text))


def terminal_width() -> int | None:
    """None if the output is redirected, where lines stay whole."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def console(file: TextIO | None = None) -> Console:
    from rich.console import Console

    class PlainConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return PlainConsole(file=file, markup=False, emoji=False, highlight=False)


def format_for(path: Path | None, default: _Format) -> _Format:
    """The format that the file's extension stands for, among those of the default's kind."""
    name = _FORMATS.get(path.suffix.lower(), default) if path else default
    try:
        return type(default)(name)
    except ValueError:
        raise typer.BadParameter(
            f"This command writes no {name} files. The formats are {', '.join(type(default))}.",
            param_hint="--output",
        ) from None


@contextmanager
def writing(path: Path | None, *inputs: Path | None) -> Iterator[TextIO]:
    """Standard output, or a private file that takes the place of `path` once it is whole."""
    if path is None or str(path) == "-":
        yield sys.stdout
        return
    if path.exists() and any(read and read.exists() and path.samefile(read) for read in inputs):
        raise InputError(f"--output would overwrite the input {path}. Choose another file.")
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as device:
            yield device
        return
    target = path.resolve()
    try:
        descriptor, name = tempfile.mkstemp(".part", ".casestore-", target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def show_records(frame: pd.DataFrame, format: Listing, nothing: str) -> None:
    from casestore.cli.tables import print_table

    if format != Listing.text:
        write_records([frame], format, sys.stdout)
    elif frame.empty:
        say(nothing)
    else:
        print_table(frame)


def write_records(frames: Iterable[pd.DataFrame], format: str, file: TextIO) -> None:
    from casestore.cli.tables import records
    from casestore.present.csv_rows import spreadsheet_cell
    from casestore.present.values import strict_json

    writer = csv.writer(file, lineterminator="\n")
    for number, frame in enumerate(frames):
        if format == "json":
            file.writelines(json.dumps(strict_json(row)) + "\n" for row in records(frame))
            continue
        if number == 0:
            writer.writerow(frame.columns)
        writer.writerows(map(spreadsheet_cell, row.values()) for row in records(frame))
