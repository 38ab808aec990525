"""Neighbours worked out from the strategies' points agree with case-explainer's."""

import case_explainer as peer
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import casestore.similarity as ours
from tests.similarity import oracles
from tests.similarity.fakes import network, numeric_data, place

K = 7


@pytest.fixture(scope="module", params=[2, 3], ids=["binary", "multiclass"])
def data(request):
    return numeric_data(request.param)


@pytest.fixture(scope="module")
def mlp(data):
    return network().fit(*data[:2])


def assert_agrees(build, data, metric="euclidean"):
    """`build` makes the same strategy from either package."""
    X, y, queries = data
    explainer = peer.CaseExplainer(X, y, k=K, metric=metric, n_jobs=1, similarity=build(peer))
    for query in queries[:4]:
        expected = explainer.explain_instance(query)
        strategy = build(ours).for_prediction(expected.predicted_class)
        cases, point = place(strategy, X, query[None])
        if strategy.kind == "leaves":
            distances = oracles.leaf_distances(point.leaves, cases.leaves)[0]
        else:
            distances = oracles.distances(point.vectors, cases.vectors, metric)[0]
        found = oracles.nearest(distances, K)
        if strategy.kind == "groups":
            overflow = "nearest" if strategy.pads_group else "truncate"
            found = oracles.nearest_in_leaf(distances, point.leaves[0], cases.leaves, K, overflow)
        assert_allclose(distances[found], [n.distance for n in expected.neighbors], atol=1e-6)
        if len(set(distances)) == len(X) or strategy.kind == "leaves":  # else ties are unspecified
            assert found.tolist() == [n.index for n in expected.neighbors]
            score = oracles.correspondence(distances[found], y[found], expected.predicted_class)
            assert score == pytest.approx(expected.correspondence)


@pytest.mark.parametrize("weighting", ["mean_abs", "predicted_class", "none"])
@pytest.mark.parametrize("layer", ["last_hidden", "all_hidden", 0, 1])
def test_hidden_activations(data, mlp, layer, weighting):
    assert_agrees(lambda package: package.HiddenActivations(mlp, layer, weighting), data)


def test_input_transform(data):
    scaler = StandardScaler().fit(data[0])
    mlp = network().fit(scaler.transform(data[0]), data[1])
    assert_agrees(lambda package: package.HiddenActivations(mlp, input_transform=scaler), data)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_blend(data, mlp, share, metric):
    def build(package):
        return package.Blend(package.HiddenActivations(mlp, "all_hidden", "predicted_class"), share)

    assert_agrees(build, data, metric)


def test_callable_extractor(data, mlp):
    def build(package):
        extractor = package.CallableActivationExtractor(lambda m, X: np.tanh(X @ m.coefs_[0]))
        return package.CustomActivations(mlp, extractor)

    assert_agrees(build, data)


@pytest.mark.parametrize(
    "options",
    [{}, {"layer": "all_hidden"}, {"layer": 1}, {"use_output_weights": False}, {"output_class": 0}],
)
def test_network_extractor(data, mlp, options):
    def build(package):
        return package.CustomActivations(mlp, package.SklearnMLPActivationExtractor(**options))

    assert_agrees(build, data)


@pytest.mark.parametrize("overflow", ["truncate", "nearest"])
def test_tree_leaf(data, overflow):
    tree = DecisionTreeClassifier(max_features=1, random_state=0).fit(*data[:2])
    assert_agrees(lambda package: package.TreeLeaf(tree, overflow), data)


def test_forest_proximity(data):
    forest = RandomForestClassifier(8, random_state=0).fit(*data[:2])
    assert_agrees(lambda package: package.ForestProximity(forest), data)
