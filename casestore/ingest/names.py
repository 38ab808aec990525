"""Matching column names, and showing how two sets of them differ."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from casestore.errors import InputError

_SHOWN_NAMES = 12
_SPACING = re.compile(r"[\s_-]+")


def loose(name: str) -> str:
    """A name without the letter case and spacing that vary between exports of one table."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold()


def match_names(wanted: Iterable[str], present: Sequence[str]) -> dict[str, int]:
    """The place in `present` of each wanted name: its own, or that of its only loose match."""
    wanted = list(wanted)
    places = {name: place for place, name in enumerate(present)}
    found = {name: places.pop(name) for name in wanted if name in places}
    if len(found) < len(wanted) and places:
        spellings = Counter(map(loose, places))
        spare = {loose(name): place for name, place in places.items()}
        for name in wanted:
            if name not in found and spellings.pop(loose(name), 0) == 1:
                found[name] = spare[loose(name)]
    return found


def find_name(name: str, present: Sequence[str], option: str) -> str:
    """The column that an option refers to."""
    found = match_names([name], present)
    if found:
        return present[found[name]]
    close = difflib.get_close_matches(name, present, n=1)
    advice = f"did you mean {close[0]!r}?" if close else f"the columns are {name_list(present)}"
    raise InputError(f"{option} names {name!r}, but there is no such column; {advice}")


def own_names(labels: Sequence[Any]) -> list[str] | None:
    """Column labels as names; None for 0, 1, 2..., which is what pandas gives unnamed columns."""
    if labels and not isinstance(labels[0], str) and list(labels) == list(range(len(labels))):
        return None
    names = [str(label) for label in labels]
    refuse_repeats(names)
    return names


def refuse_repeats(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"more than one column is named {name_list(repeated)}; rename them")


def name_list(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:_SHOWN_NAMES]))
    return shown if len(names) <= _SHOWN_NAMES else f"{shown} and {len(names) - _SHOWN_NAMES} more"


def difference(missing: Sequence[str], unexpected: Sequence[str]) -> str:
    sides = (("- missing", missing), ("+ unexpected", unexpected))
    return "".join(f"\n  {side}: {name_list(names)}" for side, names in sides if names)
