"""Which column plays which part, from the options and from a stored schema."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from casestore.errors import InputError, InputTypeError
from casestore.ingest import arrays
from casestore.ingest.names import difference, find_name, match_names, refuse_repeats
from casestore.ingest.options import LoadOptions, listed
from casestore.ingest.sources import Source
from casestore.schema import Role, Schema

DECLARED_TYPES = (
    "number", "category", "boolean", "date", "datetime", "duration", "text",
    "integer", "float", "decimal",
)  # fmt: skip
_HEAVIEST = 10**9  # leaves room in float32 for the squares of weighted outliers


@dataclass
class Input:
    """One column to store, and where its values come from."""

    name: str
    role: Role
    #: Its name in the source, or None if its values were passed beside the table.
    key: str | None = None
    values: Any = None
    position: int | None = None
    declared: str | None = None
    weight: float | None = None


@dataclass
class Roles:
    inputs: list[Input] = field(default_factory=list)
    input_width: int = 0
    named: bool = True


def assign_roles(source: Source, options: LoadOptions, stored: Schema | None) -> Roles:
    inputs = _named_by_options(source, options)
    ignored = {find_name(name, source.names, "ignore") for name in _own(options.ignore, options)}
    keys = [item.key for item in inputs if item.key is not None]
    if twice := [key for key in keys if key in ignored or keys.count(key) > 1]:
        raise InputError(f"column {twice[0]!r} is given two roles; name it in one option only")
    rest = [Input(name, "feature", name) for name in source.names if name not in keys]
    if stored is None:
        for item in rest:
            if item.name in source.nameless:
                item.role = "metadata"
                source.notes.append(f"{item.name!r} has no name in the header; it is metadata.")
        row = [item for item in rest if item.role == "feature"]
        for position, item in enumerate(row):
            item.position = position
    else:
        row = rest
    _rename(row, options.feature_names, source)
    ignored |= {i.key for i in row if i.key and i.name in listed(options.ignore)}
    kept = [item for item in rest if item.key not in ignored]
    named = source.named or options.feature_names is not None
    if stored is None:
        inputs = _name_keys(kept + inputs)
    else:
        inputs = _match_stored(kept, inputs, stored, source, named, len(ignored))
    refuse_repeats([item.name for item in inputs])
    _declare(inputs, options, ignored)
    if not any(item.role == "label" for item in inputs):
        raise InputError("the cases need a label; pass label= with a column name or the values")
    return Roles(inputs, len(row), named)


def _own(names: Any, options: LoadOptions) -> list[str]:
    """The names that refer to the source's columns rather than to `feature_names`."""
    return [name for name in listed(names) if name not in listed(options.feature_names)]


def _named_by_options(source: Source, options: LoadOptions) -> list[Input]:
    inputs = []
    keys: tuple[tuple[Role, Any], ...] = (("label", options.label), ("id", options.id))
    for role, option in keys:
        if isinstance(option, int) and 0 <= option < len(source.names) and not source.named:
            option = source.names[option]
        if not isinstance(option, str):
            if option is not None:
                inputs.append(Input("", role, values=arrays.unwrap_rows(option)))
        elif source.index is not None and option == source.index.name not in source.names:
            inputs.append(Input(option, role, values=source.index))
        else:
            key = find_name(option, source.names, role)
            inputs.append(Input(key, role, key))
    groups: tuple[tuple[Role, Any], ...] = (
        ("metadata", options.metadata),
        ("embedding", options.embeddings),
    )
    for role, option in groups:
        if isinstance(option, Mapping | pd.DataFrame):
            inputs += [Input(str(name), role, values=values) for name, values in option.items()]
        elif isinstance(option, np.ndarray) and option.ndim == 2 and role == "embedding":
            inputs.append(Input(role, role, values=option))
        elif option is None or (np.iterable(option) and all(isinstance(n, str) for n in option)):
            found = [find_name(name, source.names, role) for name in listed(option)]
            inputs += [Input(key, role, key) for key in dict.fromkeys(found)]
        else:
            raise InputTypeError(f"{role} must be column names, or a mapping from name to values")
    return inputs


def _rename(row: list[Input], feature_names: Any, source: Source) -> None:
    if feature_names is None:
        return
    names = listed(feature_names)
    if source.named and set(names) <= {item.name for item in row} and len(names) == len(row):
        return  # the same names in another order must not relabel the columns
    if len(names) != len(row):
        raise InputError(
            f"feature_names has {len(names)} names for {len(row)} features; give one for each"
        )
    for item, name in zip(row, names, strict=True):
        item.name = name


def _name_keys(inputs: list[Input]) -> list[Input]:
    """Name a label or id that came as bare values."""
    taken = {item.name for item in inputs}
    for item in inputs:
        if not item.name and item.key is None:
            own = getattr(item.values, "name", None)
            item.name = own if isinstance(own, str) and own and own not in taken else item.role
            while item.name in taken:
                item.name += "_"
            taken.add(item.name)
    return inputs


def _match_stored(
    rest: list[Input], given: list[Input], stored: Schema, source: Source, named: bool, ignored: int
) -> list[Input]:
    """Give each input the name and role of its stored column."""
    columns = {column.name: column for column in stored.columns}
    places = match_names(columns, [item.name for item in given])
    for name, place in places.items():
        given[place].name = name
    for item in given:
        if item.role in ("label", "id") and (item.key is None or not source.named):
            key_column = stored.label if item.role == "label" else stored.id
            item.name = key_column.name if key_column else item.name or "id"
        column = columns.get(item.name)
        if (column.role if column else "metadata") != item.role:
            now = f"is {column.role}" if column else "has no such column"
            raise InputError(
                f"{item.name!r} is given as {item.role}, but in the case set it {now}; "
                "leave the option out, or load into a new case set"
            )
    supplied = {item.name for item in given}
    wanted = [name for name in columns if name not in supplied]
    places = match_names(wanted, [item.name for item in rest])
    if not (named and stored.named) and any(name not in places for name in stored.feature_names):
        places = _match_by_position(rest, places, stored, source)
    matched = set(places.values())
    unmatched = [item.name for place, item in enumerate(rest) if place not in matched]
    unmatched = [n for n in unmatched if n not in supplied and n not in source.nameless]
    absent = [name for name in wanted if name not in places]
    missing = [name for name in absent if columns[name].role != "metadata"]
    # Ignored columns are not stored, so only their number is known.
    unstored = stored.input_width - sum(c.position is not None for c in stored.columns)
    if missing or len(unmatched) > max(unstored - ignored, 0):
        raise InputError(
            f"the columns of {source.title} differ from the case set's:"
            f"{difference(absent, unmatched)}\n"
            "Supply what is missing, and name new columns in metadata= or ignore=."
        )
    source.notes += [f"{name!r} is not in the case set and was ignored." for name in unmatched]
    source.notes += [f"Metadata {name!r} is absent; new cases have none." for name in absent]
    for name, place in places.items():
        rest[place].name, rest[place].role = name, columns[name].role
    return [rest[place] for place in places.values()] + given


def _match_by_position(
    rest: list[Input], by_name: dict[str, int], stored: Schema, source: Source
) -> dict[str, int]:
    in_row = {c.name: c.position for c in stored.columns if c.position is not None}
    others = {name: place for name, place in by_name.items() if name not in in_row}
    free = [place for place in range(len(rest)) if place not in others.values()]
    if len(free) == stored.input_width:
        return others | {name: free[position] for name, position in in_row.items()}
    if len(free) == len(stored.features):
        return others | dict(zip(stored.feature_names, free, strict=True))
    raise InputError(
        f"{source.title} has {len(free)} features and the case set has {stored.input_width}; "
        "give the same columns in the same order"
    )


def _declare(inputs: list[Input], options: LoadOptions, ignored: set[str]) -> None:
    by_name = {item.name: item for item in inputs}
    for option, mapping in (("types", options.types), ("weights", options.weights)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise InputTypeError(f"{option} must be a mapping from column name to its setting")
        for name, setting in (mapping or {}).items():
            if name in ignored:
                continue
            item = by_name[find_name(str(name), list(by_name), option)]
            if option == "weights":
                item.weight = _weight(item, setting)
            elif setting in DECLARED_TYPES:
                item.declared = str(setting)
            else:
                raise InputError(
                    f"types gives {name!r} the type {setting!r}; "
                    f"choose from {', '.join(DECLARED_TYPES)}"
                )


def _weight(item: Input, weight: Any) -> float:
    if item.role not in ("feature", "embedding"):
        raise InputError(f"weights names {item.name!r}, which is {item.role}; weigh only features")
    if not isinstance(weight, int | float | np.number) or not 0 <= weight <= _HEAVIEST:
        raise InputError(
            f"the weight of {item.name!r} is {weight!r}; give a number from 0 to {_HEAVIEST:,}"
        )
    return float(weight)


def align_values(inputs: list[Input], source: Source) -> None:
    """Check the values that were passed beside the table against its rows."""
    index = source.index
    for item in inputs:
        if item.key is not None:
            continue
        what = item.role if item.role in ("label", "id") else f"{item.role} {item.name!r}"
        given = item.values
        if item.role == "embedding" and len(getattr(given, "shape", ())) == 2:
            if given.shape[0] != source.row_count:
                raise InputError(
                    f"{what} has {given.shape[0]:,} vectors for {source.row_count:,} rows; "
                    "give one per row"
                )
            arrays.check_index(given, what, index)
            item.values = given.toarray() if arrays.is_sparse(given) else np.asarray(given)
            if not arrays.is_numeric(item.values.dtype):
                item.values = pd.Series(arrays.objects(item.values))
        else:
            item.values = arrays.aligned_series(given, source.row_count, what, index)
        if index is None and isinstance(given, pd.Series | pd.DataFrame):
            index = given.index
