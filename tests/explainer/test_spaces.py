"""Spaces over time: other processes, retrained models, changing cases and failures."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from casestore import (
    ActivationExtractor,
    Blend,
    CallableActivationExtractor,
    CustomActivations,
    Embeddings,
    ForestProximity,
    HiddenActivations,
    InputError,
    NotFoundError,
    SklearnMLPActivationExtractor,
    StaleSpaceError,
    TreeLeaf,
)
from tests.explainer import support
from tests.explainer.support import assert_nearest, bulk_reads, load, positions, records
from tests.similarity import oracles
from tests.similarity.fakes import network

X, y, QUERIES, TRUTHS = support.numeric(600)
MLP = network().fit(X, y)
FOREST = RandomForestClassifier(8, random_state=0).fit(X, y)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
STRATEGIES = {
    "activations": HiddenActivations(MLP, output_weighting="predicted_class"),
    "blend": Blend(HiddenActivations(MLP)),
    "custom": CustomActivations(MLP, SklearnMLPActivationExtractor()),
    "tree": TreeLeaf(TREE, "nearest"),
    "forest": ForestProximity(FOREST),
    "embeddings": Embeddings(np.tanh),
}

ELSEWHERE = """
import json, sys, joblib
from casestore import CaseStore
name, strategies, model, queries = joblib.load(sys.argv[1])
with CaseStore(input()) as store:
    explainers = [store[name].explainer(similarity=s, model=model) for s in strategies]
    print(json.dumps([[e.to_dict() for e in x.explain_batch(queries)] for x in explainers]))
"""


def test_another_process_reuses_the_spaces(shared_store, tmp_path):
    cases = load(shared_store, X, y)
    strategies = [strategy for name, strategy in STRATEGIES.items() if name != "custom"]
    expected = [
        [e.to_dict() for e in cases.explainer(similarity=s, model=MLP).explain_batch(QUERIES)]
        for s in strategies
    ]
    spaces, reads = cases.spaces(), bulk_reads(shared_store, cases)
    joblib.dump((cases.name, strategies, MLP, QUERIES), tmp_path / "work")
    printed = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE, tmp_path / "work"], input=shared_store.conninfo, text=True
    )
    assert json.loads(printed) == expected
    assert cases.spaces().equals(spaces)
    assert bulk_reads(shared_store, cases) == reads


def test_a_retrained_model_never_meets_old_vectors(shared_store):
    cases, mlp = load(shared_store, X, y), network().fit(X, y)
    explainer = cases.explainer(similarity=HiddenActivations(mlp))
    names = []
    for seed in (0, 1, 0):
        mlp.set_params(random_state=seed).fit(X, y)
        table = oracles.distances(*(oracles.activation_vectors(mlp, r, X) for r in (QUERIES, X)))
        assert_nearest(explainer.explain_batch(QUERIES), table, y)
        names.append(explainer.space)
        mlp.set_params(random_state=2).fit(X, y)
        assert explainer.n_samples == len(X)
    assert names[0] == names[2] != names[1]
    mlp.partial_fit(X[:50], y[:50])
    assert explainer.space not in names


@pytest.mark.parametrize("name", STRATEGIES)
def test_changes_reach_every_space(shared_store, name):
    ids = np.arange(600)
    cases = load(shared_store, X[:400], y[:400], id=ids[:400])
    explainer = cases.explainer(similarity=STRATEGIES[name], model=MLP)
    gone = {e.neighbors[0].id for e in explainer.explain_batch(QUERIES)} - {5}

    shared_store.load(cases.name, X[400:], label=y[400:], id=ids[400:])
    shared_store.load(cases.name, QUERIES[:1], label=[2], id=[5])
    cases.delete(sorted(gone))

    everyone = explainer.explain_instance(QUERIES[0], k=1000).neighbors
    assert {case.id for case in everyone} == set(ids) - gone
    [updated] = (case for case in everyone if case.id == 5)
    assert (updated.distance, updated.label) == (0, 2)
    scan = cases.explainer(similarity=STRATEGIES[name], model=MLP, algorithm="brute")
    assert records(explainer.explain_batch(QUERIES)) == records(scan.explain_batch(QUERIES))
    appended = explainer.explain_instance(X[599], k=50).neighbors
    assert 599 in [case.id for case in appended if case.identical]


def test_a_reader_is_told_what_a_space_lacks(store, new_login):
    cases, login = store.load("cases", X[:400], label=y[:400]), new_login()
    store.grant(login.name, "cases", similarity=ForestProximity(FOREST))
    reader = login.store()["cases"].explainer(similarity=ForestProximity(FOREST))
    store.load("cases", X[400:], label=y[400:])
    with pytest.raises(StaleSpaceError, match="200"):
        reader.explain_instance(X[599])
    cases.explainer(similarity=ForestProximity(FOREST))
    assert reader.explain_instance(X[599]).neighbors[0].index == 599


def late_nan(rows):
    return np.where(rows == X[-1], np.nan, rows)


def late_width(rows):
    return rows if len(rows) == 256 else rows[:, :2]


def late_crash(rows):
    if (rows == X[-1]).any():
        raise ZeroDivisionError("the user's own")
    return rows


@pytest.mark.parametrize(
    ("strategy", "error", "message"),
    [
        (Embeddings(late_nan), InputError, "NaN"),
        (Embeddings(late_width), InputError, "width"),
        (Embeddings(late_crash), ZeroDivisionError, "own"),
        (
            CustomActivations(MLP, CallableActivationExtractor(lambda _, rows: late_nan(rows))),
            InputError,
            "NaN",
        ),
        (HiddenActivations(network().fit(X[:, :3], y)), InputError, "3 columns"),
    ],
)
def test_a_failed_build_leaves_no_space(shared_store, strategy, error, message):
    cases = load(shared_store, X, y)
    with pytest.raises(error, match=message):
        cases.explainer(similarity=strategy)
    assert cases.spaces()["strategy"].tolist() == ["Features"]
    assert len(cases.explainer().explain_case(0).neighbors) == 5


class Centred(ActivationExtractor):
    metric_ready = True

    def fit(self, model, X):
        self.centre_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return np.tanh(X - self.centre_)


def test_an_extractor_that_learns_needs_the_same_cases_or_a_new_space(shared_store):
    cases = load(shared_store, X[:400], y[:400])
    first = cases.explainer(similarity=CustomActivations(MLP, Centred()))
    again = cases.explainer(similarity=CustomActivations(MLP, Centred()))
    assert records(again.explain_batch(QUERIES)) == records(first.explain_batch(QUERIES))

    shared_store.load(cases.name, X[400:], label=y[400:])
    with pytest.raises(StaleSpaceError, match=f"drop_space\\('{first.space}'\\)"):
        cases.explainer(similarity=CustomActivations(MLP, Centred()))
    cases.drop_space(first.space)
    found = cases.explainer(similarity=CustomActivations(MLP, Centred())).explain_batch(QUERIES)
    vectors = (np.tanh(rows - X.mean(axis=0)) for rows in (QUERIES, X))
    assert_nearest(found, oracles.distances(*vectors), y)


def test_drop_space(shared_store):
    cases = load(shared_store, X, y)
    explainer = cases.explainer(similarity=ForestProximity(FOREST))
    before = records(explainer.explain_batch(QUERIES))
    cases.drop_space(explainer.space)
    assert cases.spaces()["strategy"].tolist() == ["Features"]
    with pytest.raises(NotFoundError, match="no space"):
        cases.drop_space(explainer.space)
    with pytest.raises(InputError, match="default space"):
        cases.drop_space(cases.explainer().space)
    assert records(explainer.explain_batch(QUERIES)) == before


def test_parameters_stay_frozen_until_a_refit(shared_store):
    cases = load(shared_store, X[:100], y[:100])
    explainer, other = (cases.explainer(similarity=HiddenActivations(MLP)) for _ in range(2))
    shared_store.load(cases.name, X[100:], label=y[100:])
    for fitted_on in (X[:100], X):
        vectors = (oracles.activation_vectors(MLP, rows, fitted_on) for rows in (QUERIES, X))
        assert_nearest(other.explain_batch(QUERIES), oracles.distances(*vectors), y)
        explainer.refit()


def test_a_class_that_arrives_later_is_known(shared_store):
    cases = load(shared_store, X, y)
    explainer = cases.explainer()
    shared_store.load(cases.name, QUERIES[:1], label=[3])
    e = explainer.explain_instance(QUERIES[0], predicted_class=3, k=1)
    assert (positions(e.neighbors), e.correspondence) == ([600], 1)


def test_a_query_keeps_its_names_when_a_load_adds_a_column(shared_store):
    names = list("abcdef")
    cases = load(shared_store, X[:400], y[:400], feature_names=names)
    explainer = cases.explainer()
    shared_store.load(cases.name, X[400:], label=y[400:], metadata={"site": ["new"] * 200})
    backwards = dict(zip(names[::-1], QUERIES[0][::-1], strict=True))
    e = explainer.explain_instance(backwards, predicted_class=0)
    assert e.test_sample.tolist() == QUERIES[0].tolist()


def test_a_case_set_that_was_replaced_is_read_anew(shared_store):
    cases = load(shared_store, X, y)
    explainer = cases.explainer(model=LogisticRegression().fit(X, y))
    shared_store.drop(cases.name)
    with pytest.raises(NotFoundError):
        explainer.explain_instance(QUERIES[0])
    shared_store.load(cases.name, X[:50] * 2, label=y[:50])
    table = support.feature_distances(QUERIES, X[:50] * 2)
    assert_nearest(explainer.explain_batch(QUERIES), table, y[:50])


def test_threads_share_an_explainer(shared_store):
    explainer = load(shared_store, X, y).explainer(similarity=STRATEGIES["activations"])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(explainer.explain_instance, QUERIES))
    expected = explainer.explain_batch(QUERIES)
    assert [positions(e.neighbors) for e in found] == [positions(e.neighbors) for e in expected]
