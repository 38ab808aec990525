"""Single values to canonical text or numbers, and back. `Column` documents the two forms."""

from __future__ import annotations

import json
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from casestore.errors import InputError
from casestore.limits import MAX_CELL_BYTES, MAX_KEY_BYTES
from casestore.schema import Column, ValueType

NUMBER_TYPES: tuple[ValueType, ...] = ("integer", "float", "decimal")
#: The types that are compared by difference, unless they are declared a category.
ORDERED_TYPES = (*NUMBER_TYPES, "boolean", "date", "datetime", "duration")
#: Every whole number below this is a float64.
EXACT_INTEGERS = 2**53
EPOCH_DAY = date(1970, 1, 1).toordinal()
TRUTHS = {"true": True, "t": True, "yes": True, "y": True, "1": True, "1.0": True}
TRUTHS |= {"false": False, "f": False, "no": False, "n": False, "0": False, "0.0": False}

_MAX_EXPONENT = 1000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LEADING_ZERO = re.compile(r"0\d")
_TAG = "$type"
# In order of precedence: a bool is an int, a timedelta64 an integer and a datetime a date.
_TYPES: tuple[tuple[Any, ValueType], ...] = (
    ((str, pd.Interval, pd.Period), "text"),
    ((bool, np.bool_), "boolean"),
    ((timedelta, np.timedelta64), "duration"),
    ((int, np.integer), "integer"),
    ((float, np.floating), "float"),
    (Decimal, "decimal"),
    ((datetime, np.datetime64), "datetime"),
    (date, "date"),
    (time, "time"),
    (UUID, "uuid"),
    ((bytes, bytearray, memoryview), "bytes"),
)
_EXPECTED = {
    **dict.fromkeys(NUMBER_TYPES, "a number"),
    "boolean": "true or false",
    "date": "a date such as 2024-01-31",
    "datetime": "a time such as 2024-01-31T09:30:00",
    "duration": "a duration or a number of seconds",
    "time": "a time of day such as 09:30:00",
    "uuid": "a UUID",
    "bytes": "bytes or hexadecimal text",
    "text": "text",
    "json": "text, a number, a date, or a list or dict of those",
}


def type_of(value: Any) -> ValueType:
    return next((name for kind, name in _TYPES if isinstance(value, kind)), "json")


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is pd.NA or value is pd.NaT


def show(value: Any) -> str:
    """A value as a message quotes it: short, and without NumPy's wrapping."""
    if isinstance(value, date | time | timedelta | np.datetime64):
        return str(value)
    return reprlib.repr(value.item() if isinstance(value, np.number | np.str_) else value)


def byte_limit(column: Column) -> int:
    return MAX_CELL_BYTES if column.role == "metadata" else MAX_KEY_BYTES


def to_text(column: Column, value: Any) -> str | None:
    """The canonical text of a value, coerced to the column's type; None if it is missing."""
    if is_missing(value):
        return None
    if isinstance(value, str) and column.type not in ("text", "json"):
        value = value.strip()
        if not value:
            return None
        if column.role == "id" and column.type in NUMBER_TYPES and _LEADING_ZERO.match(value):
            raise _refusal(column, f"{show(value)} has a leading zero, but these ids are numbers")
    try:
        text = _write(column, value)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, InvalidOperation, RecursionError):
        raise _refusal(column, f"{show(value)} is not {_EXPECTED[column.type]}") from None
    if len(_storable(column, text)) > byte_limit(column):
        raise _refusal(column, f"{show(value)} is over {byte_limit(column):,} bytes; shorten it")
    return text


def to_number(column: Column, value: Any) -> float:
    """The number that stands for a value in the distance; NaN if it is missing."""
    if type(value) in (float, int) and column.type in NUMBER_TYPES and abs(value) < 1e308:
        return float(value)
    text = to_text(column, value)
    if text is None:
        return math.nan
    if column.type == "boolean":
        return float(text == "true")
    if column.type == "date":
        return float(date.fromisoformat(text).toordinal() - EPOCH_DAY)
    if column.type == "datetime":
        seconds = np.datetime64(text[:19], "s").astype(np.int64)
        return float(seconds) + float(text[19:])
    if math.isinf(number := float(text)):
        raise _refusal(column, f"{show(value)} is too large; rescale the column")
    return number


def from_text(column: Column, text: str | None) -> Any:
    """The Python value whose canonical text this is."""
    if text is None or column.type == "text":
        return text
    if column.type != "datetime":
        return _READERS[column.type](text)
    moment = pd.Timestamp(text if len(text) > 26 else datetime.fromisoformat(text))
    if column.timezone:
        moment = moment.tz_localize("UTC").tz_convert(column.timezone)
    return moment if moment.nanosecond or column.dtype != "object" else moment.to_pydatetime()


def _refusal(column: Column, problem: str) -> InputError:
    return InputError(f"column {column.name!r}: {problem}")


def _storable(column: Column, text: str) -> bytes:
    if "\0" in text:
        raise _refusal(column, f"{show(text)} holds a NUL, which Postgres cannot store; remove it")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise _refusal(
            column, f"{show(text)} holds a lone surrogate; decode its source with its own encoding"
        ) from None


def _write(column: Column, value: Any) -> str:
    match column.type:
        case "text":
            return _write_text(column, value)
        case "integer" | "float" | "decimal":
            return _number_text(column, value)
        case "boolean":
            truth = TRUTHS.get(str(value).lower())
            if truth is None:
                raise ValueError
            return "true" if truth else "false"
        case "date":
            moment = _moment(value)
            if moment != moment.normalize():
                raise _refusal(column, f"{show(value)} has a time of day; give only the date")
            return moment.date().isoformat()
        case "datetime":
            return _datetime_text(column, value)
        case "duration":
            return _number_text(column, _seconds(value))
        case "bytes":
            return (bytes.fromhex(value) if isinstance(value, str) else memoryview(value)).hex()
        case "time" | "uuid":
            return str(_READERS[column.type](str(value)))
    plain = _to_json(column, value)
    if column.role != "metadata" and isinstance(plain, float) and plain.is_integer():
        plain = int(plain)  # keys are compared as text, and 1.0 must equal 1
    return json.dumps(plain, ensure_ascii=False, sort_keys=True)


def _write_text(column: Column, value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)  # the content of an enum member, not its name
    own_type = type_of(value)
    if own_type == "json":
        raise TypeError
    if own_type == "text":
        return str(value)
    zone = "UTC" if getattr(value, "tzinfo", None) else None
    return _write(Column(column.name, column.role, own_type, timezone=zone), value)


def _number_text(column: Column, value: Any) -> str:
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        value = repr(float(value))
    if not isinstance(value, str | Decimal) or "_" in str(value):
        raise TypeError
    number = Decimal(value)
    if number.is_infinite():
        raise _refusal(column, "a value is infinite; replace it with a number or a missing value")
    if number.is_nan() or abs(number.adjusted()) > _MAX_EXPONENT:
        raise ValueError
    text = format(number, "f") if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _moment(value: Any) -> pd.Timestamp:
    # pandas would guess at 01/02/2024, and take a number for nanoseconds.
    if isinstance(value, str) and _ISO_DATE.match(value):
        return pd.Timestamp(str(value))
    if isinstance(value, date | np.datetime64):
        return pd.Timestamp(value)
    raise ValueError


def _datetime_text(column: Column, value: Any) -> str:
    moment = _moment(value)
    if column.timezone:
        if moment.tzinfo is None:
            moment = moment.tz_localize(column.timezone, ambiguous="NaT", nonexistent="NaT")
        if moment is pd.NaT:
            raise _refusal(column, f"{show(value)} falls in a clock change; add its UTC offset")
        moment = moment.tz_convert(None)
    elif moment.tzinfo is not None:
        raise _refusal(column, f"{value} has a time zone and the column has none; remove it")
    text = moment.to_pydatetime(warn=False).isoformat(timespec="microseconds")
    return f"{text}{moment.nanosecond:03}" if moment.nanosecond else text


def _seconds(value: Any) -> Any:
    if not isinstance(value, str | timedelta | np.timedelta64):
        return value
    if isinstance(value, str) and not re.search(r"[:a-df-zA-DF-Z]", value):
        return value
    if type(value) is timedelta:
        return Decimal(f"{value // timedelta(microseconds=1)}e-6")
    span = pd.Timedelta(value)
    digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[span.unit]
    return Decimal(f"{span.asm8.astype(np.int64)}e-{digits}")


def _read_duration(text: str) -> timedelta:
    nanoseconds = int(Decimal(text).scaleb(9))
    if nanoseconds % 1000:
        return pd.Timedelta(nanoseconds, "ns")
    return timedelta(microseconds=nanoseconds // 1000)


def _to_json(column: Column, value: Any) -> Any:
    """Plain JSON where that is exact; anything else is tagged with its type."""
    if is_missing(value):
        return None
    own_type = type_of(value)
    if own_type == "text":
        return _storable(column, _write_text(column, value)).decode()
    if own_type in ("boolean", "integer", "float"):
        _number_text(column, value)  # refuses infinities
        return value.item() if isinstance(value, np.generic) else value
    if own_type != "json":
        zone = {"zone": "UTC"} if getattr(value, "tzinfo", None) else {}
        return {_TAG: own_type, "value": _write_text(column, value), **zone}
    if isinstance(value, list | np.ndarray):
        return [_to_json(column, item) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": _to_json(column, list(value))}
    if not isinstance(value, Mapping):
        raise TypeError
    pairs = [[_to_json(column, key), _to_json(column, item)] for key, item in value.items()]
    if _TAG in value or not all(isinstance(key, str) for key in value):
        return {_TAG: "dict", "value": pairs}
    return dict(pairs)


def _untag(item: dict[str, Any]) -> Any:
    tag = item.get(_TAG)
    if tag in ("tuple", "dict"):
        return tuple(item["value"]) if tag == "tuple" else dict(item["value"])
    if tag not in _EXPECTED:
        return item
    return from_text(Column("", "metadata", item[_TAG], timezone=item.get("zone")), item["value"])


_READERS: dict[str, Callable[[str], Any]] = {
    "boolean": lambda text: text == "true",
    "integer": lambda text: float(text) if "." in text else int(text),
    "float": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "duration": _read_duration,
    "time": time.fromisoformat,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "json": lambda text: json.loads(text, object_hook=_untag),
}
