"""Similarity of the features themselves."""

from __future__ import annotations

from typing import Any

from casestore.similarity.base import Parameters, Points, Rows, Similarity


class Features(Similarity):
    """Cases are similar when their standardised numbers and their categories are. The default."""

    def identity(self) -> Any:
        return ()

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        return rows.features()
