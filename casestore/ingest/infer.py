"""The schema of a table: inferred on a first load, checked against the options on later ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import pandas as pd

from casestore.errors import InputError
from casestore.ingest.options import LoadOptions
from casestore.ingest.profile import NATURAL_DTYPES, Profile, are_strays
from casestore.ingest.roles import Input, Roles, align_values
from casestore.ingest.sources import Request, Source, SparseSource
from casestore.ingest.values import NUMBER_TYPES, ORDERED_TYPES, show
from casestore.limits import MAX_KEY_BYTES, MAX_METADATA_COLUMNS, MAX_WIDTH
from casestore.schema import Column, Schema, Task, ValueType

_ALWAYS_KEEP_TEXT = ("decimal", "datetime", "duration")
_FEW_VALUES = 20
#: Text with more distinct values than this share of the rows names cases instead of grouping them.
_IDENTIFIER_SHARE = 0.6


def decide_schema(
    source: Source, roles: Roles, options: LoadOptions, stored: Schema | None
) -> Schema:
    if options.task not in (None, "classification", "regression"):
        raise InputError(f"task is {options.task!r}; choose 'classification' or 'regression'")
    known = {column.name: column for column in stored.columns} if stored else {}
    requests = {i.key: _request(i, known.get(i.name)) for i in roles.inputs if i.key is not None}
    settled = source.settle(requests)
    align_values(roles.inputs, source)
    if not source.row_count and stored is None:
        raise InputError(f"{source.title} has no rows; a case set needs at least one case")
    new = [item for item in roles.inputs if item.name not in known]
    profiles = _profiles(source, new, settled)
    columns = tuple(_column(i, source, settled.get(i.key or ""), profiles[i.name]) for i in new)
    if stored is None:
        label = next(column for column in columns if column.role == "label")
        declared = next(item.declared for item in new if item.role == "label")
        task = _task(label, profiles[label.name], source.row_count, options.task, declared)
        sparse = isinstance(source, SparseSource)
        schema = Schema(columns, task, roles.named, source.framed, roles.input_width, sparse=sparse)
    else:
        _refuse_changes(roles.inputs, known, options.task, stored)
        schema = replace(stored, columns=stored.columns + columns) if columns else stored
    _check_limits(schema)
    if stored is None and not schema.features and not schema.embeddings:
        source.notes.append(
            "There is no feature, so only Embeddings of the metadata can compare these cases."
        )
    return schema


def input_chunks(
    source: Source, inputs: Sequence[Input]
) -> Iterator[tuple[int, pd.DataFrame, dict[str, Any]]]:
    """Each chunk's first position, its frame, and its share of the values passed beside it."""
    start = 0
    for frame in source.chunks([item.key for item in inputs if item.key is not None]):
        stop = start + len(frame)
        yield start, frame, {i.name: i.values[start:stop] for i in inputs if i.key is None}
        start = stop


def stored_request(column: Column) -> Request:
    return Request(column.role, column.type)


def _request(item: Input, stored: Column | None) -> Request:
    return stored_request(stored) if stored else Request(item.role, item.declared)


def _profiles(
    source: Source, inputs: list[Input], settled: dict[str, Column]
) -> dict[str, Profile]:
    profiles = {item.name: Profile(item.name, item.role) for item in inputs}
    unread = []
    for item in inputs:
        column = settled.get(item.key or "")
        if item.role == "embedding":
            continue
        if item.key is None:
            profiles[item.name].add(item.values)
        elif column is None or (
            column.type in NUMBER_TYPES
            if item.role == "label"
            else item.role == "feature" and column.type == "text"
        ):
            unread.append(item)
    if unread:
        for _, frame, _ in input_chunks(source, unread):
            for item in unread:
                profiles[item.name].add(frame[item.key])
    return profiles


def _column(item: Input, source: Source, settled: Column | None, profile: Profile) -> Column:
    weight = 1.0 if item.weight is None else item.weight
    if item.role == "embedding":
        width = _embedding_width(item, source)
        return Column(item.name, item.role, "float", dtype="float32", weight=weight, width=width)
    column = settled or _with_declared_type(profile.column(), item.declared)
    keeps_text = column.keeps_text or column.type in _ALWAYS_KEEP_TEXT
    column = replace(
        column, name=item.name, role=item.role, position=item.position, keeps_text=False
    )
    if item.role != "feature":
        return column
    if item.declared == "text" or (item.declared is None and _is_metadata(item, profile, source)):
        return replace(column, role="metadata")
    categorical = column.type not in ORDERED_TYPES or item.declared == "category"
    categorical |= column.levels is not None and item.declared is None
    return replace(
        column, categorical=categorical, keeps_text=keeps_text and not categorical, weight=weight
    )


def _with_declared_type(column: Column, declared: str | None) -> Column:
    if declared in (None, "category", column.type):
        return column
    if (declared, column.type) == ("date", "datetime") or (
        declared == "number" and column.type in NUMBER_TYPES
    ):
        return column
    if declared == "text" and column.type == "json" and column.role not in ("label", "id"):
        return column
    own = cast(ValueType, "float" if declared == "number" else declared)
    dtype = NATURAL_DTYPES.get(own, "object")
    return Column(column.name, column.role, own, keeps_text=column.keeps_text, dtype=dtype)


def _is_metadata(item: Input, profile: Profile, source: Source) -> bool:
    """Whether a would-be feature cannot group cases. If so, the load report says why."""
    counts = profile.counts
    numbers = sum(counts[own] for own in NUMBER_TYPES)
    if profile.first_text and are_strays(counts["text"], numbers):
        row, text = profile.first_text
        raise source.error(
            row,
            f"column {item.name!r}: {show(text)} is text in a column of numbers; correct it, "
            f"or pass types={{{item.name!r}: 'category'}}",
        )
    distinct = int(profile.distinct)
    if item.weight is not None or profile.is_categorical:
        return False
    if counts["json"]:
        reason = "holds nested values"
    elif profile.longest > MAX_KEY_BYTES:
        reason = "holds long text"
    elif distinct > max(_FEW_VALUES, _IDENTIFIER_SHARE * source.row_count):
        reason = f"looks like an identifier ({min(distinct, source.row_count):,} distinct values)"
    else:
        return False
    source.notes.append(
        f"{item.name!r} {reason}, so it is metadata; give it a type to make it a feature."
    )
    return True


def _embedding_width(item: Input, source: Source) -> int:
    _, frame, beside = next(input_chunks(source, [item]))
    first = next(iter(beside[item.name] if item.key is None else frame[item.key]))
    if isinstance(first, str) or not hasattr(first, "__len__") or not len(first):
        raise source.error(0, f"column {item.name!r}: {show(first)} is not a list of numbers")
    return len(first)


def _task(
    label: Column, profile: Profile, rows: int, chosen: Task | None, declared: str | None
) -> Task:
    if chosen == "regression" and label.type not in NUMBER_TYPES:
        raise InputError(
            f"regression needs a numeric label, and {label.name!r} is {label.type}; "
            "correct it, or use task='classification'"
        )
    if chosen:
        return chosen
    if label.type not in NUMBER_TYPES or label.levels is not None or declared == "category":
        return "classification"
    distinct = int(profile.distinct)
    if profile.fractional:
        continuous = distinct > _FEW_VALUES or (distinct > rows / 2 and rows > _FEW_VALUES)
    else:
        continuous = distinct > 100 and distinct > rows / 4
    return "regression" if continuous else "classification"


def _refuse_changes(
    inputs: list[Input], known: dict[str, Column], task: Task | None, stored: Schema
) -> None:
    changes = [f"task is {stored.task}"] if task not in (None, stored.task) else []
    for item in inputs:
        column = known.get(item.name)
        if column and item.weight not in (None, column.weight):
            changes.append(f"{item.name!r} has weight {column.weight:g}")
        if column and item.declared and item.declared not in _declarations(column):
            changes.append(
                f"{item.name!r} is {'a category' if column.categorical else column.type}"
            )
    if changes:
        raise InputError(
            f"the options conflict with the case set, where {' and '.join(changes)}; "
            "leave them out, or load into a new case set"
        )


def _declarations(column: Column) -> set[str]:
    """The `types` settings that could have produced this column."""
    if column.categorical:
        return {"category"}
    fitting: set[str] = {column.type}
    if column.role != "feature":
        fitting |= {"category", "text"} if column.role == "metadata" else {"category"}
    if column.type in NUMBER_TYPES:
        fitting.add("number")
    return fitting | {"date"} if column.type == "datetime" else fitting


def _check_limits(schema: Schema) -> None:
    if not schema.features and not schema.embeddings and not schema.metadata:
        raise InputError("no feature is left to compare cases by; add or declare one")
    width = max([len(schema.features), *(column.width for column in schema.embeddings)])
    if width > MAX_WIDTH:
        raise InputError(f"{width:,} dimensions exceed the limit of {MAX_WIDTH:,}; reduce them")
    if len(schema.metadata) > MAX_METADATA_COLUMNS:
        raise InputError(
            f"{len(schema.metadata):,} metadata columns exceed the limit of "
            f"{MAX_METADATA_COLUMNS:,}; ignore some, or nest them in one"
        )
    for column in schema.columns:
        if not column.name.isprintable() and any(
            letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in column.name
        ):
            raise InputError(f"the column name {column.name!r} cannot be stored; rename it")
