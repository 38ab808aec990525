"""Generated data, and checks of explanations against distances worked out in NumPy."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

from tests.similarity import oracles

TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def numeric(size=300, classes=3, queries=12):
    """Cases, their labels, queries and theirs, with columns on different scales."""
    X, y = make_classification(
        size + queries, 6, n_informative=4, n_redundant=0, n_classes=classes, flip_y=0.1,
        random_state=classes,
    )  # fmt: skip
    X = X * [1, 2, 0.5, 3, 1, 1] + [0, 1, 0, -2, 0, 0]
    return X[:size], y[:size], X[size:], y[size:]


def mixed(size=400, queries=12):
    """Like `numeric`, as frames with text, a Categorical and missing values."""
    X, y, _, _ = numeric(size + queries, queries=0)
    rows = np.arange(len(X))
    frame = pd.DataFrame(
        {
            "age": np.where(rows % 11 == 0, np.nan, X[:, 0]),
            "region": np.where(rows % 13 == 0, None, np.where(X[:, 1] > 1, "north", "south")),
            "income": X[:, 3],
            "plan": pd.Categorical(np.digitize(X[:, 4], [-1, 1]) * 10 + 10),
        }
    )
    return frame[:size], y[:size], frame[size:], y[size:]


def mixed_features(rows, cases):
    """The feature encoding of frames from `mixed`."""
    numbers = ["age", "income"]
    columns = [np.nan_to_num(oracles.standardised(rows[numbers], cases[numbers]))]
    columns += [rows["age"].isna(), rows["region"].isna()]
    columns += [rows[name] == v for name in ("region", "plan") for v in set(cases[name].dropna())]
    return np.column_stack(columns).astype(float)


def feature_distances(queries, X, metric="euclidean"):
    return oracles.distances(oracles.standardised(queries, X), oracles.standardised(X, X), metric)


def load(store, X, y, **options):
    return store.load(f"cases_{uuid.uuid4().hex[:8]}", X, label=y, **options)


def positions(cases):
    return [case.index for case in cases]


def distances(cases):
    return [case.distance for case in cases]


def assert_cases(cases, row_of_distances, expected):
    """Cases may swap places only with others that are as near, to float32 rounding."""
    assert len(set(positions(cases))) == len(cases) == len(expected)
    assert_allclose(distances(cases), row_of_distances[expected], **TOLERANCE)
    assert_allclose(distances(cases), row_of_distances[positions(cases)], **TOLERANCE)


def nearest_among(row_of_distances, eligible, k):
    candidates = np.flatnonzero(eligible)
    return candidates[oracles.nearest(row_of_distances[candidates], k)]


def assert_nearest(explanations, table, y, k=5, eligible=True):
    """`table` has a row of distances to all cases for each explanation."""
    for e, row, allowed in zip(
        explanations, table, np.broadcast_to(eligible, np.shape(table)), strict=True
    ):
        assert_cases(e.neighbors, row, nearest_among(row, allowed, k))
        found = positions(e.neighbors)
        assert [n.label for n in e.neighbors] == y[found].tolist()
        score = oracles.correspondence(row[found], y[found], e.predicted_class)
        assert e.correspondence == pytest.approx(score, abs=1e-4)


def assert_opposing(explanations, table, y, count, eligible=True):
    for e, row, allowed in zip(
        explanations, table, np.broadcast_to(eligible, np.shape(table)), strict=True
    ):
        agrees = y == e.predicted_class
        assert_cases(e.opposing, row, nearest_among(row, allowed & ~agrees, count))
        assert not agrees[positions(e.opposing)].any()
        supporting, opposing = row[allowed & agrees].min(), row[allowed & ~agrees].min()
        if supporting > 1e-3:
            assert e.trust_ratio == pytest.approx(opposing / supporting, rel=1e-3)


def records(explanations):
    return [e.to_dict() | {"test_index": None} for e in explanations]


def bulk_reads(store, cases):
    return len(store.audit_log(case_set=cases.name, action="bulk read"))
