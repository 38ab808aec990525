"""Fitted models of every kind, to fingerprint in this process and in another."""

import json
import sys

import joblib
import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from casestore.similarity.fingerprint import fingerprint
from tests.similarity.fakes import mixed_data, mixed_preprocessor, network, numeric_data


def squash(X, how="tanh"):
    return np.tanh(X) if how in {"tanh", "soft", "smooth"} else X


def fitted_models():
    """By name: a model, and the rows and labels that it was fitted on."""
    X, y, _ = numeric_data()
    frame = mixed_data()[0]
    typed = frame.drop(columns="region")
    texts = [f"case {label} of {i % 7}0 cases" for i, label in enumerate(y)]
    seed = {"random_state": 0}
    boosting = {"n_estimators": 3, "n_jobs": 1}
    numbers = make_column_transformer(("passthrough", make_column_selector(dtype_include="number")))
    models = {
        "tree": (DecisionTreeClassifier(**seed), X),
        "forest": (ensemble.RandomForestClassifier(3, **seed), X),
        "boosting": (ensemble.GradientBoostingClassifier(n_estimators=2, **seed), X),
        "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=2, **seed), typed),
        "xgboost": (xgboost.XGBClassifier(**boosting, enable_categorical=True), typed),
        "lightgbm": (lightgbm.LGBMClassifier(**boosting, verbose=-1), typed),
        "network": (network(), X),
        "neighbors": (KNeighborsClassifier(), X),
        "mixed": (make_pipeline(mixed_preprocessor(), network()), frame),
        "selector": (make_pipeline(numbers, DecisionTreeClassifier(**seed)), frame),
        "function": (make_pipeline(FunctionTransformer(squash), network()), X),
        "text": (
            make_pipeline(TfidfVectorizer(stop_words="english"), SGDClassifier(**seed)),
            texts,
        ),
        "search": (GridSearchCV(DecisionTreeClassifier(**seed), {"max_depth": [2]}, cv=2), X),
    }
    return {name: (model.fit(rows, y), rows, y) for name, (model, rows) in models.items()}


def print_fingerprints():
    """Of the models fitted here, and of those in the file that the command line names."""
    both = fitted_models(), joblib.load(sys.argv[1])
    print(json.dumps([{name: fingerprint(m[0]) for name, m in group.items()} for group in both]))
