"""Vectors that the user brings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from casestore import Blend, Embeddings, InputError
from tests.explainer.support import assert_nearest, assert_opposing, load, numeric
from tests.similarity import oracles

X, y, QUERIES, TRUTHS = numeric(1500)


def widened(rows, width):
    mixing = np.random.default_rng(0).normal(size=(6, width))
    return np.tanh(rows @ mixing / 4).astype(np.float32)


@pytest.mark.parametrize(
    ("size", "width", "metric"),
    [
        (1500, 130, "euclidean"),
        (1500, 130, "cosine"),
        (300, 4096, "cosine"),
        (60, 16_000, "euclidean"),
    ],
)
def test_precomputed_vectors_without_features(shared_store, size, width, metric):
    vectors, queries, labels = widened(X[:size], width), widened(QUERIES, width), y[:size]
    explainer = load(shared_store, None, labels, embeddings={"v": vectors}).explainer(metric=metric)
    found = explainer.explain_batch(queries, predictions=TRUTHS, opposing=1)
    table = oracles.distances(queries, vectors, metric)
    assert_nearest(found, table, labels)
    assert_opposing(found, table, labels, 1)
    one = explainer.explain_instance({"v": queries[0]}, 0, None, TRUTHS[0], opposing=1)
    assert one.to_dict() == found[0].to_dict()
    own = oracles.distances(vectors[:1], vectors, metric)
    assert_nearest([explainer.explain_case(0)], own, labels, eligible=np.arange(size) > 0)


@pytest.mark.parametrize("width", [3, 16_000])
def test_a_function_of_the_rows(shared_store, width):
    strategy = Embeddings(lambda rows: widened(rows, width))
    explainer = load(shared_store, X[:60], y[:60]).explainer(similarity=strategy)
    table = oracles.distances(widened(QUERIES, width), widened(X[:60], width))
    assert_nearest(explainer.explain_batch(QUERIES, predictions=TRUTHS), table, y[:60])


def test_vectors_beyond_the_limit_are_refused(shared_store):
    with pytest.raises(InputError, match="16,000"):
        load(shared_store, None, y[:3], embeddings={"v": np.ones((3, 16_001))})


def test_a_function_of_text_blended_with_features(shared_store):
    def letters(texts):
        return [[text.count(letter) for letter in "0123456789"] for text in texts]

    frame = pd.DataFrame({"size": X[:205, 0], "note": [f"note {i * 7919}" for i in range(205)]})
    cases = load(shared_store, frame[:200], y[:200], metadata=["note"])
    explainer = cases.explainer(similarity=Blend(Embeddings(letters, "note"), 0.5))
    sizes = oracles.standardised(X[:205, :1], X[:200, :1])
    vectors = oracles.blend_vectors(sizes, np.array(letters(frame["note"])), 0.5)
    found = explainer.explain_batch(frame[200:], predictions=y[200:205])
    assert_nearest(found, oracles.distances(vectors[200:], vectors[:200]), y[:200])
    with pytest.raises(InputError, match="lacks 'note'"):
        explainer.explain_instance({"size": 1.0}, predicted_class=0)


def test_a_zero_vector_is_at_cosine_distance_one(shared_store):
    vectors = np.array([[0.0, 0.0], [1.0, 0.0], [-1.0, 0.0]])
    cases = load(shared_store, None, [0, 1, 0], embeddings={"v": vectors})
    explain = cases.explainer(metric="cosine").explain_instance
    for query, expected in [([2.0, 0.0], [0, 1, 2]), ([0.0, 0.0], [1, 1, 1])]:
        found = explain(query, predicted_class=0).neighbors
        assert [case.distance for case in found] == pytest.approx(expected)


TEXTS = ["refund my order", "order charged twice", "reset my password", "password expired"]
TEAMS = ["billing", "billing", "account", "account"]


@pytest.fixture(scope="module")
def text_model():
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, TEAMS)


@pytest.mark.parametrize("features", [{}, {"priority": [1, 2, 1, 3]}])
def test_a_text_model_predicts_from_the_text(shared_store, text_model, features):
    table = pd.DataFrame({"text": TEXTS, **features})
    cases = load(shared_store, table, TEAMS, metadata=["text"])
    explainer = cases.explainer(similarity=Embeddings(text_model[0], "text"), model=text_model)
    assert [e.predicted_class for e in explainer.explain_batch(table)] == TEAMS
    assert [explainer.explain_instance(table.iloc[i]).predicted_class for i in range(4)] == TEAMS
    assert [e.predicted_class for e in explainer.iter_cases(range(4))] == TEAMS


def test_without_features_any_model_gets_what_the_function_gets(shared_store, text_model):
    cases = load(shared_store, pd.DataFrame({"text": TEXTS}), TEAMS, metadata=["text"])
    explainer = cases.explainer(
        similarity=Embeddings(text_model[0], "text"), model=lambda texts: text_model.predict(texts)
    )
    assert explainer.explain_instance({"text": "order refund"}).predicted_class == "billing"


def test_a_text_model_never_reads_column_names_as_documents(shared_store, text_model):
    cases = load(shared_store, pd.DataFrame({"text": TEXTS}), TEAMS, types={"text": "category"})
    with pytest.raises(InputError, match="one column of text"):
        cases.explainer(model=text_model).explain_instance({"text": TEXTS[0]})
    with pytest.raises(InputError, match="one column of text"):
        cases.explainer(similarity=Embeddings(text_model[0]))


def test_bare_texts_as_queries_are_refused_with_the_remedy(shared_store):
    texts = pd.DataFrame({"text": ["a", "bb", "ccc"], "label": [0, 1, 0]})
    cases = shared_store.load("bare texts", texts, "label", metadata=["text"])
    lengths = Embeddings(lambda rows: [[len(text)] for text in rows], inputs="text")
    with pytest.raises(InputError, match="frame or dict"):
        cases.explainer(similarity=lengths).explain_batch(texts["text"], predictions=[0, 1, 0])
