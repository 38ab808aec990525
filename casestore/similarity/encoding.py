"""The feature encoding. sql/encoding.sql computes the same from the same parameters.

A number x becomes weight · (x - centre) / scale. A missing one stays at the centre and sets a
coordinate of its own to the weight. A category sets its coordinate to the weight, so a mismatch
adds 2 · weight² to the squared distance. Places from `MAX_WIDTH` up are sparse: they hold rare
and late categories, so that those count in full without widening every vector.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.limits import MAX_COORDINATE, MAX_WIDTH
from casestore.schema import Batch, Column, Schema
from casestore.similarity.base import Points
from casestore.similarity.standardise import Moments

FIRST_CATEGORY_PLACE = 2 * MAX_WIDTH  # the places before it are the features' spare ones
_DENSE_CATEGORIES = 64  # per feature, the most frequent
_SMALLEST_SPAN = 1e-15  # squares of smaller differences vanish in float32


@dataclass
class Coding:
    """How one feature is encoded."""

    name: str
    weight: float
    #: Set by a missing number, or by a category that no case has.
    spare_place: int
    #: A number's coordinate; None for a category.
    place: int | None = None
    centre: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None
    #: The place of each category, by canonical text; None is the missing category.
    categories: dict[str | None, int] | None = None


class FeatureEncoder:
    """Encodes batches of `schema`, of whose features `codings` may cover only some."""

    def __init__(self, schema: Schema, codings: list[Coding], width: int) -> None:
        self.codings, self.width = codings, width
        self._feature_count = len(schema.features)
        number_slots = {column.name: slot for slot, column in enumerate(schema.number_columns)}
        text_slots = {column.name: slot for slot, column in enumerate(schema.text_columns)}
        order = {name: place for place, name in enumerate(schema.feature_names)}
        self._numbers = [coding for coding in codings if coding.place is not None]
        self._number_slots: Any = [number_slots[coding.name] for coding in self._numbers]
        if len(self._number_slots) == len(number_slots):
            self._number_slots = slice(None)
        self._number_order = [order[coding.name] for coding in self._numbers]
        self._categories = [
            (coding, coding.categories, text_slots[coding.name], order[coding.name])
            for coding in codings
            if coding.categories is not None
        ]
        self._centres, self._scales, self._weights, self._spare_places = (
            np.array([getattr(coding, name) for coding in self._numbers])
            for name in ("centre", "scale", "weight", "spare_place")
        )
        self._category_weights = np.array([coding.weight for coding, *_ in self._categories])
        self._ranges = None
        if any(coding.low is not None for coding in self._numbers):
            self._ranges = np.array([(coding.low, coding.high) for coding in self._numbers]).T

    def transform(self, batch: Batch) -> Points:
        numbers, missing = self._standardised(batch)
        if missing is None and not self._categories and self.width == len(self._numbers):
            return Points(numbers)
        places = np.empty((len(batch), len(self._categories)), np.int64)
        for target, (coding, known, slot, _) in enumerate(self._categories):
            spare = coding.spare_place
            places[:, target] = [known.get(text, spare) for text in batch.texts[:, slot].tolist()]
        weights = self._category_weights
        if missing is not None:
            some = missing.any(axis=0)
            places = np.hstack([places, np.where(missing[:, some], self._spare_places[some], -1)])
            weights = np.concatenate([weights, self._weights[some]])

        vectors = np.zeros((len(batch), self.width))
        vectors[:, : len(self._numbers)] = numbers
        is_sparse = places >= MAX_WIDTH
        rows, columns = np.nonzero((places >= 0) & ~is_sparse)
        vectors[rows, places[rows, columns]] = weights[columns]
        if not is_sparse.any():
            return Points(vectors)
        return Points(vectors, None, np.where(is_sparse, places, -1), is_sparse * weights)

    def _standardised(self, batch: Batch) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The numbers' coordinates, and where they are missing if any is."""
        numbers = batch.numbers[:, self._number_slots]
        if self._ranges is not None:
            numbers = np.clip(numbers, *self._ranges)
        with np.errstate(over="ignore", invalid="ignore"):
            values = numbers - self._centres
            values /= self._scales
            values *= self._weights
        if not values.size or (values.max() <= MAX_COORDINATE and values.min() >= -MAX_COORDINATE):
            return values, None
        missing = np.isnan(numbers)
        values[missing] = 0
        if (too_far := ~(np.abs(values) <= MAX_COORDINATE)).any():
            row, column = np.argwhere(too_far)[0]
            raise InputError(
                f"The value {numbers[row, column]:g} of {self._numbers[column].name!r} is too far "
                f"from the cases to measure (over {MAX_COORDINATE:g} after scaling). Check its "
                "unit, and keep scale_data=True."
            )
        return values, missing

    def unseen(self, batch: Batch) -> dict[int, list[int]]:
        """For each row with categories that no case has, the places of those features."""
        found: dict[int, list[int]] = {}
        for _, known, slot, feature in self._categories:
            for row, text in enumerate(batch.texts[:, slot].tolist()):
                if text not in known:
                    found.setdefault(row, []).append(feature)
        return found

    def add_categories(self, batch: Batch, next_place: int) -> list[tuple[str, str | None, int]]:
        """Give sparse places to new categories; returns each one's feature, text and place."""
        added: list[tuple[str, str | None, int]] = []
        for coding, known, slot, _ in self._categories:
            for text in dict.fromkeys(batch.texts[:, slot].tolist()):
                if text not in known:
                    known[text] = next_place + len(added)
                    added.append((coding.name, text, known[text]))
        return added

    def gaps(self, query: Batch, cases: Batch, power: int) -> NDArray[Any]:
        """Each feature's part of Σ|Δ|^power between one query and each case."""
        (mine, i_lack), (theirs, they_lack) = self._standardised(query), self._standardised(cases)
        one_lacks = np.not_equal(
            False if i_lack is None else i_lack, False if they_lack is None else they_lack
        )
        gaps = np.zeros((len(cases), self._feature_count))
        gaps[:, self._number_order] = abs(mine - theirs) ** power + one_lacks * self._weights**power
        for coding, _, slot, feature in self._categories:
            differs = cases.texts[:, slot] != query.texts[0, slot]
            gaps[:, feature] = 2 * differs * coding.weight**power
        return gaps


def fit_encoder(
    schema: Schema, names: Sequence[str], cases: Iterable[Batch], *, scaled: bool, centred: bool
) -> FeatureEncoder:
    """Fit the named features. Unscaled numbers are still `centred`, which float32 needs for values
    such as epoch seconds, unless that would change the distance."""
    moments = Moments()
    moments.add(np.empty((0, len(schema.number_columns))))
    counts: dict[int, Counter[str | None]] = {
        slot: Counter() for slot, column in enumerate(schema.text_columns) if column.categorical
    }
    low, high = np.full((2, len(schema.number_columns)), np.nan)
    for batch in cases:
        moments.add(batch.numbers)
        if not scaled:
            low = np.fmin(low, np.fmin.reduce(batch.numbers))
            high = np.fmax(high, np.fmax.reduce(batch.numbers))
        for slot, counter in counts.items():
            counter.update(batch.texts[:, slot].tolist())

    codings = _blank_codings(schema, names)
    numbers = [
        (s, codings[c.name]) for s, c in enumerate(schema.number_columns) if c.name in codings
    ]
    dense, sparse = count(len(numbers)), count(FIRST_CATEGORY_PLACE)
    width = len(numbers)

    def new_place(*, wants_dense: bool) -> int | None:
        nonlocal width
        if not wants_dense or width == MAX_WIDTH:
            return None
        width += 1
        return next(dense)

    mean, scale, has_missing = moments.mean, moments.scale, moments.has_missing
    for place, (slot, coding) in enumerate(numbers):
        coding.place = place
        coding.centre = float(mean[slot]) if scaled or centred else 0.0
        coding.scale = float(scale[slot]) if scaled else 1.0
        coding.spare_place = new_place(wants_dense=has_missing[slot]) or coding.spare_place
    for slot, counter in counts.items():
        if (name := schema.text_columns[slot].name) in codings:
            known = codings[name].categories = {}
            ranked = sorted(counter, key=lambda text: (-counter[text], text is None, text))
            for rank, text in enumerate(ranked):
                found = new_place(wants_dense=rank < _DENSE_CATEGORIES)
                known[text] = next(sparse) if found is None else found
    if not scaled and len(numbers) == len(codings):
        spans = np.nan_to_num(high - low)
        _refuse_vanishing([(spans[slot] * c.weight, c.name) for slot, c in numbers])
    return FeatureEncoder(schema, list(codings.values()), max(width, 1))


def declared_encoder(
    schema: Schema,
    ranges: Mapping[str, tuple[float, float]],
    categories: Mapping[str, Sequence[str | None]],
) -> FeatureEncoder:
    """An encoder that owes nothing to the cases: each range is scaled as if filled evenly."""
    codings = _blank_codings(schema, [*ranges, *categories])
    places = count()
    for coding in codings.values():
        if coding.name in ranges:
            coding.low, coding.high = low, high = ranges[coding.name]
            coding.place = next(places)
            coding.centre, coding.scale = (low + high) / 2, (high - low) / math.sqrt(12)
    sparse = count(FIRST_CATEGORY_PLACE)
    for name, texts in categories.items():
        codings[name].categories = {text: next(sparse) for text in dict.fromkeys(texts)}
    return FeatureEncoder(schema, list(codings.values()), max(len(ranges), 1))


def _blank_codings(schema: Schema, names: Sequence[str]) -> dict[str, Coding]:
    wanted = set(names)
    columns: list[Column] = [column for column in schema.features if column.name in wanted]
    return {c.name: Coding(c.name, c.weight, MAX_WIDTH + n) for n, c in enumerate(columns)}


def _refuse_vanishing(spans: list[tuple[float, str]]) -> None:
    span, name = max(spans, default=(0, ""))
    if 0 < span < _SMALLEST_SPAN:
        raise InputError(
            f"The values of {name!r} differ by at most {span:.0e}, too little to measure unscaled. "
            "Keep scale_data=True, or change their unit."
        )
