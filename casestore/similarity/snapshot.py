"""A record of where a model keeps its state, cheap enough to compare before every query."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from operator import call, is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COMPARED_BYTES = 1 << 20  # of all arrays together; those that do not fit are sampled
_SAMPLES = 256


class Snapshot:
    """Collects the places to look at, remembers them on `take`, and compares on `is_current`."""

    def __init__(self) -> None:
        #: Live collections that must keep the very same members.
        self.collections: list[Iterable[Any]] = []
        #: Functions that must keep returning the very same object.
        self.references: list[Callable[[], Any]] = []
        #: Functions that must keep returning an equal value.
        self.readings: list[Callable[[], Any]] = []
        #: Arrays that must keep their contents.
        self.arrays: list[NDArray[Any]] = []

    def take(self) -> None:
        budget = _COMPARED_BYTES
        for array in sorted(self.arrays, key=lambda array: array.nbytes):
            budget -= array.nbytes
            self.readings.append(_whole(array) if budget >= 0 else _sampled(array))
        # Holding the objects keeps their addresses from being reused.
        self._objects = self._current_objects()
        self._values = list(map(call, self.readings))

    def _current_objects(self) -> list[Any]:
        return [*chain.from_iterable(self.collections), *map(call, self.references)]

    def is_current(self) -> bool:
        objects = self._current_objects()
        return (
            len(objects) == len(self._objects)
            and all(map(is_, objects, self._objects))
            and list(map(call, self.readings)) == self._values
        )


def _whole(array: NDArray[Any]) -> Callable[[], Any]:
    array = array.T if array.flags.f_contiguous else array
    if array.flags.c_contiguous and array.dtype.kind in "biuf":
        return partial(array.tobytes().startswith, array.data)  # compares without copying
    return array.tobytes


def _sampled(array: NDArray[Any]) -> Callable[[], Any]:
    if array.size <= _SAMPLES:
        return _whole(array)
    places = np.sort(np.random.default_rng(0).integers(array.size, size=_SAMPLES))
    index = np.unravel_index(places, array.shape)
    return lambda: array[index].tobytes()
