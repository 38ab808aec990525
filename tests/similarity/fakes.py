"""Rows without a database, and small data sets to put in them."""

import json

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from casestore.schema import Column, Schema
from casestore.similarity import Points
from tests.similarity import oracles


class FakeRows:
    """An array or frame. Its features are its numbers, standardised like those of `cases`."""

    def __init__(self, X, cases=None, metadata=None, embeddings=None):
        self.X = X
        self.cases = X if cases is None else cases
        framed = isinstance(X, pd.DataFrame)
        names = list(X.columns) if framed else [f"feature_{i}" for i in range(X.shape[1])]
        features = {name: pd.DataFrame(X).iloc[:, i] for i, name in enumerate(names)}
        roles = {"feature": features, "metadata": metadata or {}, "embedding": embeddings or {}}
        self._columns = {name: v for group in roles.values() for name, v in group.items()}
        columns = [Column(name, role, "float") for role, group in roles.items() for name in group]
        self.schema = Schema(tuple(columns), "classification", framed, framed, len(names))

    def __len__(self):
        return len(self.X)

    def for_model(self, model):
        return self.X

    def column(self, name):
        return np.asarray(self._columns[name])

    def features(self):
        numbers, cases = (
            pd.DataFrame(X).select_dtypes("number").fillna(0).to_numpy()
            for X in (self.X, self.cases)
        )
        return Points(oracles.standardised(numbers, cases))


class FakeTensor:
    """As much of a PyTorch tensor as casestore uses."""

    def __init__(self, values):
        self._values = values

    def detach(self):
        return self

    def cpu(self):
        return self

    def numpy(self):
        return self._values


def chunks(X):
    return [FakeRows(X[start : start + 50], X) for start in range(0, len(X), 50)]


def fitted(strategy, X):
    """The strategy's parameters, as they come back from the database."""
    return json.loads(json.dumps(strategy.fit(chunks(X)), allow_nan=False))


def place(strategy, X, queries):
    """The points of the cases and of the queries."""
    parameters = fitted(strategy, X)
    return tuple(strategy.transform(FakeRows(rows, X), parameters) for rows in (X, queries))


def numeric_data(classes=3, seed=0):
    """Cases, their labels and queries, with columns on different scales."""
    X, y = make_classification(128, 6, n_informative=4, n_classes=classes, random_state=seed)
    X = X * [1, 2, 0.5, 3, 1, 1] + [0, 1, 0, -2, 0, 0]
    return X[:120], y[:120], X[120:]


def mixed_data():
    """Like `numeric_data`, as frames with text, a Categorical and missing values."""
    X, y, queries = numeric_data()
    numbers = np.vstack([X, queries])
    frame = pd.DataFrame(
        {
            "age": np.where(np.arange(128) % 11 == 0, np.nan, numbers[:, 0]),
            "region": np.where(numbers[:, 1] > 1, "north", "south"),
            "income": numbers[:, 3],
            "plan": pd.Categorical(np.digitize(numbers[:, 4], [-1, 1]) * 10 + 10),
        }
    )
    frame.loc[::13, "region"] = None
    return frame[:120], y, frame[120:]


def mixed_preprocessor(sparse=False):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "income"]),
        (OneHotEncoder(handle_unknown="ignore"), ["region", "plan"]),
        sparse_threshold=float(sparse),
    )


def network(layers=(7, 5), **options):
    """A network that stops after a few epochs without a warning."""
    defaults = {"learning_rate_init": 0.02, "tol": 1e3, "random_state": 0}
    return MLPClassifier(layers, **defaults | options)
