"""The columns of a case set, and the typed arrays that hold rows of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

Role = Literal["feature", "metadata", "label", "id", "embedding"]
Task = Literal["classification", "regression"]
ValueType = Literal[
    "boolean", "integer", "float", "decimal", "date", "datetime", "duration",
    "text", "time", "uuid", "bytes", "json",
]  # fmt: skip


@dataclass(frozen=True)
class Column:
    """One column of a case set.

    A value is stored as a number, as canonical text, or as both. SQL derives the same two forms
    from an analyst's JSON, so they are part of the stored format:

    ========================  ===================  ===============================================
    type                      number               canonical text
    ========================  ===================  ===============================================
    boolean                   0 or 1               ``true``, ``false``
    integer, float, decimal   itself               plain digits, no exponent or trailing zeros
    duration                  seconds              seconds, written like any other number
    date                      days since 1970      ``YYYY-MM-DD``
    datetime                  seconds since 1970   ``YYYY-MM-DDTHH:MM:SS.ffffff`` and three more
                                                   digits for nanoseconds; UTC if it has a zone
    text, time, uuid          none                 ``str(value)``
    bytes                     none                 hexadecimal
    json                      none                 JSON; for nested values and mixed types
    ========================  ===================  ===============================================
    """

    name: str
    role: Role
    type: ValueType
    #: Whether a feature is compared by equality rather than by difference.
    categorical: bool = False
    #: Whether a numeric feature also keeps its text, because float64 may not hold it exactly.
    keeps_text: bool = False
    #: Its place in the row that models get, if it has one.
    position: int | None = None
    #: The pandas dtype that it was loaded with, which models get back.
    dtype: str = "object"
    #: The categories of a pandas ``Categorical`` in their order, as canonical text.
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    timezone: str | None = None
    #: Whether its objects spelled a missing value None. Models tell that from NaN.
    missing_is_none: bool = False
    #: What a feature's coordinates are multiplied by; 0 keeps it out of the distance.
    weight: float = 1.0
    #: The length of an embedding.
    width: int = 1


@dataclass(frozen=True)
class Schema:
    """The columns that the current role may see, in stored order."""

    columns: tuple[Column, ...]
    task: Task
    #: Whether the features have names of the user's, so that queries are matched by name.
    named: bool
    #: Whether the cases came as a frame or file, so that models get frames rather than arrays.
    framed: bool
    #: The length of the row that models get, hidden and ignored columns included.
    input_width: int
    #: Whether a policy may be hiding columns that queries still carry for the model.
    masked: bool = False
    #: Whether the cases came as a sparse matrix, whose gaps XGBoost reads as missing, not as 0.
    sparse: bool = False

    def _with_role(self, role: Role) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role == role)

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """The columns that the feature distance is measured on."""
        return self._with_role("feature")

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of `features`."""
        return [column.name for column in self.features]

    @cached_property
    def number_columns(self) -> tuple[Column, ...]:
        """The features in `Batch.numbers`, in order."""
        return tuple(column for column in self.features if not column.categorical)

    @cached_property
    def text_columns(self) -> tuple[Column, ...]:
        """The features in `Batch.texts`, in order."""
        return tuple(c for c in self.features if c.categorical or c.keeps_text)

    @cached_property
    def metadata(self) -> tuple[Column, ...]:
        """The provenance columns."""
        return self._with_role("metadata")

    @cached_property
    def embeddings(self) -> tuple[Column, ...]:
        """The columns that hold the user's own vectors."""
        return self._with_role("embedding")

    @cached_property
    def label(self) -> Column:
        """The column of classes or numeric targets."""
        return self._with_role("label")[0]

    @cached_property
    def id(self) -> Column | None:
        """The column of ids; None if cases go by their position."""
        return next(iter(self._with_role("id")), None)


@dataclass(slots=True)
class Batch:
    """Rows in stored form. Text is canonical, in object arrays; missing is NaN or None."""

    #: float64, a column for each of `Schema.number_columns`.
    numbers: NDArray[Any]
    #: A column for each of `Schema.text_columns`.
    texts: NDArray[Any]
    #: float32, `Schema.embeddings` side by side; None if there are none or they were not given.
    embeddings: NDArray[Any] | None = None
    #: A column for each of `Schema.metadata`; None for queries.
    metadata: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None
    ids: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def slice(self, start: int, stop: int) -> Batch:
        optional = self.embeddings, self.metadata, self.labels, self.ids
        parts = (None if part is None else part[start:stop] for part in optional)
        return Batch(self.numbers[start:stop], self.texts[start:stop], *parts)
