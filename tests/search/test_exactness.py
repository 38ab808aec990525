import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casestore import Embeddings, InputError
from tests.search.oracle import assert_nearest, clustered, encode, pairs

METRICS = ("euclidean", "manhattan", "cosine")
ALGORITHMS = ("auto", "kd_tree", "ball_tree", "brute")


def load(store, X, labels=None, **options):
    labels = np.arange(len(X)) % 3 if labels is None else labels
    return store.load(uuid.uuid4().hex, X, labels, **options)


def explain_all(explainer, queries, **options):
    return explainer.explain_batch(queries, predictions=[0] * len(queries), **options)


@st.composite
def awkward_data(draw, widths):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.sampled_from([2500, 700, 230, 40, 3])), draw(st.sampled_from(widths))
    X = clustered(rng, rows, width)
    if draw(st.booleans()):
        X = X.round()  # a grid, full of ties
    if draw(st.booleans()):
        X[rng.integers(0, rows, rows // 2)] = X[rng.integers(0, min(rows, 5), rows // 2)]
    if draw(st.booleans()):
        X[:, rng.integers(0, width)] = 14.62
    if draw(st.booleans()):
        X[rng.integers(0, rows)] *= 1000
    if draw(st.booleans()):
        X[rng.integers(0, rows)] = 0
    X = X * draw(st.sampled_from([1, 1e-3, 1e6])) + draw(st.sampled_from([0, 0, 1.7e9]))
    near = X[rng.integers(0, rows, 6)] + rng.normal(0, 0.3, (6, width)) * X.std(axis=0)
    outlying = X.mean(axis=0) + rng.normal(size=(3, width)) * X.std(axis=0) * [[3], [100], [1e6]]
    return X, np.vstack([X[:3], near, outlying, np.zeros(width)])


@pytest.mark.parametrize("widths", [(1, 2, 7, 30, 96), (97, 150, 600)], ids=["narrow", "wide"])
@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=12)
@given(data=st.data(), scaled=st.booleans(), k=st.sampled_from([5, 1, 17, 300]))
def test_every_algorithm_finds_the_oracles_neighbours(
    shared_store, metric, widths, data, scaled, k
):
    X, queries = data.draw(awkward_data(widths))
    # Beside an offset of 1.7e9, so small a spread is rounding noise and counts as constant.
    scaled = scaled and not (X.mean() > 1e9 and X.std(axis=0).max() < 1e4)
    case_set = load(shared_store, X)
    cases, encoded = encode(X, X, queries, scaled=scaled, centred=metric != "cosine")
    results = []
    for algorithm in ALGORITHMS:
        explainer = case_set.explainer(k=k, metric=metric, algorithm=algorithm, scale_data=scaled)
        explanations = explain_all(explainer, queries)
        results.append([(pairs(e.neighbors), e.findings.tie_size) for e in explanations])
    for (found, _), query in zip(results[0], encoded, strict=True):
        assert_nearest(found, cases, query, k, metric)
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), cities=st.sampled_from([3, 60, 900]))
def test_mixed_types_with_gaps_rare_and_unseen_categories(shared_store, metric, seed, cities):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(clustered(rng, 2030, 3), columns=["a", "b", "c"])
    frame["city"] = [f"city {number}" for number in rng.integers(0, cities, len(frame))]
    frame["plan"] = rng.choice(np.array(["basic", "plus", None]), len(frame))
    frame["owner"] = rng.random(len(frame)) < 0.3
    frame.loc[rng.random(len(frame)) < 0.1, "a"] = np.nan
    X, queries = frame[:2000], frame[2000:].copy()
    queries.loc[2000:2005, "b"] = np.nan
    queries.loc[2004:2009, "city"] = "nowhere"
    queries.loc[2008:2012, "plan"] = "gold"
    weights = {"b": 2.5, "plan": 0.5, "c": 0}
    case_set = load(shared_store, X, weights=weights, types={"city": "category"})
    cases, encoded = encode(X, X, queries, weights=weights)
    for e, query in zip(
        explain_all(case_set.explainer(metric=metric), queries), encoded, strict=True
    ):
        assert_nearest(pairs(e.neighbors), cases, query, 5, metric)


def test_thousands_of_categories_do_not_widen_the_vectors(store, sql):
    frame = pd.DataFrame(
        {"x": np.arange(20_000.0), "shop": [f"s{n % 4000}" for n in range(20_000)]}
    )
    explainer = load(store, frame).explainer()
    [(width,)] = sql.execute("SELECT width FROM casestore_data.spaces")
    e = explainer.explain_instance({"x": 100, "shop": "s3999"}, predicted_class=0, k=2)
    assert width < 100
    assert [neighbor.index for neighbor in e.neighbors] == [3999, 7999]
    assert e.unseen == {}
    assert explainer.explain_instance([1, "new"], predicted_class=0).unseen == {"shop": "new"}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [5, 200])
def test_a_stored_row_is_at_exactly_zero_and_ties_go_by_position(shared_store, metric, width):
    X = np.tile(clustered(np.random.default_rng(0), 400, width), (4, 1))
    for row, e in enumerate(
        explain_all(load(shared_store, X).explainer(metric=metric, k=3), X[:30])
    ):
        assert pairs(e.neighbors) == [(row, 0), (row + 400, 0), (row + 800, 0)]
        assert (e.tie.size, e.findings.tie_shown) == (4, 3)


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_zero_vectors_are_at_one_under_cosine(shared_store, algorithm):
    X = np.abs(clustered(np.random.default_rng(0), 500, 4))
    X[7] = 0
    explainer = load(shared_store, X).explainer(
        metric="cosine", scale_data=False, algorithm=algorithm
    )
    zero, opposite = explain_all(explainer, [[0, 0, 0, 0], [-1, -1, -1, -1]], k=2)
    assert pairs(zero.neighbors) == [(0, 1), (1, 1)]
    assert pairs(opposite.neighbors)[0] == (7, 1)


def test_epoch_seconds_keep_their_distances_unscaled(shared_store):
    X = 1.7e9 + np.arange(1000.0)[:, None]
    explainer = load(shared_store, X).explainer(scale_data=False, k=2)
    e = explainer.explain_instance([1.7e9 + 500.25], predicted_class=0)
    assert pairs(e.neighbors) == [(500, 0.25), (501, 0.75)]


def test_small_integers_do_not_wrap_around(shared_store):
    X = np.array([[0], [10], [250]], np.uint8)
    explainer = load(shared_store, X).explainer(scale_data=False)
    e = explainer.explain_instance(np.array([255], np.uint8), predicted_class=0)
    assert [n.distance for n in e.neighbors] == pytest.approx([5, 245, 255])


@pytest.mark.parametrize("size", [1e20, 1e-25])
def test_extreme_values_are_right_scaled_and_refused_by_name_unscaled(shared_store, size):
    frame = pd.DataFrame({"flat": 1.0, "mass": np.array([1.0, 2.0, 4.0]) * size})
    case_set = load(shared_store, frame)
    e = case_set.explainer().explain_instance([1, 3.5 * size], predicted_class=0)
    assert [neighbor.index for neighbor in e.neighbors] == [2, 1, 0]
    with pytest.raises(InputError, match=r"'mass'.*scale_data=True"):
        case_set.explainer(scale_data=False)
    assert len(case_set.spaces()) == 1


@pytest.mark.parametrize("size", [1e15, 1e-12])
@pytest.mark.parametrize("width", [20, 300])
def test_vectors_near_the_ends_of_the_range_are_indexed_exactly(shared_store, size, width):
    vectors = clustered(np.random.default_rng(1), 1020, width)
    vectors *= size / np.abs(vectors).max()
    case_set = load(shared_store, None, np.zeros(1000, int), embeddings={"v": vectors[:1000]})
    explanations = explain_all(case_set.explainer(similarity=Embeddings("v")), vectors[1000:])
    for e, query in zip(explanations, vectors[1000:], strict=True):
        found = [(row, distance / size) for row, distance in pairs(e.neighbors)]
        assert_nearest(found, vectors[:1000] / size, query / size, 5)


@pytest.mark.parametrize("classes", [2, 7, 60])
def test_opposing_cases_are_the_nearest_of_another_label(shared_store, classes):
    rng = np.random.default_rng(classes)
    X = clustered(rng, 3020, 6)
    labels = (np.argsort(np.argsort(X[:3000, 0])) ** 3 * classes // 3000**3).astype(int)
    explainer = load(shared_store, X[:3000], labels, task="classification").explainer(opposing=3)
    cases, queries = encode(X[:3000], X[:3000], X[3000:])
    for e, query in zip(explain_all(explainer, X[3000:]), queries, strict=True):
        assert_nearest(pairs(e.opposing), cases, query, 3, eligible=labels != 0)
        nearest_own = np.linalg.norm(cases[labels == 0] - query, axis=1).min()
        assert e.findings.supporting_distance == pytest.approx(nearest_own, rel=1e-4)
