"""The ways in which a cell of text can spell a number, a truth, a date or a gap."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from casestore.ingest.files import dates


class Kind(IntEnum):
    WORD = auto()
    MARKER = auto()  # NA
    TRUTH = auto()  # TRUE
    WHOLE = auto()  # 12
    PADDED = auto()  # 012
    LONG = auto()  # more digits than float64 holds
    SPACED = auto()  # 12 345, +12, (12)
    EXPONENT = auto()  # 1e5
    POINT = auto()  # 1,234.5
    COMMA = auto()  # 1.234,5
    POINT_OR_GROUP = auto()  # 1.234
    COMMA_OR_GROUP = auto()  # 1,234
    DATE = auto()  # 2024-01-31
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_FIRST = auto()  # 01/02/2024


INTEGERS = (Kind.WHOLE, Kind.PADDED, Kind.LONG, Kind.SPACED)
UNSURE_NUMBERS = (Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP)
NUMBERS = (*INTEGERS, Kind.EXPONENT, Kind.POINT, Kind.COMMA, *UNSURE_NUMBERS)
DATES = (Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST)
#: Missing in a column of numbers, truths or dates. In a column of text they are words.
MARKERS = ("?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", ".", "\\n")
UNIT = "[$€£¥₹%]"

_EXACT_DIGITS = 15
_GROUP_SPACE = "[ '\u2019]"
_EXPONENT = r"([eE][+-]?\d+)?"


def _decimal(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{2,3}})*{group}\d{{3}}|({_GROUP_SPACE}\d{{3}})+)"
    return rf"[+-]?(({grouped}|\d+)({mark}\d*)?|{mark}\d+){_EXPONENT}"


# The first pattern that fits decides.
_NUMBER_PATTERNS = (
    (Kind.PADDED, r"0\d+"),
    (Kind.LONG, rf"-?\d{{{_EXACT_DIGITS + 1},}}"),
    (Kind.WHOLE, r"-?\d+"),
    (Kind.SPACED, rf"\+\d+|[+-]?[1-9]\d{{0,2}}({_GROUP_SPACE}\d{{3}})+"),
    (Kind.EXPONENT, r"[+-]?(\d+[eE][+-]?\d+|(?i:inf|infinity))"),
    (Kind.POINT_OR_GROUP, r"[+-]?[1-9]\d{0,2}\.\d{3}"),
    (Kind.COMMA_OR_GROUP, r"[+-]?[1-9]\d{0,2},\d{3}"),
    (Kind.POINT, _decimal(r"\.", ",")),
    (Kind.COMMA, _decimal(",", r"\.")),
)


def matches(strings: pa.Array, pattern: str) -> NDArray[Any]:
    return _mask(pc.match_substring_regex(strings, pattern))


def _mask(truths: pa.Array) -> NDArray[Any]:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def is_among(strings: pa.Array, words: tuple[str, ...]) -> NDArray[Any]:
    return _mask(pc.is_in(pc.ascii_lower(strings), pa.array(words, strings.type)))


def has_bytes(strings: pa.Array, wanted: bytes) -> bool:
    """Whether any cell has one of these bytes; far cheaper than a search per cell."""
    _, offsets, data = strings.buffers()
    if data is None or not len(strings):
        return False
    ends = np.frombuffer(offsets, np.int64 if strings.type == pa.large_string() else np.int32)
    content = data[ends[strings.offset] : ends[strings.offset + len(strings)]].to_pybytes()
    return any(byte in content for byte in wanted)


def try_cast(strings: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        # A cast that fails does so slowly, once for each cell.
        pc.cast(strings[:16], target)
        return pc.cast(strings, target)
    except pa.ArrowInvalid:
        return None


def plain_kind(strings: pa.Array) -> Kind | None:
    """WHOLE or POINT if the cells are numbers as programs write them, which is quick to tell."""
    if has_bytes(strings, b"nN"):  # nan and inf
        return None
    if try_cast(strings, pa.float64()) is None:
        return None
    if has_bytes(strings, b".eE"):
        return Kind.POINT
    lengths = pc.binary_length(strings)
    padded = pc.and_(pc.starts_with(strings, "0"), pc.greater(lengths, 1))
    if has_bytes(strings, b"+") or pc.any(padded).as_py():
        return None
    return Kind.WHOLE if (pc.max(lengths).as_py() or 0) <= _EXACT_DIGITS else None


def with_plain_signs(strings: pa.Array) -> pa.Array:
    """Without units, wide digits, and the accountant's (5) and 5-."""
    strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "\u2212", "-")
    strings = pc.replace_substring_regex(strings, f" ?{UNIT} ?", "")
    return pc.replace_substring_regex(strings, r"^\(([\d., ]+)\)$|^([\d., ]+)-$", r"-\1\2")


def number_texts(strings: pa.Array, mark: str) -> pa.Array:
    """Numbers with this decimal mark, as programs write them."""
    group = "," if mark == "." else r"\."
    bare = pc.replace_substring_regex(with_plain_signs(strings), rf"^\+|{group}|{_GROUP_SPACE}", "")
    return pc.replace_substring(bare, ",", ".")


def classify(distinct: pa.Array, date_format: str | None) -> tuple[NDArray[Any], pa.Array]:
    """The `Kind` of each string, and the ISO forms of those that are dates."""
    kinds = np.full(len(distinct), Kind.WORD, np.int8)
    kinds[is_among(distinct, MARKERS)] = Kind.MARKER
    kinds[is_among(distinct, ("true", "false"))] = Kind.TRUTH
    iso = is_iso(distinct)
    kinds[iso] = Kind.DATE
    rest = np.flatnonzero(matches(distinct, r"\p{Nd}|^[+-]?(?i:inf)") & ~iso)
    moments = []
    maybe = distinct.take(rest)
    for place in rest if date_format else rest[matches(maybe, dates.MAYBE_DATE)]:
        day_first, month_first = dates.readings(distinct[place].as_py(), date_format)
        if day_first and month_first:
            kinds[place] = Kind.DATE if day_first == month_first else Kind.EITHER_FIRST
        elif day_first or month_first:
            kinds[place] = Kind.DAY_FIRST if day_first else Kind.MONTH_FIRST
        moments.append(day_first or month_first)
    rest = rest[kinds[rest] == Kind.WORD]
    signed = with_plain_signs(distinct.take(rest))
    for kind, pattern in _NUMBER_PATTERNS:
        fits = matches(signed, f"^({pattern})$")
        kinds[rest[fits]] = kind
        rest, signed = rest[~fits], signed.filter(~fits)
    kinds[(kinds == Kind.WHOLE) & ~matches(distinct, r"^(0|-?[1-9]\d*)$")] = Kind.SPACED
    return kinds, pa.concat_arrays([distinct.filter(iso), pa.array(moments, distinct.type)])


def is_iso(strings: pa.Array) -> NDArray[Any]:
    return matches(strings, f"^{dates.ISO_DATE}({dates.ISO_TIME}{dates.ISO_ZONE}?)?$")
