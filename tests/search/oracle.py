"""Nearest neighbours in float64 NumPy, written from the formulas and apart from the library."""

import numpy as np
import pandas as pd


def encode(fitted_on, *frames, scaled=True, centred=True, weights=None):
    """The frames as matrices of numbers, missing flags and one-hot categories."""
    both = pd.concat([pd.DataFrame(frame) for frame in frames], ignore_index=True)
    fitted_on = pd.DataFrame(fitted_on)
    parts = []
    for name, values in both.items():
        if pd.api.types.is_numeric_dtype(values):
            known = fitted_on[name].dropna().to_numpy(float)
            mean = known.mean() if len(known) and (scaled or centred) else 0
            scale = known.std() if scaled and len(set(known)) > 1 else 1
            numbers = (values.to_numpy(float) - mean) / scale
            part = np.column_stack([np.nan_to_num(numbers), np.isnan(numbers)])
        else:
            part = pd.get_dummies(values.astype(object).fillna("(missing)")).to_numpy(float)
        parts.append(part * (weights or {}).get(name, 1))
    return np.split(np.hstack(parts), np.cumsum([len(frame) for frame in frames])[:-1])


def distances(cases, query, metric="euclidean"):
    if metric == "manhattan":
        return np.abs(cases - query).sum(axis=1)
    if metric == "euclidean":
        return np.linalg.norm(cases - query, axis=1)
    norms = np.linalg.norm(cases, axis=1) * np.linalg.norm(query)
    return 1 - np.divide(cases @ query, norms, out=np.zeros(len(cases)), where=norms > 0)


def assert_nearest(found, cases, query, k, metric="euclidean", eligible=None):
    """`found` are (row of `cases`, distance) pairs. Only float32 rounding may change them."""
    true = distances(cases, query, metric)
    order = 1 if metric == "manhattan" else 2
    norms = np.linalg.norm(cases, order, axis=1) + np.linalg.norm(query, order)
    tolerance = 1e-5 * np.maximum(true, 1) + (0 if metric == "cosine" else 2.0**-22 * norms)
    allowed = np.flatnonzero(np.ones(len(cases)) if eligible is None else eligible)
    best = allowed[np.argsort(true[allowed], kind="stable")[:k]]
    rows = np.array([row for row, _ in found], int)
    reported = np.array([distance for _, distance in found])

    assert len(set(rows)) == len(rows) == len(best)
    assert set(rows) <= set(allowed)
    assert (np.diff(reported) >= 0).all()
    assert (abs(reported - true[rows]) <= tolerance[rows]).all()
    assert (abs(true[rows] - true[best]) <= tolerance[rows] + tolerance[best]).all()


def pairs(neighbors):
    return [(neighbor.index, neighbor.distance) for neighbor in neighbors]


def clustered(rng, rows, width, clusters=12):
    """Tight groups in a few directions, so that most cells can be skipped."""
    directions = rng.normal(size=(min(width, 4), width))
    centres = rng.normal(0, 6, (clusters, len(directions)))
    latent = centres[rng.integers(0, clusters, rows)] + rng.normal(size=(rows, len(directions)))
    return latent @ directions + rng.normal(0, 0.02, (rows, width))
