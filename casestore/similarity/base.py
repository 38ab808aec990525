"""The one protocol behind every meaning of "similar"."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from casestore.schema import Schema

Parameters = dict[str, Any]


@dataclass(slots=True)
class Points:
    """Where a strategy puts rows. Every array has one row for each input row."""

    #: float64 coordinates.
    vectors: NDArray[Any] | None = None
    #: Leaf numbers, one column per tree. With `vectors`, the one column is each row's group.
    leaves: NDArray[Any] | None = None
    #: Further coordinates that are nearly all zero, such as rare categories: their places (-1
    #: for none) and their values. Only the feature encoding makes them; strategies pass them on.
    sparse_places: NDArray[Any] | None = None
    sparse_values: NDArray[Any] | None = None


class Rows(Protocol):
    """Some cases or queries, in the forms that strategies need."""

    @property
    def schema(self) -> Schema:
        """The columns that the rows have."""

    def __len__(self) -> int: ...

    def for_model(self, model: Any) -> Any:
        """The original values, as the frame or array that this model or function expects."""

    def column(self, name: str) -> NDArray[Any]:
        """The original values of one feature, metadata or embedding column."""

    def features(self) -> Points:
        """The feature encoding: standardised numbers and one-hot categories."""


def model_columns(model: Any, schema: Schema) -> list[str]:
    """The features, and any metadata that the model takes by name."""
    if model is None or not schema.metadata:
        return schema.feature_names

    from casestore.ingest.model_input import needed_among

    return schema.feature_names + needed_among(model, [column.name for column in schema.metadata])


def own_code(strategy: Similarity) -> list[Any]:
    """The code of a user's subclass, so that an edited strategy never meets its old vectors."""
    classes = [cls for cls in type(strategy).__mro__ if not cls.__module__.startswith("casestore.")]
    members = (getattr(m, "__func__", m) for cls in classes for m in vars(cls).values())
    return [member.__code__ for member in members if isfunction(member)]


class Similarity(ABC):
    """A strategy: it turns rows into points, and casestore stores, indexes and searches them.

    A subclass needs `identity` and `transform`. It keeps no fitted state of its own: what `fit`
    returns is stored with the space and handed to `transform` in any later process.
    """

    #: "vectors" are ranked by the metric; "groups" likewise, but within the query's leaf;
    #: "leaves" by the share of trees in which two rows part.
    kind: Literal["vectors", "groups", "leaves"] = "vectors"
    #: For "groups": whether a leaf with fewer than k cases is padded with the nearest outsiders.
    pads_group: bool = False
    #: The model that predicts when the call names none.
    model: Any = None

    @property
    def name(self) -> str:
        """What the catalogue and the audit call this strategy's spaces."""
        return type(self).__name__

    @abstractmethod
    def identity(self) -> Any:
        """Everything that decides the points: options, models and functions, nested freely.

        It is hashed to the fingerprint by which a stored space is found again.
        """

    def inputs(self, schema: Schema) -> list[str]:
        """The columns that the points depend on. A role must see them all to search the space."""
        return model_columns(self.model, schema)

    def variants(self) -> Sequence[Hashable]:
        """The predictions that each need a space of their own; none if one space serves all."""
        return ()

    def for_prediction(self, prediction: Any) -> Similarity:
        """The strategy for one of `variants`."""
        return self

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        """What `model.predict` gets for these rows."""
        return rows.for_model(model)

    def fit(self, cases: Iterable[Rows]) -> Parameters:
        """Learn JSON-ready parameters from the cases, which come in chunks and can be re-read."""
        return {}

    def resume(self, cases: Iterable[Rows], parameters: Parameters) -> None:  # noqa: B027
        """Prepare to `transform` for a stored space, in place of `fit`.

        Only a strategy with state that `parameters` cannot hold needs this, or reads the cases.
        It raises `StaleSpaceError` if it cannot get that state back.
        """

    @abstractmethod
    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        """Place the rows."""
