"""Labels in a file that are no class of the cases, or are one in another spelling."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from casestore.cli.failures import tell
from casestore.ingest.lookalikes import plain_spelling, spellings
from casestore.ingest.values import show

_MOST_MESSAGES = 5


class ClassMatcher:
    """Reads `Yes.` as the class `yes`, where only one class fits, and says so once."""

    def __init__(self, classes: Iterable[Any]) -> None:
        self._known = set(classes)
        self._spellings = spellings(self._known)
        self._told: set[str] = set()

    def matched(self, labels: pd.Series, *, are_truths: bool) -> list[Any]:
        present = labels.dropna().unique().tolist() if self._known else ()
        meant = {}
        for label in (label for label in present if label not in self._known):
            fitting = self._spellings.get(plain_spelling(label), ())
            if len(fitting) == 1:
                meant[label] = fitting[0]
                self._tell(f"note: reading the label {show(label)} as {show(fitting[0])}.")
            elif are_truths:
                self._tell(f"warning: no case has the true label {show(label)}.")
        return [meant.get(label, label) for label in labels.tolist()]

    def _tell(self, message: str) -> None:
        if message not in self._told and len(self._told) < _MOST_MESSAGES:
            self._told.add(message)
            tell(message)
