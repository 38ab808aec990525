"""From a strategy's points to what is stored and searched."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.limits import MAX_COORDINATE, MAX_WIDTH, SPARSE_WIDTH
from casestore.search.cells import WIDEST_WHOLE
from casestore.similarity import Points, Rows, Similarity
from casestore.similarity.base import Parameters


@dataclass(slots=True)
class Placed:
    #: float32; for a forest, a sketch of the leaves.
    vectors: NDArray[Any]
    sparse_places: NDArray[Any] | None
    sparse_values: NDArray[Any] | None
    #: The places of each row's leaves: one column for a tree, or one per tree for a forest.
    leaves: NDArray[Any] | None
    width: int

    def take(self, rows: Any) -> Placed:
        parts = self.sparse_places, self.sparse_values, self.leaves
        places, values, leaves = (None if part is None else part[rows] for part in parts)
        return Placed(self.vectors[rows], places, values, leaves, self.width)


def place(
    strategy: Similarity, rows: Rows, parameters: Parameters, metric: str, width: int | None
) -> Placed:
    """Transform the rows and check the result. `width` is None for a space's first rows."""
    points = strategy.transform(rows, parameters)
    if not isinstance(points, Points):
        raise InputError(f"{strategy.name}.transform must return Points, such as Points(vectors).")
    leaves = None
    if strategy.kind != "vectors":
        leaves = _leaf_places(strategy, _matrix(strategy, points.leaves, len(rows), "leaves"))
    if leaves is not None and strategy.kind == "leaves":
        # Leaves of unequal parity differ, so the squared gap is at most the trees that disagree.
        sketch = (leaves[:, :WIDEST_WHOLE] & 1).astype(np.float32)
        placed = Placed(sketch, leaves, np.ones(leaves.shape, np.float32), leaves, leaves.shape[1])
    else:
        vectors = _matrix(strategy, points.vectors, len(rows), "vectors")
        _check_range(strategy, vectors)
        sparse = points.sparse_values
        if metric == "cosine":
            vectors, sparse = _unit_length(vectors.astype(np.float64, copy=False), sparse)
        narrow = vectors.astype(np.float32)
        placed = Placed(narrow, points.sparse_places, sparse, leaves, vectors.shape[1])
    if width is not None and placed.width != width:
        raise InputError(
            f"{strategy.name} gave width {placed.width} where the space has {width}. Every row "
            "must get a vector of the same width."
        )
    return placed


def _matrix(strategy: Similarity, given: Any, rows: int, what: str) -> NDArray[Any]:
    matrix = np.asarray(given)
    is_numeric = matrix.dtype.kind in "fiub"
    if matrix.ndim != 2 or len(matrix) != rows or not is_numeric:
        raise InputError(
            f"{strategy.name} gave {what} of shape {matrix.shape} and type {matrix.dtype} for "
            f"{rows} rows. It must give one row of numbers for each."
        )
    if not 1 <= matrix.shape[1] <= MAX_WIDTH:
        raise InputError(
            f"{strategy.name} gave {what} of width {matrix.shape[1]:,}, but 1 to {MAX_WIDTH:,} "
            "can be stored. Use fewer columns, or reduce them first."
        )
    return matrix


def _check_range(strategy: Similarity, vectors: NDArray[Any]) -> None:
    if float(vectors.max()) <= MAX_COORDINATE and float(vectors.min()) >= -MAX_COORDINATE:
        return
    row, column = np.argwhere(~(np.abs(vectors) <= MAX_COORDINATE))[0]
    raise InputError(
        f"{strategy.name} gave {vectors[row, column]} in column {column} of a vector. Vectors must "
        f"hold no NaN, and nothing beyond ±{MAX_COORDINATE:g}."
    )


def _unit_length(
    vectors: NDArray[Any], sparse: NDArray[Any] | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    squares = np.einsum("ij,ij->i", vectors, vectors)
    if sparse is not None:
        squares += np.einsum("ij,ij->i", sparse, sparse)
    norms = np.sqrt(squares)[:, None]
    norms[norms < 1e-90] = 1  # a zero vector stays one
    return vectors / norms, None if sparse is None else sparse / norms


def _leaf_places(strategy: Similarity, leaves: NDArray[Any]) -> NDArray[Any]:
    """Gives each tree its own stretch of places."""
    trees = leaves.shape[1]
    stride = SPARSE_WIDTH // trees
    is_valid = leaves.dtype.kind in "iu" and leaves.min() >= 0 and leaves.max() < stride
    if not is_valid or (strategy.kind == "groups" and trees != 1):
        raise InputError(
            f"{strategy.name} must give leaves as whole numbers from 0 to {stride - 1:,}, and for "
            "groups just one per row."
        )
    return leaves.astype(np.int32) + np.arange(trees, dtype=np.int32) * stride
