"""Knowing which model made a prediction, for calibrations and saved explanations."""

from __future__ import annotations

import uuid
from inspect import ismethod
from typing import Any

from casestore.errors import InputTypeError
from casestore.similarity.fingerprint import ChangeWatch

_REMEMBERED = 8


class ModelFingerprints:
    """Hashes each model once, and again after a refit."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, str], tuple[Any, ChangeWatch | None, str]] = {}

    def of(self, model: Any) -> str | None:
        if model is None:
            return None
        if ismethod(model) and model.__name__ == "predict":
            model = model.__self__
        # Each look at a method makes a new object.
        key = (id(model.__self__), model.__name__) if ismethod(model) else (id(model), "")
        known = self._known.get(key)
        if known is None or (known[1] is not None and known[1].changed()):
            try:
                watch = ChangeWatch(model)
                known = model, watch, watch.fingerprint
            except InputTypeError:
                known = model, None, f"unidentified-{uuid.uuid4().hex}"
            self._known = dict([*self._known.items()][-_REMEMBERED:]) | {key: known}
        return known[2]
