"""What a user can say about a table that its content does not."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from casestore.errors import InputTypeError
from casestore.schema import Task


@dataclass
class LoadOptions:
    #: A column name, or one value per row.
    label: Any = None
    id: Any = None
    #: Column names, a mapping from name to one value per row, or a frame.
    metadata: Any = None
    #: Columns that are not stored.
    ignore: Sequence[str] | str | None = ()
    #: Column name to a key of `casestore.ingest.roles.DECLARED_TYPES`.
    types: Mapping[str, str] | None = None
    weights: Mapping[str, float] | None = None
    feature_names: Any = None
    #: A mapping from name to an (n, width) array, or names of columns that hold lists.
    embeddings: Any = None
    task: Task | None = None
    #: What provenance records as the source, in place of the file's name or the kind of object.
    source: str | None = None

    #: The column names of a file without a header.
    names: Sequence[str] | None = None
    separator: str | None = None
    #: The decimal mark: "." or ",".
    decimal: str | None = None
    #: A `strptime` format, such as "%d/%m/%Y".
    date_format: str | None = None
    #: Further spellings of a missing value. They apply to text columns too.
    missing: Sequence[str] | str | None = ()
    encoding: str | None = None
    #: The name of a workbook's sheet, or its number counted from 1.
    sheet: str | int | None = None


def refuse_unknown(given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InputTypeError(f"There is no option {name}=. The options are {', '.join(known)}.")


def load_options(**given: Any) -> LoadOptions:
    """The options from a caller's keywords."""
    refuse_unknown(given, [field.name for field in fields(LoadOptions)])
    return LoadOptions(**given)


def listed(option: Any) -> list[str]:
    """An option that takes one string or several, as a list."""
    if option is None:
        return []
    return [option] if isinstance(option, str) else [str(item) for item in option]
