"""One column of text: tally how all its cells are spelled, decide its type, then read it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from casestore.ingest.convert import CellError
from casestore.ingest.files import dates, spellings
from casestore.ingest.files.spellings import DATES, INTEGERS, NUMBERS, UNSURE_NUMBERS, Kind
from casestore.ingest.options import LoadOptions
from casestore.ingest.profile import NATURAL_DTYPES, are_strays
from casestore.ingest.sources import Request
from casestore.ingest.values import NUMBER_TYPES, show
from casestore.schema import Column, ValueType

_FAMILIES = {"number": NUMBERS, "boolean": (Kind.TRUTH,), "date": DATES}
_FAMILY_OF = dict.fromkeys(("number", *NUMBER_TYPES), "number")
_FAMILY_OF |= {"boolean": "boolean", "date": "date", "datetime": "date"}
#: After this many words, and more words than anything else, a column is text whatever follows.
_ENOUGH_WORDS = 10_000


class Survey:
    def __init__(self, name: str, request: Request, options: LoadOptions) -> None:
        self.name = name
        self.request = request
        self.counts: Counter[Kind] = Counter()
        self.markers: Counter[str] = Counter()
        self.family = "text"
        self._options = options
        #: The position and text of the first cell of each kind.
        self._first: dict[Kind, tuple[int, str]] = {}
        self._units: Counter[str] = Counter()
        self._first_unit: tuple[int, str] | None = None
        self._clock: set[str] = set()
        self._mark = "."
        self._day_first = True
        self._type: ValueType = "text"

    def observe(self, cells: pa.Array, start: int) -> None:
        words = self.counts[Kind.WORD]
        if self.request.type not in (None, "category", *_FAMILY_OF) or cells.null_count == len(
            cells
        ):
            return
        if words > max(_ENOUGH_WORDS, self.counts.total() / 2):
            return
        kind = None if self._options.date_format else spellings.plain_kind(cells)
        if kind is not None and self.counts[kind]:
            self.counts[kind] += len(cells) - cells.null_count
            return
        coded = cells.dictionary_encode()
        kinds, moments = spellings.classify(coded.dictionary, self._options.date_format)
        if self.request.role == "label":  # a class may well be called None
            kinds[spellings.is_among(coded.dictionary, ("none",))] = Kind.WORD
        codes = coded.indices.fill_null(-1).to_numpy()
        repeats = np.bincount(codes[codes >= 0])

        def first(chosen: np.ndarray) -> tuple[int, str]:
            code = int(chosen.argmax())  # the dictionary is in order of appearance
            return start + int((codes == code).argmax()), coded.dictionary[code].as_py()

        for kind in map(Kind, np.unique(kinds).tolist()):
            self.counts[kind] += int(repeats[kinds == kind].sum())
            self._first.setdefault(kind, first(kinds == kind))
        for code in np.flatnonzero(kinds == Kind.MARKER):
            self.markers[coded.dictionary[code].as_py()] += int(repeats[code])
        with_unit = np.isin(kinds, NUMBERS) & spellings.matches(coded.dictionary, spellings.UNIT)
        for code in np.flatnonzero(with_unit):
            unit = "".join(re.findall(spellings.UNIT, coded.dictionary[code].as_py()))
            self._units[unit] += int(repeats[code])
            self._first_unit = self._first_unit or first(with_unit)
        signs = {"time": ":", "zone": f":.*{dates.ISO_ZONE}$", "nanoseconds": r"\.\d{7}"}
        self._clock |= {s for s, regex in signs.items() if spellings.matches(moments, regex).any()}

    def _total(self, kinds: Iterable[Kind]) -> int:
        return sum(self.counts[kind] for kind in kinds)

    def _error(self, kinds: Iterable[Kind], problem: str) -> CellError:
        row, text = min(self._first[kind] for kind in kinds if kind in self._first)
        return CellError(f"column {self.name!r}: {show(text)} {problem}", row)

    def choose_family(self) -> None:
        """Decide between numbers, truths, dates and text."""
        role, wanted = self.request.role, _FAMILY_OF.get(self.request.type or "")
        family = wanted or max(_FAMILIES, key=lambda name: self._total(_FAMILIES[name]))
        usual = self._total(_FAMILIES[family])
        odd = [kind for kind in self.counts if kind not in (*_FAMILIES[family], Kind.MARKER)]
        as_text = f"pass types={{{self.name!r}: 'category'}}"
        if role == "id":
            # Only ids that would be written back the same may become numbers.
            plain = set(self.counts) <= {Kind.WHOLE, Kind.LONG} and not self._units
            self.family = "number" if plain and wanted in (None, "number") and usual else "text"
            self.family = "date" if wanted == "date" and not odd else self.family
        elif wanted:
            if odd and wanted != "boolean":  # yes, no, 0 and 1 are read value by value
                raise self._error(odd, f"is not a {family}; correct it, or name it in missing=")
            self.family = family
        elif odd:
            if role != "metadata" and not self.request.type and are_strays(self._total(odd), usual):
                raise self._error(
                    odd,
                    f"is not a {family} like the rest; fix it, list it in missing=, or {as_text}",
                )
        elif usual and not self._is_code():
            self.family = family
        elif not self.counts and role == "feature" and not self.request.type:
            self.family = "number"
        uneven = len(self._units) > 1 or 0 < self._units.total() < usual
        if self.family == "number" and uneven and self._first_unit:
            row, text = self._first_unit
            problem = f"{show(text)} has a unit that other values lack; use one unit, or {as_text}"
            raise CellError(f"column {self.name!r}: {problem}", row)

    def _is_code(self) -> bool:
        """Digits that would not survive as a number, such as 007 or a telephone number."""
        only_digits = set(self.counts) <= {*INTEGERS, Kind.MARKER}
        if self.request.role != "feature" or self.request.type:
            signed = self._first.get(Kind.SPACED, (0, ""))[1].startswith("+")
            if self._units or (signed and only_digits and self.request.role == "metadata"):
                return True
        return only_digits and Kind.PADDED in self.counts

    def evidence(self) -> set[Kind]:
        """What this column shows about how the file writes numbers and dates."""
        return set(self.counts) if self.family != "text" else set()

    def decide(self, file_evidence: Collection[Kind], usual_mark: str | None) -> Column:
        """Settle ambiguous spellings. `usual_mark` is the decimal mark that the format implies."""
        own: ValueType = "text"
        dtype = "str"
        if self.family == "number":
            self._mark = self._choose_mark(file_evidence, usual_mark)
            grouped = Kind.COMMA_OR_GROUP if self._mark == "." else Kind.POINT_OR_GROUP
            whole = self.counts and set(self.counts) <= {*INTEGERS, grouped, Kind.MARKER}
            own = "integer" if whole or Kind.LONG in self.counts else "float"
            if self.request.type in ("float", "decimal"):
                own = "float" if self.request.type == "float" else "decimal"
        elif self.family == "date":
            self._day_first = self._choose_order(file_evidence)
            timed = "time" in self._clock or self.request.type == "datetime"
            own = "datetime" if timed else "date"
            dtype = f"datetime64[{self._unit}{', UTC' if 'zone' in self._clock else ''}]"
        elif self.family == "boolean":
            own = "boolean"
        elif self.request.type == "duration":
            own, dtype = "duration", "timedelta64[ns]"
        self._type = own
        return Column(
            self.name,
            self.request.role,
            own,
            keeps_text=self.family == "number" and Kind.LONG in self.counts,
            dtype="object" if own == "decimal" else NATURAL_DTYPES.get(own, dtype),
            timezone="UTC" if own == "datetime" and "zone" in self._clock else None,
        )

    @property
    def _unit(self) -> str:
        return "ns" if "nanoseconds" in self._clock else "us"

    def _choose_mark(self, file_evidence: Collection[Kind], usual_mark: str | None) -> str:
        kinds = {".": Kind.POINT, ",": Kind.COMMA}
        own = sorted(
            (m for m in kinds if self.counts[kinds[m]]), key=lambda m: -self.counts[kinds[m]]
        )
        elsewhere = [mark for mark, kind in kinds.items() if kind in file_evidence]
        mark = self._options.decimal or next(iter(own), None)
        if mark is None and len(elsewhere) == 1:
            mark = elsewhere[0]
        if mark is None and Kind.COMMA_OR_GROUP not in self.counts:
            mark = usual_mark
        if mark is None and self._total(UNSURE_NUMBERS):
            raise self._error(
                UNSURE_NUMBERS,
                "could have decimals or thousands; pass decimal='.' or decimal=','",
            )
        if other := [kinds[found] for found in own if found != mark]:
            raise self._error(other, f"does not use the decimal mark {mark!r}; write all alike")
        return mark or "."

    def _choose_order(self, file_evidence: Collection[Kind]) -> bool:
        orders = (Kind.DAY_FIRST, Kind.MONTH_FIRST)
        own = [kind for kind in orders if self.counts[kind]]
        if len(own) == 2:
            rarer = min(own, key=lambda kind: self.counts[kind])
            raise self._error(
                [rarer], "has day and month in another order than the rest; correct it"
            )
        found = own or [kind for kind in orders if kind in file_evidence]
        if len(found) != 1 and self.counts[Kind.EITHER_FIRST]:
            raise self._error(
                [Kind.EITHER_FIRST],
                "could have the day or the month first; "
                "pass date_format, such as '%d/%m/%Y' or '%m/%d/%Y'",
            )
        return found != [Kind.MONTH_FIRST]

    def notes(self) -> list[str]:
        notes = []
        if self.family != "text" and self.markers:
            spelled = ", ".join(map(repr, self.markers))
            notes.append(
                f"{self.name!r}: read {spelled} as missing ({self.markers.total():,} in all)."
            )
        if self.family == "number" and self._units:
            notes.append(f"{self.name!r}: read as numbers, without the {min(self._units)}.")
        if self.family == "text" and self.request == Request("feature") and self._total(NUMBERS):
            notes.append(f"{self.name!r} has codes or words among its numbers, so it is text.")
        return notes

    def read(self, cells: pa.Array) -> pd.Series:
        if self.family != "text" and self.markers:
            cells = pc.if_else(spellings.is_among(cells, spellings.MARKERS), None, cells)
        if self.family == "number":
            return self._read_numbers(cells)
        if self.family == "date":
            return self._read_dates(cells)
        return pd.Series(pd.arrays.ArrowExtensionArray(cells))

    def _read_numbers(self, cells: pa.Array) -> pd.Series:
        exact = self._type == "decimal" or Kind.LONG in self.counts
        target = pa.int64() if self._type == "integer" else pa.float64()
        numbers = spellings.try_cast(cells, target) if self._mark == "." and not exact else None
        if numbers is None:
            cells = spellings.number_texts(cells, self._mark)
            numbers = None if exact else spellings.try_cast(cells, target)
        if numbers is None:
            return pd.Series(cells.to_pylist(), dtype=object)
        return pd.Series(numbers.to_numpy(zero_copy_only=False), copy=False)

    def _read_dates(self, cells: pa.Array) -> pd.Series:
        date_format = self._options.date_format
        if date_format or not spellings.is_iso(cells.drop_null()).all():
            coded = cells.dictionary_encode()
            side = 0 if self._day_first else 1
            iso = [dates.readings(text, date_format)[side] for text in coded.dictionary.to_pylist()]
            cells = pc.coalesce(pa.array(iso, cells.type).take(coded.indices), cells)
        target = pa.timestamp(self._unit, "UTC" if "zone" in self._clock else None)
        moments = spellings.try_cast(cells, target)
        if moments is not None:
            return moments.to_pandas()
        row = next(r for r in range(len(cells)) if not spellings.try_cast(cells[r : r + 1], target))
        problem = "lacks a UTC offset or " * ("zone" in self._clock) + "is not a real date"
        raise CellError(f"column {self.name!r}: {cells[row].as_py()!r} {problem}; correct it", row)
