"""Column means and deviations, gathered a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from casestore.errors import InputError

_EPSILON = 2.0**-52


class Moments:
    """The mean μ and population deviation s of each column, in float64, skipping NaN.

    A column of n values is constant when s² ≤ nε·s² + (nεμ)², with ε = 2⁻⁵²; its `scale` is 1.
    The first `add` sets the width, even if it brings no rows.
    """

    def __init__(self) -> None:
        self._started = False
        self._start(0)

    def _start(self, width: int) -> None:
        self._rows = 0
        self._count = np.zeros(width)
        self._peak = np.zeros(width)
        # Sums are kept in units of 2**exponent, so that squares neither overflow nor vanish.
        self._exponent: NDArray[Any] = np.zeros(width, dtype=np.int32)
        self._mean = np.zeros(width)
        self._squares = np.zeros(width)

    def add(self, chunk: ArrayLike) -> None:
        """Take in more rows."""
        values = np.asarray(chunk, dtype=np.float64)
        if values.ndim != 2:
            raise InputError(f"Expected rows by columns, but got an array of shape {values.shape}.")
        if not self._started:
            self._start(values.shape[1])
            self._started = True
        _check_width(values, len(self._count))
        if len(values):
            self._rows += len(values)
            self._make_room_for(values)
            self._merge(values * np.ldexp(1.0, -self._exponent))

    def _make_room_for(self, values: NDArray[Any]) -> None:
        peak = np.fmax(self._peak, np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)))
        if np.isinf(peak).any():
            raise InputError(
                f"Column {np.isinf(peak).argmax()} holds an infinite value, which cannot be "
                "standardised. Replace it with a finite one."
            )
        exponent = np.clip(np.frexp(peak)[1], -1000, 1000)
        self._mean = np.ldexp(self._mean, self._exponent - exponent)
        self._squares = np.ldexp(self._squares, 2 * (self._exponent - exponent))
        self._peak, self._exponent = peak, exponent

    def _merge(self, values: NDArray[Any]) -> None:
        """Chan's pairwise update. Overwrites `values`."""
        missing = np.isnan(values)
        count = np.full(values.shape[1], float(len(values)))
        if incomplete := missing.any():
            count -= missing.sum(axis=0)
            values[missing] = 0.0
        mean = np.zeros(values.shape[1])
        for _ in range(2):  # the second pass takes out the rounding error of the first
            shift = values.sum(axis=0) / np.maximum(count, 1)
            mean += shift
            values -= shift
            if incomplete:
                values[missing] = 0.0
        share = count / np.maximum(self._count + count, 1)
        gap = mean - self._mean
        self._squares += np.einsum("ij,ij->j", values, values) + gap**2 * self._count * share
        self._mean += gap * share
        self._count += count

    @property
    def mean(self) -> NDArray[Any]:
        """μ of each column; 0 where it has no values."""
        return np.ldexp(self._mean, self._exponent)

    @property
    def scale(self) -> NDArray[Any]:
        """s of each column; 1 where it is constant or has no values."""
        variance = self._squares / np.maximum(self._count, 1)
        rounding = self._count * _EPSILON
        deviation = np.ldexp(np.sqrt(variance), self._exponent)
        constant = variance <= rounding * variance + (rounding * self._mean) ** 2
        return np.where(constant | (deviation == 0), 1.0, deviation)

    @property
    def has_missing(self) -> NDArray[Any]:
        """Whether each column held a NaN."""
        return self._count < self._rows


def standardisation(chunks: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """The JSON-ready parameters of `standardise` for these rows."""
    moments = Moments()
    for chunk in chunks:
        moments.add(chunk)
    return {"mean": moments.mean.tolist(), "scale": moments.scale.tolist()}


def standardise(values: NDArray[Any], parameters: dict[str, Any]) -> NDArray[Any]:
    """S(x) = (x - μ)/s for each column. NaN stays NaN."""
    _check_width(values, len(parameters["mean"]))
    centred = values - np.array(parameters["mean"], dtype=np.float64)
    centred /= np.array(parameters["scale"], dtype=np.float64)
    return centred


def _check_width(values: NDArray[Any], width: int) -> None:
    if values.shape[1] != width:
        raise InputError(
            f"The width changed from {width} to {values.shape[1]} columns. "
            "Every row must get a vector of the same width."
        )
