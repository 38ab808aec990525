"""The arithmetic of the cell index: sketches, centres and blocks. It knows no database."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDEST_WHOLE = 96  # wider vectors are projected
_WIDEST_SKETCH = 120  # so that a block fits a page
SKETCHES_PER_BLOCK = 16
_SAMPLE_PER_CELL = 24
_LLOYD_ROUNDS = 5


def _cell_counts(cases: int) -> tuple[int, int]:
    """The usual number of cells, and the number for data whose cells overlap."""
    usual = max(round(math.sqrt(cases)), 1)
    return usual, max(usual, min(3 * usual, cases // 128, 1500))


def sample_size(cases: int) -> int:
    return min(cases, max(_SAMPLE_PER_CELL * _cell_counts(cases)[1], 4000))


@dataclass(frozen=True)
class Projection:
    """A sketch is a vector's leading principal components, then the norm of the rest.

    The components are orthonormal, so the distance between two sketches is at most that between
    their vectors.
    """

    origin: NDArray[Any]
    components: NDArray[Any]

    @classmethod
    def fit(cls, sample: NDArray[Any], rng: np.random.Generator) -> Projection:
        origin = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = sample - origin
        centred /= max(float(np.abs(centred).max()), 1e-30)
        # Subspace iteration: far cheaper than a full decomposition, and any basis is exact.
        width = sample.shape[1]
        basis = rng.standard_normal((width, min(width, _WIDEST_SKETCH + 16)))
        for _ in range(3):
            stretched = centred.T @ (centred @ basis.astype(np.float32))
            basis = np.linalg.qr(stretched.astype(float)).Q
        scores = (centred @ basis.astype(np.float32)).astype(float)
        variances, rotation = np.linalg.eigh(scores.T @ scores)
        explained = np.cumsum(variances[::-1]) / max(float(np.square(centred).sum()), 1e-30)
        # Sketch widths are multiples of 8, which suits vector instructions, and below the width.
        counts = [m - 1 for m in (16, 32, 48, 64, WIDEST_WHOLE, _WIDEST_SKETCH) if m < width]
        count = next((m for m in counts if explained[m - 1] > 0.97), counts[-1])
        return cls(origin, (basis @ rotation[:, ::-1][:, :count]).T.astype(np.float32))

    def sketch(self, vectors: NDArray[Any]) -> NDArray[Any]:
        rest = vectors - self.origin
        leading = rest @ self.components.T
        rest -= leading @ self.components
        return np.column_stack([leading, np.linalg.norm(rest, axis=1)])


def sketches_of(vectors: NDArray[Any], projection: Projection | None) -> NDArray[Any]:
    """From 16 up, widths are padded to whole vector instructions, as `padded` does in SQL."""
    if projection:
        return projection.sketch(vectors)
    width = vectors.shape[1]
    return np.pad(vectors, [(0, 0), (0, -width % 8)]) if width > 16 and width % 8 else vectors


def fit_centres(sample: NDArray[Any], cases: int, rng: np.random.Generator) -> NDArray[Any]:
    """Where cells are wider than they are apart, a search reads many, and smaller ones pay."""
    usual, more = _cell_counts(cases)
    sample = rng.permutation(sample)
    first = sample[: max(_SAMPLE_PER_CELL * usual, 4000)]
    centres = _k_means(first, usual)
    if more == usual or len(centres) < 2:
        return centres
    homes = nearest_centres(first, centres)
    radii = np.linalg.norm(first - centres[homes], axis=1)
    spacings = np.partition(spans(centres), 1)[homes, 1]
    return _k_means(sample, more) if np.median(radii) > np.median(spacings) else centres


def _k_means(shuffled: NDArray[Any], count: int) -> NDArray[Any]:
    """From a random start, which gives dense regions more cells."""
    centres = np.unique(shuffled[:count], axis=0)
    for _ in range(_LLOYD_ROUNDS):
        cells = nearest_centres(shuffled, centres)
        order = np.argsort(cells, kind="stable")
        _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
        sums = np.add.reduceat(shuffled[order], starts, dtype=np.float64)
        centres = (sums / sizes[:, None]).astype(np.float32)
    return centres


def nearest_centres(sketches: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    """The smallest |c|² - 2·x·c, in float32; the search allows for that rounding."""
    weights = np.vstack([-2 * centres.T, np.einsum("ij,ij->i", centres, centres)])
    step = max(1_000_000 // len(centres), 256)  # scores that stay in the processor's cache
    cells = np.empty(len(sketches), np.int32)
    padded = np.ones((step, len(weights)), np.float32)
    scores = np.empty((step, len(centres)), np.float32)
    for start in range(0, len(sketches), step):
        rows = len(part := sketches[start : start + step])
        padded[:rows, :-1] = part
        np.matmul(padded[:rows], weights, out=scores[:rows])
        cells[start : start + rows] = scores[:rows].argmin(axis=1)
    return cells


def spans(centres: NDArray[Any]) -> NDArray[Any]:
    """The distance between each two centres."""
    from scipy.spatial.distance import cdist

    return cdist(centres, centres)


def clearances(
    centres: NDArray[Any], spans: NDArray[Any], cell: int, members: NDArray[Any]
) -> NDArray[Any]:
    """For each centre, how far along the line from it to `cell`'s the first of `members` lies.

    That is min (x - h)·(c - h) / |c - h| over the members x, for the centres h and c, rounded down.
    """
    span = spans[cell]
    towards = ((centres - centres[cell]) / np.where(span > 0, span, 1)[:, None]).astype(np.float32)
    offsets = members - centres[cell]
    step = max(1_000_000 // len(centres), 256)
    extents = [
        (offsets[start : start + step] @ towards.T).max(axis=0)
        for start in range(0, len(offsets), step)
    ]
    radius = math.sqrt(np.einsum("ij,ij->i", offsets, offsets, dtype=np.float64).max())
    return span - np.max(extents, axis=0) - (centres.shape[1] + 4) * 6e-7 * (span + radius)


def block_ends(groups: NDArray[Any]) -> NDArray[Any]:
    """Cuts each run of equal `groups` into even blocks; block i is ends[i]:ends[i + 1]."""
    starts = np.flatnonzero(np.diff(groups, prepend=groups[0] - 1))
    sizes = np.diff(starts, append=len(groups))
    blocks = -(-sizes // SKETCHES_PER_BLOCK)
    run = np.repeat(np.arange(len(starts)), blocks)
    number = np.arange(len(run)) - np.repeat(np.cumsum(blocks) - blocks, blocks)
    return np.append(starts[run] + number * sizes[run] // blocks[run], len(groups))
