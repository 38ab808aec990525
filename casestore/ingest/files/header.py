"""Finding the header among a file's first rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from casestore.errors import InputError
from casestore.ingest.names import loose, refuse_repeats

#: How many rows that are not blank are looked at.
HEAD_ROWS = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")


@dataclass(frozen=True)
class Header:
    #: The name of each field of a row; empty for one that has neither a name nor values.
    fields: list[str]
    #: How many rows that are not blank come before the data, and how many of those are titles.
    skipped: int
    titles: int
    nameless: list[str]


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The most common number of fields, and the number of rows that have it."""
    widths = Counter(map(len, rows))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def count_expected(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(loose, expected)).intersection(map(loose, row)))


def find_header(
    title: str, rows: Sequence[Sequence[str]], names: Sequence[str], expected: Sequence[str]
) -> Header:
    """`rows` are trimmed and not blank. `names` are given for a file that has no header."""
    if not rows:
        raise InputError(f"{title} is empty; it needs a header and at least one row")
    width, _ = usual_width(rows)
    used = sorted({place for row in rows if len(row) == width for place, c in enumerate(row) if c})
    if names:
        return _given_header(title, rows, names, width, used)
    filled = [sum(map(bool, row)) for row in rows]
    full = [n for n, count in enumerate(filled) if count > len(used) / 2]
    start = full[0] if full else 0
    wanted = set(map(loose, expected))
    # A title may mention a column, but is far narrower than the table.
    found = {n: len(wanted.intersection(map(loose, rows[n]))) for n in full[:20] if wanted}
    if any(found.values()):
        start = max(found, key=lambda n: found[n])
    else:
        start = next((n for n in full if len(rows[n]) == width), start)
    header = list(rows[start])
    # A complete row with numbers is data, even if a cell below it spells an expected name.
    suspects = [row for row in rows[:start] if sum(map(bool, row)) == len(used) > 2]
    suspects += [] if any(found.values()) else [header]
    if numbers := [cell for row in suspects for cell in row if _NUMBER.fullmatch(cell)]:
        raise InputError(
            f"{title} seems to have no header, as its first row holds the number {numbers[0]!r}; "
            f"give its {len(used)} column names with the names option"
        )
    below = {place for row in rows[start + 1 :] for place, cell in enumerate(row) if cell}
    nameless = {p: f"column_{p + 1}" for p, cell in enumerate(header) if not cell and p in below}
    fields = [nameless.get(place, cell) for place, cell in enumerate(header)]
    refuse_repeats([name for name in fields if name])
    return Header(fields, start + 1, start, list(nameless.values()))


def _given_header(
    title: str, rows: Sequence[Sequence[str]], names: Sequence[str], width: int, used: list[int]
) -> Header:
    refuse_repeats(names)
    if len(names) not in (width, len(used)):
        raise InputError(
            f"names has {len(names)} names, but the rows of {title} have {width} fields; "
            "give one name for each"
        )
    named = dict(zip(range(width) if len(names) == width else used, names, strict=True))
    # Without a header to mark the start, only a row with a single cell counts as a title.
    titles = next(
        (n for n, row in enumerate(rows) if any(row[1:]) or len(row) == width < 3), len(rows)
    )
    repeats = titles < len(rows) and count_expected(rows[titles], names) == len(names)
    return Header([named.get(place, "") for place in range(width)], titles + repeats, titles, [])
