"""Dates as people write them, rewritten as ISO 8601."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime

ISO_DATE = r"\d{4}-\d\d-\d\d"
ISO_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
ISO_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
#: Anything that `readings` could accept; it spares a Python call for most other text.
MAYBE_DATE = r"^(\d{1,4}(st|nd|rd|th)?[-/. ]+\w+[-/., ]+\d{1,4}|[A-Za-z]{3,9}\.? \d+\w*,? \d{4})"

_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_WRITTEN = re.compile(
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<third>\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d{1,9})?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
#: As in `strptime`, two-digit years from here on are in the 1900s.
_CENTURY_PIVOT = 69


def readings(text: str, date_format: str | None) -> tuple[str | None, str | None]:
    """The text in ISO form if read day first, and if read month first. Either may be None."""
    iso: str | None
    if date_format:
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, date_format)
            timed = re.search("%[HIXcT]", date_format)
            iso = moment.isoformat() if timed else moment.date().isoformat()
            return iso, iso
    parts = _WRITTEN.fullmatch(text.lower())
    if parts is None:
        return None, None
    first, second, third = parts["first"], parts["second"], parts["third"]
    clock = _clock(parts)
    if len(first) == 4 and first.isdigit():
        iso = _iso(first, second, third, clock)
        return iso, iso
    day_first, month_first = _iso(third, second, first, clock), _iso(third, first, second, clock)
    if not (first.isdigit() and second.isdigit()):
        return day_first or month_first, day_first or month_first
    if len(third) < 4 and parts["mark"] != "/":
        return None, None  # 1.2.10 is more likely a version
    # Nobody writes the month first with dots.
    return (day_first, day_first) if parts["mark"] == "." else (day_first, month_first)


def _iso(year: str, month: str, day: str, clock: str) -> str | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= _CENTURY_PIVOT else 2000
    try:
        return (
            date(century + int(year), _MONTHS.get(month) or int(month), int(day)).isoformat()
            + clock
        )
    except ValueError:
        return None


def _clock(parts: re.Match[str]) -> str:
    if parts["hour"] is None:
        return ""
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    zone = parts["zone"] or ""
    seconds = (parts["seconds"] or "00").replace(",", ".")
    return f"T{hour:02}:{parts['minute']}:{seconds}{'Z' if zone.isalpha() else zone}"
