"""Recognising a model and its preprocessing, in another process or after a refit."""

from __future__ import annotations

import copyreg
import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any
from weakref import ReferenceType

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputTypeError
from casestore.similarity.code_state import class_state, code_state, function_state
from casestore.similarity.model_state import Unwatched, data_state, is_model, model_state
from casestore.similarity.snapshot import Snapshot

_SCALARS = frozenset({type(None), type(...), bool, int, float, complex, str})
_WATCHED_MEMBERS = 256  # of a longer collection, such as a vocabulary, only the length is watched


def fingerprint(value: Any) -> str:
    """A hash of nested options, arrays, fitted models and functions, equal in every process.

    A function counts with its code, defaults and the variables that it reads. What it fetches
    from a file or a service is not seen.
    """
    return _fingerprint(value, Snapshot())


@dataclass
class _Versioned:
    version: str
    models: list[Any]


def versioned(version: str | None, *parts: Any) -> Any:
    """An identity in which `version`, if given, stands for functions and opaque objects.

    Fitted models among the parts still count, so a refit is noticed under the same version.
    """
    if version is None:
        return parts
    return _Versioned(version, [part for part in parts if is_model(part)])


def try_fingerprint(value: Any) -> str | None:
    """The fingerprint, or None if the value has none."""
    try:
        return fingerprint(value)
    except InputTypeError:
        return None


class ChangeWatch:
    """Tells in microseconds whether a value still has the fingerprint that it had at first.

    It looks at the attributes, variables and weights that the fingerprint came from, and hashes
    again only if one moved. Past a megabyte, arrays are compared at sampled places.
    """

    def __init__(self, value: Any) -> None:
        self._value = value
        self.fingerprint, self._snapshot = self._look()

    def _look(self) -> tuple[str, Snapshot]:
        snapshot = Snapshot()
        current = _fingerprint(self._value, snapshot)
        snapshot.take()
        return current, snapshot

    def changed(self) -> bool:
        """Whether the value's fingerprint now differs from `fingerprint`."""
        if self._snapshot.is_current():
            return False
        current, snapshot = self._look()
        if current != self.fingerprint:
            return True
        self._snapshot = snapshot
        return False


def _fingerprint(value: Any, snapshot: Snapshot) -> str:
    try:
        return _hash(_Hasher(snapshot).digest(value)).hex()
    except RecursionError:
        raise _refusal(value, "it is nested too deeply") from None


def _refusal(value: Any, reason: object) -> InputTypeError:
    return InputTypeError(
        f"The similarity depends on a {type(value).__name__} object that cannot be fingerprinted "
        f"({reason}), so stored vectors could not be matched to it. Give the strategy a "
        'version="..." and change that whenever the model or function changes.'
    )


def _hash(*parts: Any) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.digest()


class _Hasher:
    """Hashes by content alone: never by address, sharing, set order or memory layout."""

    def __init__(self, snapshot: Snapshot, *, versioned: bool = False) -> None:
        self._snapshot = snapshot
        self._versioned = versioned
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self._depth = 0

    def digest(self, value: Any) -> bytes:
        if type(value) in _SCALARS:
            return repr(value).encode()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle %d" % self._depth
            self._depth += 1
            self._seen[id(value)] = value, self._digest_once(value)
            self._depth -= 1
        return self._seen[id(value)][1]

    def _digest_once(self, value: Any) -> bytes:
        kind = type(value)
        if kind is Unwatched:
            return _Hasher(Snapshot(), versioned=self._versioned).digest(value.value)
        if kind is _Versioned:
            return _Hasher(self._snapshot, versioned=True).digest((value.version, value.models))
        if kind in (bytes, bytearray):
            return _hash(b"bytes", value)
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._digest_array(np.asarray(value))
        if kind in (list, tuple, set, frozenset):
            if kind in (list, set):
                self._watch(value)
            members = map(self.digest, value)
            is_ordered = kind in (list, tuple)
            return _hash(kind.__name__.encode(), *(members if is_ordered else sorted(members)))
        if kind in (dict, OrderedDict, MappingProxyType):
            self._watch(value.values())
            items = [_hash(self.digest(key), self.digest(item)) for key, item in value.items()]
            return _hash(b"dict", *(items if kind is OrderedDict else sorted(items)))
        label = b"class" if isinstance(value, type) else self.digest(kind)
        return _hash(b"object", label, self.digest(self._state(value)))

    def _watch(self, members: Any) -> None:
        if len(members) <= _WATCHED_MEMBERS:
            self._snapshot.collections.append(members)
        else:
            self._snapshot.readings.append(members.__len__)

    def _digest_array(self, array: NDArray[Any]) -> bytes:
        shape = repr(array.shape).encode()
        if array.dtype.names:  # field by field, because the padding between them is undefined
            return _hash(shape, self.digest({name: array[name] for name in array.dtype.names}))
        self._snapshot.arrays.append(array)
        if array.dtype.hasobject:
            return _hash(b"objects", shape, *map(self.digest, array.ravel().tolist()))
        packed = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<"))
        return _hash(packed.dtype.str.encode(), shape, packed.reshape(-1).view(np.uint8))

    def _state(self, value: Any) -> Any:
        if self._versioned and isinstance(value, type | FunctionType):
            return value.__name__
        if isinstance(value, type):
            return class_state(value, self._snapshot)
        if isinstance(value, FunctionType):
            return function_state(value, self._snapshot)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, CodeType):
            return code_state(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, ReferenceType):  # PyTorch's recurrent layers hold these
            return value()
        if is_model(value):
            return model_state(value, self._snapshot)
        return data_state(value, self._snapshot) or self._pickled_state(value)

    def _pickled_state(self, value: Any) -> Any:
        """What pickle would save of any other object."""
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception as error:
            if self._versioned:
                return None
            raise _refusal(value, error) from error
        if isinstance(recipe, str):
            return recipe, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
        if hasattr(value, "__dict__"):
            self._watch(vars(value).values())
        if isinstance(value, dict | list):
            self._watch(value.values() if isinstance(value, dict) else value)
        return recipe[:3], [list(items or ()) for items in recipe[3:5]]
