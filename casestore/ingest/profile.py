"""What a column holds, gathered chunk by chunk over all of its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from casestore.ingest.arrays import is_numeric
from casestore.ingest.convert import as_strings
from casestore.ingest.values import EXACT_INTEGERS, NUMBER_TYPES, is_missing, to_text, type_of
from casestore.schema import Column, Role, ValueType

_KINDS: dict[str, ValueType] = {"b": "boolean", "i": "integer", "u": "integer", "f": "float"}
NATURAL_DTYPES = {"boolean": "bool", "integer": "int64", "float": "float64"}
_KEPT_HASHES = 20_000


def are_strays(odd: int, usual: int) -> bool:
    """Whether so few values are odd that they look like mistakes rather than categories."""
    return 0 < odd <= max(1, usual // 20) and usual >= 3


class DistinctCount:
    """Exact for small counts; above that, estimated from the spacing of the smallest hashes."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)

    def add(self, distinct: Any) -> None:
        hashes = pd.util.hash_array(np.asarray(distinct), categorize=False)
        if len(self._hashes) == _KEPT_HASHES:
            hashes = hashes[hashes < self._hashes[-1]]
        self._hashes = np.union1d(self._hashes, hashes)[:_KEPT_HASHES]

    def __int__(self) -> int:
        if len(self._hashes) < _KEPT_HASHES:
            return len(self._hashes)
        return round((_KEPT_HASHES - 1) * 2.0**64 / float(self._hashes[-1]))


class Profile:
    def __init__(self, name: str, role: Role) -> None:
        self.name = name
        self.role = role
        self.counts: Counter[ValueType] = Counter()
        self.distinct = DistinctCount()
        self.longest = 0
        self.fractional = False
        #: The position and value of the first text in a column of objects.
        self.first_text: tuple[int, str] | None = None
        self._rows = 0
        self._dtypes: dict[str, None] = {}
        self._zones: set[str | None] = set()
        self._levels: dict[Any, None] | None = None
        self._ordered = False
        self._huge = False
        self._missing_is_none = False

    def add(self, values: pd.Series) -> None:
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels = values.dtype.categories
            self._levels = (self._levels or {}) | dict.fromkeys(levels.tolist())
            self._ordered = bool(values.dtype.ordered)
            self._add_values(pd.Series(levels, dtype=levels.dtype))
        else:
            self._add_values(values)
        if values.dtype == object and not self._missing_is_none:
            self._missing_is_none = any(value is None for value in values[values.isna()])
        self._rows += len(values)

    def _add_values(self, values: pd.Series) -> None:
        dtype = values.dtype
        if isinstance(dtype, pd.SparseDtype):
            return self._add_values(values.sparse.to_dense())
        if dtype.kind in _KINDS:
            self._add_numbers(
                values.to_numpy() if is_numeric(dtype) else values.dropna().to_numpy()
            )
        elif dtype.kind == "m":
            self.counts["duration"] += 1
        elif dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
            self.counts["datetime"] += 1
            self._zones.add(_zone_name(getattr(dtype, "tz", None)))
        elif (strings := as_strings(values)) is not None:
            if count := len(strings) - strings.null_count:
                self.counts["text"] += count
                self._add_keys(strings.unique().drop_null().to_numpy(zero_copy_only=False))
        else:
            self._add_objects(values.tolist())
        if self.counts or values.dtype != object:
            self._dtypes[str(dtype)] = None

    def _add_numbers(self, numbers: Any) -> None:
        kind = _KINDS.get(numbers.dtype.kind)
        if kind is None or not len(numbers) or (kind == "float" and np.isnan(numbers).all()):
            return
        self.counts[kind] += len(numbers)
        if kind == "integer" and numbers.itemsize == 8:
            self._huge |= max(int(numbers.max()), -int(numbers.min())) >= EXACT_INTEGERS
        if self.role == "label":
            distinct = pd.unique(numbers).astype(np.float64)
            self.fractional |= bool((distinct != np.floor(distinct)).any())
            self.distinct.add(distinct)

    def _add_keys(self, keys: Any) -> None:
        if self.role == "feature" and len(keys):
            self.longest = max(self.longest, max(map(len, keys)))
            self.distinct.add(keys)

    def _add_objects(self, values: Iterable[Any]) -> None:
        by_type: dict[ValueType, list[Any]] = {}
        types: dict[type, ValueType] = {}
        for row, value in enumerate(values, self._rows):
            if not is_missing(value):
                own = types.get(type(value)) or types.setdefault(type(value), type_of(value))
                by_type.setdefault(own, []).append(value)
                if own == "text" and self.first_text is None:
                    self.first_text = (row, value)
        for own, group in by_type.items():
            if own in NUMBER_TYPES:
                self._huge |= own == "integer" and max(map(abs, group)) >= EXACT_INTEGERS
                if self.role == "label":
                    self.fractional |= any(abs(v) < EXACT_INTEGERS and v % 1 for v in group)
                    self.distinct.add([float(v) for v in group if abs(v) < 1e308])
            elif own == "datetime":
                zones = {id(zone := getattr(v, "tzinfo", None)): zone for v in group}
                self._zones.update(map(_zone_name, zones.values()))
            elif own != "json":
                self._add_keys(np.array(list(map(ascii, group)), object))
            self.counts[own] += len(group)

    @property
    def is_categorical(self) -> bool:
        return self._levels is not None

    @property
    def value_type(self) -> ValueType:
        types = set(self.counts)
        if not types:
            # Nothing says what it will hold later; JSON can hold anything.
            return "json" if self.role == "metadata" else "float"
        if types <= set(NUMBER_TYPES):
            if "decimal" in types:
                return "decimal"
            return "float" if "float" in types and not self._huge else "integer"
        if len(types) > 1 or (None in self._zones and len(self._zones) > 1):
            return "json"
        return types.pop()

    def column(self) -> Column:
        own = self.value_type
        dtype = next(iter(self._dtypes)) if len(self._dtypes) == 1 else "object"
        if dtype == "object":
            dtype = NATURAL_DTYPES.get(own, dtype)
        zone = None
        if own == "datetime":
            zone = next(iter(self._zones)) if len(self._zones) == 1 else "UTC"
        column = Column(
            self.name, self.role, own, dtype=dtype, timezone=zone, keeps_text=self._huge
        )
        if self._levels is None:
            return replace(column, missing_is_none=self._missing_is_none and dtype == "object")
        levels = tuple(dict.fromkeys(str(to_text(column, level)) for level in self._levels))
        return replace(column, dtype="category", levels=levels, ordered=self._ordered)


def _zone_name(zone: tzinfo | None) -> str | None:
    """A name that pandas can turn back into the zone; failing that, UTC keeps the instant."""
    if zone is None:
        return None
    try:
        pd.Timestamp(0, tz=str(zone))
    except (KeyError, ValueError, OSError):
        return "UTC"
    return str(zone)
