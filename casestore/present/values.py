"""Single values as plain Python, as strict JSON and as text that is safe to print."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

MISSING = "(missing)"

# Controls, line separators, lone surrogates and the marks that reorder text on screen.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

# Wide rows pass through here cell by cell, and a look-up by type is several times faster.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    **{kind: kind for kind in (str, bool, int, float)},
    **{np.dtype(code).type: int for code in np.typecodes["AllInteger"]},
    **{np.dtype(code).type: float for code in np.typecodes["Float"]},
}


def native(value: Any) -> Any:
    """Return a NumPy scalar as its Python equivalent, and every kind of missing value as None."""
    if (convert := _PLAIN.get(type(value))) is not None:
        value = convert(value)
        return value if value == value else None
    if isinstance(value, np.generic):
        if isinstance(value, np.datetime64 | np.timedelta64) and value.dtype.name.endswith("[ns]"):
            # At this precision item() would give a bare integer.
            value = value.astype(value.dtype.name.replace("[ns]", "[us]"))
        value = float(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def as_number(value: Any) -> float:
    """Return a native number as a float, and anything else as NaN."""
    is_number = isinstance(value, (int, float, Decimal)) and type(value) is not bool
    return float(value) if is_number else math.nan


def strict_json(value: Any) -> Any:
    """Return a value in JSON's own types. NaN and infinities become null; decimals, exact text."""
    if type(value) in (str, int):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "iubf" and np.isfinite(value).all():
            return value.tolist()
        return [strict_json(item) for item in value] if value.ndim else strict_json(value[()])
    value = native(value)
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(strict_json(key)): strict_json(item) for key, item in value.items()}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [strict_json(item) for item in value]
    return str(value)


def printable(text: str) -> str:
    """Spell out the characters that could move a cursor, start a line or reorder what is shown."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, width: int) -> str:
    """Cut text to a width, marking the cut."""
    return text if len(text) <= width else text[: width - 1] + "…"


def number(value: float, digits: int = 4) -> str:
    """Write a number to a few significant digits, without rounding its whole part."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}" if abs(value) < 1e4 else f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def percent(share: float) -> str:
    """Write a share as a percentage that reads 0% or 100% only if it is."""
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    """Write ``1 case`` or ``2 cases``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show(value: Any, width: int = 80, digits: int = 4) -> str:
    """Write any value on one short, printable line."""
    value = native(value)
    if value is None:
        return MISSING
    if isinstance(value, float):
        return number(value, digits)
    text = value.hex() if isinstance(value, bytes) else str(value)
    return shorten(printable(text[: width + 1]), width)
