"""Numbers that have outgrown the scale that a space was fitted with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from casestore.schema import Batch, Schema

_FAR = 3  # times the fitted deviation
_MOST_NAMED = 5


class Drift:
    """`scales` has the name, centre and scale of each number that counts in the distance."""

    def __init__(self, schema: Schema, scales: Iterable[tuple[Any, ...]]) -> None:
        self._names = [column.name for column in schema.number_columns]
        known = {name: (centre, scale) for name, centre, scale in scales}
        pairs = [known.get(name, (np.nan, np.nan)) for name in self._names]
        self._centres, self._scales = np.reshape(pairs, (-1, 2)).T
        self._squares = np.zeros(len(self._names))

    def add_batch(self, batch: Batch) -> None:
        with np.errstate(over="ignore"):
            self._squares += np.nansum(((batch.numbers - self._centres) / self._scales) ** 2, 0)

    def notes(self, size: int) -> list[str]:
        """Judged over all `size` cases, so that one outlier in a small load raises no alarm."""
        places = np.flatnonzero(self._squares > _FAR**2 * size)
        if not len(places):
            return []
        names = ", ".join(repr(self._names[place]) for place in places[:_MOST_NAMED])
        return [
            f"The cases now spread over {_FAR} times as widely in {names}"
            f"{' and others' * (len(places) > _MOST_NAMED)} as when the distance was fitted, which "
            "can drown the other features. Check the unit, then refit the case set."
        ]
