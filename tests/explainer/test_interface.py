"""A program written for case-explainer runs after changing its import."""

import gc
import json
import pickle

import case_explainer as peer
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import casestore
from casestore import CaseExplainer, CaseStore, InputError, InputTypeError, TreeLeaf
from casestore.explaining import temporary
from tests.explainer.support import distances, numeric, positions, records
from tests.similarity.fakes import network

X, y, QUERIES, TRUTHS = numeric(120, queries=40)
MODEL = LogisticRegression().fit(X, y)
NAMES = list("abcdef")


def both(*arguments, **options):
    return [package.CaseExplainer(*arguments, **options) for package in (casestore, peer)]


def assert_same(ours, theirs):
    record, expected = ours.to_dict(), theirs.to_dict()
    for case, other in zip(record["neighbors"], expected.pop("neighbors"), strict=True):
        assert case["distance"] == pytest.approx(other.pop("distance"), rel=1e-5, abs=1e-6)
        assert {key: case[key] for key in other} == other
    assert record["correspondence"] == pytest.approx(expected.pop("correspondence"), abs=1e-5)
    assert {key: record[key] for key in expected} == expected
    for method in ("is_correct", "get_true_class_name", "get_predicted_class_name"):
        assert getattr(ours, method)() == getattr(theirs, method)()
    assert_array_equal(ours.test_sample, theirs.test_sample)
    assert ours.class_names == theirs.class_names


@pytest.fixture(scope="module")
def pair():
    classes, metadata = {0: "low", 2: "high"}, {"site": [f"s{i % 7}" for i in range(len(X))]}
    return both(X, y, 4, NAMES, classes, "euclidean", "auto", True, {1: 3.0}, metadata, 1)


def test_attributes_and_training_info(pair):
    ours, theirs = pair
    assert ours.get_training_info() == theirs.get_training_info()
    names = "n_samples n_features k feature_names class_names class_weights algorithm metric"
    for name in names.split():
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize(
    "arguments",
    [
        (7, 1, 2),
        (None, None, None, MODEL),
        (None, 0, None, MODEL, 9, False),
        (None, 0, 1, None, 3, True, False),
        (None, 0, 1, None, 10**6),
    ],
    ids=["given", "model", "no provenance", "unweighted", "k above n"],
)
def test_explain_instance(pair, arguments):
    assert_same(*(explainer.explain_instance(QUERIES[0], *arguments) for explainer in pair))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale_data": False, "algorithm": "kd_tree"},
        {"metric": "cityblock", "algorithm": "ball_tree"},
        {"metric": "cosine", "algorithm": "brute"},
        {"metric": "cosine", "scale_data": False},
        {"similarity": "activations", "model": network(activation="tanh").fit(X, y)},
    ],
    ids=" ".join,
)
def test_explain_batch(options):
    ours, theirs = (
        explainer.explain_batch(QUERIES[:5], TRUTHS[:5], None, MODEL, 6)
        for explainer in both(X, y, n_jobs=1, **options)
    )
    for explanations in zip(ours, theirs, strict=True):
        assert_same(*explanations)


def test_feature_names_rename_a_frame_only_for_display():
    frame = pd.DataFrame(X).add_prefix("raw_")
    model = LogisticRegression().fit(frame, y)
    ours, theirs = both(frame, pd.Series(y), feature_names=NAMES)
    query = frame.iloc[3] + 0.1
    e = ours.explain_instance(query, model=model)
    assert_same(e, theirs.explain_instance(query, predicted_class=e.predicted_class))
    assert ours.feature_names == NAMES
    assert "raw_" not in e.summary()


def test_settings_can_be_reassigned():
    explainers = both(X, y, n_jobs=1)
    for explainer in explainers:
        explainer.k, explainer.class_names, explainer.class_weights = 30, {1: "one"}, {1: 9.0}
    assert_same(*(e.explain_instance(QUERIES[0], predicted_class=1) for e in explainers))
    with pytest.raises(InputError, match="not a class"):
        explainers[0].class_weights = {7: 2.0}


def test_class_names_as_a_list():
    explainer = CaseExplainer(X, y, class_names=np.array(["p", "q", "r"]))
    assert explainer.explain_instance(X[0], predicted_class=2).get_predicted_class_name() == "r"


def test_prediction_precedence():
    def always(label):
        return DummyClassifier(strategy="constant", constant=label).fit(X, y)

    tree = DecisionTreeClassifier(class_weight={0: 1, 1: 0, 2: 0}).fit(X, y)
    explain = CaseExplainer(X, y, similarity=TreeLeaf(tree), model=always(1)).explain_instance
    assert explain(X[0], predicted_class=1, model=always(2)).predicted_class == 1
    assert explain(X[0], model=always(2)).predicted_class == 2
    assert explain(X[0]).predicted_class == 0
    assert CaseExplainer(X, y, model=always(1)).explain_instance(X[0]).predicted_class == 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda build, _: build(X, y[:-1]),
        lambda build, _: build(X, y, metadata={"site": [1, 2]}),
        lambda build, _: build(X, y, k=0),
        lambda build, _: build(X, y, similarity="activations"),
        lambda build, _: build(X, y, similarity="pixels"),
        lambda _, explainer: explainer.explain_instance(X[0, :5], predicted_class=0),
        lambda _, explainer: explainer.explain_instance(X[0], predicted_class=0, k=0),
        lambda _, explainer: explainer.explain_instance(X[0]),
        lambda _, explainer: explainer.explain_batch(X[:2]),
    ],
)
def test_the_same_mistakes_are_value_errors(pair, mistake):
    with pytest.raises(InputError):
        mistake(CaseExplainer, pair[0])
    with pytest.raises(ValueError):  # noqa: PT011 - its wording is its own
        mistake(peer.CaseExplainer, pair[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blend_alpha": 0.3}, r"Blend\(strategy"),
        ({"retrieval": None}, "similarity="),
        ({"activation_layer": 0}, "layer="),
        ({"neighbours": 3}, "no option neighbours="),
        ({"bands": 0.9}, "two scores"),
        ({"metric": "chebyshev"}, "'chebyshev' is not supported"),
    ],
)
def test_unsupported_options_are_named(options, message):
    with pytest.raises(casestore.CaseStoreError, match=message):
        CaseExplainer(X, y, **options)


def test_unknown_call_options_are_named(pair):
    with pytest.raises(InputTypeError, match="no option filter="):
        pair[0].explain_batch(X[:2], model=MODEL, filter={})


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_batch_calls_the_model_once_and_equals_its_rows(n_jobs):
    sizes = []

    def model(rows):
        sizes.append(len(rows))
        return MODEL.predict(rows)

    explainer = CaseExplainer(X, y, n_jobs=n_jobs, model=model, opposing=2)
    batch = explainer.explain_batch(QUERIES, TRUTHS)
    assert sizes == [len(QUERIES)]
    assert [e.test_index for e in batch] == list(range(len(QUERIES)))
    assert len({e.predicted_class for e in batch}) == 3
    singles = map(explainer.explain_instance, QUERIES, [None] * len(QUERIES), TRUTHS)
    assert records(batch) == records(singles)


@pytest.mark.parametrize("empty", [[], X[:0], pd.DataFrame(columns=NAMES)])
def test_an_empty_batch(pair, empty):
    assert pair[0].explain_batch(empty, model=MODEL) == []
    assert pair[0].explain_batch(empty, [], []) == []


def test_temporary_case_sets_share_a_store_and_go_with_their_explainers():
    def held():
        gc.collect()
        newest = CaseExplainer(X[:10], y[:10])
        with CaseStore(temporary._link.conninfo) as store:
            return len(store.case_sets()), newest

    before = held()[0]
    explainer = CaseExplainer(X, y)
    pending = explainer.iter_batch(QUERIES, model=MODEL)
    with pytest.raises(InputError):
        CaseExplainer(X, y, class_weights={9: 1.0})
    del explainer
    assert held()[0] == before + 1
    assert len(list(pending)) == len(QUERIES)
    assert held()[0] == before


def test_an_explainer_refuses_to_be_pickled(pair):
    with pytest.raises(InputTypeError, match="CaseStore"):
        pickle.dumps(pair[0])


def test_a_pickled_explanation_holds_only_its_own_cases():
    towns = [f"town {i % 150}" for i in range(600)]
    frame = pd.DataFrame({"size": np.arange(600.0), "town": towns})
    explainer = CaseExplainer(frame, np.arange(600) % 2, k=2, n_jobs=1)
    e = explainer.explain_batch(frame, predictions=np.zeros(600, int))[7]
    packed = pickle.dumps(e)
    assert b"town 8" not in packed
    assert len(packed) < 3000
    copy = pickle.loads(packed)
    assert json.dumps(copy.to_dict()) == json.dumps(e.to_dict())
    assert positions(copy.neighbors) == [7, 157]
    assert_allclose(distances(copy.neighbors), distances(e.neighbors))
