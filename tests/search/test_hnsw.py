import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from casestore import InputError, TreeLeaf
from casestore.search import spaces
from tests.search.oracle import assert_nearest, clustered, encode, pairs


def recall(approximate, exact):
    hits = [
        neighbor.distance <= truth.neighbors[-1].distance
        for e, truth in zip(approximate, exact, strict=True)
        for neighbor in e.neighbors
    ]
    assert len(hits) == sum(len(truth.neighbors) for truth in exact)
    return np.mean(hits)


def explain_all(explainer, queries, **options):
    return explainer.explain_batch(queries, predictions=[0] * len(queries), **options)


@pytest.fixture(scope="module")
def noise(shared_store):
    X = np.random.default_rng(0).normal(size=(4200, 24))
    metadata = {"lot": np.arange(4000)}
    return shared_store.load("noise", X[:4000], np.arange(4000) % 2, metadata=metadata), X[4000:]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_it_reaches_its_recall_on_new_rows_and_says_that_it_is_approximate(noise, metric):
    case_set, queries = noise
    found = explain_all(case_set.explainer(algorithm="hnsw", metric=metric), queries)
    exact = explain_all(case_set.explainer(metric=metric), queries)
    assert recall(found, exact) >= 0.99
    assert found[0].approximate
    assert found[0].to_dict()["approximate"]
    assert not exact[0].approximate


def test_a_higher_recall_searches_more_broadly(store, sql):
    X = np.random.default_rng(0).normal(size=(6000, 60))
    case_set = store.load("noise", X, np.arange(6000) % 2)
    breadths = []
    for target in (0.5, 0.995):
        case_set.explainer(algorithm="hnsw", recall=target)
        breadths += sql.execute("SELECT hnsw_ef_search FROM casestore_data.spaces").fetchone()
        assert case_set.spaces()["hnsw_recall"][0] >= target
    assert breadths[0] < breadths[1]


def test_a_graph_that_cannot_reach_the_recall_gives_way_to_exact_search(store, sql):
    X = clustered(np.random.default_rng(0), 520, 5)
    case_set = store.load("islands", X[:500], [0] * 500)
    case_set.explainer(algorithm="hnsw")
    sql.execute("UPDATE casestore_data.spaces SET hnsw_ef_search = 1000, hnsw_recall = 0.98")
    found = explain_all(case_set.explainer(algorithm="hnsw"), X[500:])
    assert recall(found, explain_all(case_set.explainer(), X[500:])) == 1
    assert not found[0].approximate
    assert explain_all(case_set.explainer(algorithm="hnsw", recall=0.9), X[500:])[0].approximate


@pytest.mark.parametrize(
    ("options", "count"),
    [({"k": 100}, 100), ({"k": 1500}, 1500), ({"k": 9000}, 4000), ({"where": {"lot": [1, 2]}}, 2),
     ({"k": 100, "where": {"lot": {"<": 900}}}, 100), ({"k": 60, "where": {"label": 1}}, 60)],
    ids=str,
)  # fmt: skip
def test_it_always_returns_k_or_all_that_are_eligible(noise, options, count):
    case_set, queries = noise
    found = explain_all(case_set.explainer(algorithm="hnsw"), queries[:3], **options)
    assert [len(e.neighbors) for e in found] == [count] * 3


def test_it_copes_with_duplicates(shared_store):
    rng = np.random.default_rng(0)
    X = clustered(rng, 400, 8)
    cases = X[np.minimum(rng.geometric(0.02, 6000), 299)]
    case_set = shared_store.load("duplicates", cases, np.arange(6000) % 2)
    found = explain_all(case_set.explainer(algorithm="hnsw"), X[300:])
    assert recall(found, explain_all(case_set.explainer(), X[300:])) >= 0.99


def test_it_follows_loads_deletes_and_erasures(store):
    X = clustered(np.random.default_rng(0), 1100, 5)
    case_set = store.load("changing", X[:1000], [0] * 1000)
    explainer = case_set.explainer(algorithm="hnsw")
    store.load("changing", X[1000:], [0] * 100)
    [cases] = encode(X[:1000], X)
    eligible = np.ones(1100, bool)
    for remove, row in ((case_set.delete, 3), (case_set.erase, 4)):
        remove([row])
        eligible[row] = False
        for query in (row, 1050):
            e = explainer.explain_instance(X[query], predicted_class=0)
            assert_nearest(pairs(e.neighbors), cases, cases[query], 5, eligible=eligible)


def test_vectors_too_wide_for_single_precision_use_half(shared_store):
    X = clustered(np.random.default_rng(0), 160, 2100)
    case_set = shared_store.load("wide", X[:150], [0] * 150)
    found = explain_all(case_set.explainer(algorithm="hnsw"), X[150:])
    assert recall(found, explain_all(case_set.explainer(), X[150:])) >= 0.99


def test_what_it_cannot_do_is_refused(shared_store):
    X, y = np.eye(3, 4001), [0, 1, 0]
    case_set = shared_store.load("too wide", X, y)
    with pytest.raises(InputError, match="up to 4,000 wide"):
        case_set.explainer(algorithm="hnsw")
    with pytest.raises(InputError, match="searches by leaves"):
        case_set.explainer(
            algorithm="hnsw", similarity=TreeLeaf(DecisionTreeClassifier().fit(X, y))
        )
    with pytest.raises(InputError, match="between 0 and 1"):
        case_set.explainer(algorithm="hnsw", recall=99)


def test_a_refit_just_before_the_graph_is_built_is_followed(store, monkeypatch):
    X = clustered(np.random.default_rng(0), 310, 5)
    case_set, ensure_graph = store.load("refitted", X[:300], [0] * 300), spaces.ensure_graph

    def refit_first(*arguments):
        monkeypatch.undo()
        case_set.refit()
        ensure_graph(*arguments)

    monkeypatch.setattr(spaces, "ensure_graph", refit_first)
    assert explain_all(case_set.explainer(algorithm="hnsw"), X[300:])[0].approximate
