"""Each strategy through the database, against NumPy and against case-explainer."""

from types import SimpleNamespace

import case_explainer as peer
import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import casestore
from casestore import (
    Blend,
    CustomActivations,
    Embeddings,
    ForestProximity,
    HiddenActivations,
    InputError,
    Points,
    Similarity,
    TreeLeaf,
)
from tests.explainer import support
from tests.explainer.support import TOLERANCE, assert_nearest, assert_opposing, distances, positions
from tests.similarity import oracles
from tests.similarity.fakes import mixed_preprocessor, network

SIZE, K = 3000, 7
ROW = np.arange(SIZE)


@pytest.fixture(scope="module", params=[2, 3], ids=["binary", "multiclass"])
def data(request, shared_store):
    X, y, queries, _ = support.numeric(SIZE, request.param)
    cases = support.load(shared_store, X, y, metadata={"batch": ROW % 200})
    mlp = network((12, 8)).fit(X, y)
    return SimpleNamespace(X=X, y=y, queries=queries, cases=cases, mlp=mlp)


def explained(data, build, metric="euclidean"):
    """Explains with the strategy that `build` makes from either package, and compares them."""
    explainer = data.cases.explainer(k=K, metric=metric, similarity=build(casestore))
    other = peer.CaseExplainer(data.X, data.y, K, metric=metric, n_jobs=1, similarity=build(peer))
    explanations = explainer.explain_batch(data.queries)
    for e, expected in zip(explanations, other.explain_batch(data.queries[:5]), strict=False):
        assert e.predicted_class == expected.predicted_class
        assert_allclose(distances(e.neighbors), distances(expected.neighbors), **TOLERANCE)
        if e.tie is None or isinstance(build(casestore), ForestProximity):
            assert e.correspondence == pytest.approx(expected.correspondence, abs=1e-4)
    return explainer, explanations


def activation_distances(data, queries, layer, weighting, share=0.0, metric="euclidean"):
    def vectors(rows, prediction):
        hidden = oracles.activation_vectors(data.mlp, rows, data.X, layer, weighting, prediction)
        return oracles.blend_vectors(oracles.standardised(rows, data.X), hidden, share)

    return np.vstack(
        [
            oracles.distances(vectors(query[None], c), vectors(data.X, c), metric)
            for query, c in zip(queries, data.mlp.predict(queries), strict=True)
        ]
    )


def check_scoped_searches(explainer, data, table_of):
    """Filters, exclusions, opposing cases and stored cases, in any space."""
    table, y = table_of(data.queries), data.y
    found = explainer.explain_batch(data.queries, opposing=2)
    assert_opposing(found, table, y, 2)
    left_out = [e.neighbors[0].id for e in found]
    for where, eligible in [({"batch": 3}, ROW % 200 == 3), ({"batch": {">": 9}}, ROW % 200 > 9)]:
        found = explainer.explain_batch(data.queries, where=where, exclude=left_out, opposing=1)
        eligible = eligible & ~np.isin(ROW, left_out)
        assert_nearest(found, table, y, K, eligible)
        assert_opposing(found, table, y, 1, eligible)
    stored = np.array([0, 17, 2999, 1500])
    found = list(explainer.iter_cases(stored))
    assert_nearest(found, table_of(data.X[stored]), y, K, stored[:, None] != ROW)


@pytest.mark.parametrize(
    ("layer", "weighting"),
    [
        *(("last_hidden", weighting) for weighting in ("mean_abs", "predicted_class", "none")),
        *(("all_hidden", weighting) for weighting in ("mean_abs", "predicted_class", "none")),
        (0, "mean_abs"),
        (1, "predicted_class"),
    ],
)
def test_hidden_activations(data, layer, weighting):
    _, found = explained(data, lambda p: p.HiddenActivations(data.mlp, layer, weighting))
    assert_nearest(found, activation_distances(data, data.queries, layer, weighting), data.y, K)


@pytest.mark.parametrize(
    ("share", "metric"), [(0, "manhattan"), (0.3, "euclidean"), (0.6, "cosine"), (1, "euclidean")]
)
def test_blend(data, share, metric):
    options = "all_hidden", "predicted_class"

    def table_of(rows):
        return activation_distances(data, rows, *options, share, metric)

    explainer, found = explained(
        data, lambda p: p.Blend(p.HiddenActivations(data.mlp, *options), share), metric
    )
    assert_nearest(found, table_of(data.queries), data.y, K)
    check_scoped_searches(explainer, data, table_of)


def test_custom_activations(data):
    def read(model, rows):
        return np.tanh(rows @ model.coefs_[0])

    _, found = explained(
        data, lambda p: p.CustomActivations(data.mlp, p.CallableActivationExtractor(read))
    )
    table = support.feature_distances(read(data.mlp, data.queries), read(data.mlp, data.X))
    assert_nearest(found, table, data.y, K)


def test_network_extractor(data):
    _, found = explained(
        data, lambda p: p.CustomActivations(data.mlp, p.SklearnMLPActivationExtractor("all_hidden"))
    )
    table = activation_distances(data, data.queries, "all_hidden", "mean_abs")
    assert_nearest(found, table, data.y, K)


def test_input_transform_is_applied_once(data):
    scaler = StandardScaler().fit(data.X)
    mlp = network().fit(scaler.transform(data.X), data.y)
    explainer, found = explained(data, lambda p: p.HiddenActivations(mlp, input_transform=scaler))
    pipeline = make_pipeline(scaler, mlp)
    assert [e.predicted_class for e in found] == pipeline.predict(data.queries).tolist()
    again = explainer.explain_batch(data.queries, model=pipeline)
    assert support.records(again) == support.records(found)


@pytest.mark.parametrize("overflow", ["truncate", "nearest"])
@pytest.mark.parametrize("depth", [1, None], ids=["large leaves", "small leaves"])
def test_tree_leaf(data, depth, overflow):
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(data.X, data.y)
    explainer, found = explained(data, lambda p: p.TreeLeaf(tree, overflow))
    filtered = explainer.explain_batch(data.queries, where={"batch": {"<": 20}})
    stored = list(explainer.iter_cases(range(12)))
    leaves = tree.apply(data.X)
    for explanations, rows, eligible in [
        (found, data.queries, [ROW >= 0] * 12),
        (filtered, data.queries, [ROW % 200 < 20] * 12),
        (stored, data.X[:12], ROW[:12, None] != ROW),
    ]:
        table = support.feature_distances(rows, data.X)
        for e, row, leaf, ok in zip(explanations, table, tree.apply(rows), eligible, strict=True):
            expected = ROW[ok][oracles.nearest_in_leaf(row[ok], leaf, leaves[ok], K, overflow)]
            support.assert_cases(e.neighbors, row, expected)
            assert [n.in_leaf for n in e.neighbors] == (leaves[expected] == leaf).tolist()
            assert e.shortfall == max(K - (leaves[ok] == leaf).sum(), 0)
    assert [e.leaf_size for e in found] == [(leaves == n).sum() for n in tree.apply(data.queries)]
    opposed = explainer.explain_batch(data.queries, opposing=2)
    assert_opposing(opposed, support.feature_distances(data.queries, data.X), data.y, 2)


def test_tree_leaf_honours_the_metric(data):
    stump = DecisionTreeClassifier(max_depth=1).fit(data.X, data.y)
    explainer = data.cases.explainer(similarity=TreeLeaf(stump), metric="manhattan")
    table = support.feature_distances(data.queries, data.X, "manhattan")
    same_leaf = stump.apply(data.queries)[:, None] == stump.apply(data.X)
    assert_nearest(explainer.explain_batch(data.queries), table, data.y, 5, same_leaf)


def shared_leaf_distances(model, rows, X):
    return oracles.leaf_distances(oracles.model_leaves(model, rows), oracles.model_leaves(model, X))


def assert_ties_go_by_position(explanations, table, k):
    for e, row in zip(explanations, table, strict=True):
        assert positions(e.neighbors) == oracles.nearest(row, k).tolist()
        assert_allclose(distances(e.neighbors), np.sort(row)[:k], atol=1e-6)
        tied = (row == np.sort(row)[k - 1]).sum()
        assert (e.tie and e.tie.size) == (tied if np.sort(row)[k] == np.sort(row)[k - 1] else None)


FORESTS = {
    "deep": ensemble.RandomForestClassifier(12, random_state=0),
    "shallow": ensemble.RandomForestClassifier(12, max_depth=2, random_state=0),
    "extra": ensemble.ExtraTreesClassifier(2, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    "xgboost": xgboost.XGBClassifier(n_estimators=6, n_jobs=1),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=6, n_jobs=1, verbose=-1),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", FORESTS)
def test_forest_proximity(data, name):
    forest = FORESTS[name].fit(data.X, data.y)
    if isinstance(forest, ensemble.RandomForestClassifier):
        explained(data, lambda p: p.ForestProximity(forest))
    explainer = data.cases.explainer(k=K, similarity=ForestProximity(forest))
    table = shared_leaf_distances(forest, data.queries, data.X)
    for k in (K, 200):
        assert_ties_go_by_position(explainer.explain_batch(data.queries, k=k), table, k)
    if name == "extra":
        assert (np.sort(table)[:, 199] == 1).any(), "some lists should be padded at distance 1"
    check_scoped_searches(explainer, data, lambda rows: shared_leaf_distances(forest, rows, data.X))


def test_forest_proximity_refuses_a_metric(data):
    forest = FORESTS["extra"].fit(data.X, data.y)
    with pytest.raises(InputError, match="shared leaves"):
        data.cases.explainer(similarity=ForestProximity(forest), metric="manhattan")


@pytest.fixture(scope="module")
def mixed(shared_store):
    X, y, queries, _ = support.mixed()
    return SimpleNamespace(X=X, y=y, queries=queries, cases=support.load(shared_store, X, y))


@pytest.mark.parametrize("kind", ["features", "network", "blend", "tree", "forest"])
def test_pipelines_on_mixed_frames(mixed, kind):
    finals = {"tree": DecisionTreeClassifier(max_depth=2), "forest": FORESTS["deep"]}
    pipeline = make_pipeline(mixed_preprocessor(), finals.get(kind, network()))
    final = pipeline.fit(mixed.X, mixed.y)[-1]
    frames, eligible = (mixed.queries, mixed.X), True
    inputs = [pipeline[:-1].transform(frame) for frame in frames]
    features = [support.mixed_features(frame, mixed.X) for frame in frames]
    strategy, table = None, oracles.distances(*features)
    if kind == "forest":
        strategy, table = ForestProximity(pipeline), shared_leaf_distances(final, *inputs)
    elif kind == "tree":
        strategy = TreeLeaf(pipeline)
        eligible = shared_leaf_distances(final, *inputs) == 0
    elif kind != "features":
        hidden = [oracles.activation_vectors(final, rows, inputs[1]) for rows in inputs]
        strategy, share = HiddenActivations(pipeline), 0.4 if kind == "blend" else 0
        strategy = Blend(strategy, share) if share else strategy
        table = oracles.distances(*map(oracles.blend_vectors, features, hidden, [share] * 2))

    explainer = mixed.cases.explainer(similarity=strategy, model=pipeline)
    found = explainer.explain_batch(mixed.queries[mixed.X.columns[::-1]])
    assert [e.predicted_class for e in found] == pipeline.predict(mixed.queries).tolist()
    assert_nearest(found, table, mixed.y, 5, eligible)
    singles = [explainer.explain_instance(row) for row in mixed.queries.to_dict("records")]
    assert [positions(e.neighbors) for e in singles] == [positions(e.neighbors) for e in found]
    nearest = found[0].neighbors[0]
    assert list(nearest.features[2:]) == mixed.X.iloc[nearest.index, 2:].tolist()
    stored = explainer.iter_cases(range(14))
    assert [e.predicted_class for e in stored] == pipeline.predict(mixed.X[:14]).tolist()


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=6, n_jobs=1, enable_categorical=True),
        lightgbm.LGBMClassifier(n_estimators=6, n_jobs=1, verbose=-1),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_boosters_get_their_categoricals(shared_store, model):
    X, y, queries, _ = support.mixed()
    X, queries = (frame.astype({"region": "category"}) for frame in (X, queries))
    explainer = support.load(shared_store, X, y).explainer(
        similarity=ForestProximity(model.fit(X, y))
    )
    singles = [explainer.explain_instance(row) for row in queries.to_dict("records")]
    for found in (explainer.explain_batch(queries), singles):
        assert [e.predicted_class for e in found] == model.predict(queries).tolist()
        assert_ties_go_by_position(found, shared_leaf_distances(model, queries, X), 5)


def test_sparse_cases_reach_models_sparse(shared_store):
    X, y, queries, _ = support.numeric()
    X, queries = (sparse.csr_matrix(rows * (np.abs(rows) > 1)) for rows in (X, queries))
    cases = support.load(shared_store, X, y)
    model = xgboost.XGBClassifier(n_estimators=6, n_jobs=1).fit(X, y)
    found = cases.explainer(similarity=ForestProximity(model)).explain_batch(queries)
    assert_ties_go_by_position(found, shared_leaf_distances(model, queries, X), 5)

    dense = casestore.CallableActivationExtractor(lambda _, rows: rows.toarray())
    for strategy, measure in [
        (Embeddings(lambda rows: rows.toarray()), oracles.distances),
        (CustomActivations(model, dense), support.feature_distances),
    ]:
        found = cases.explainer(similarity=strategy, model=model).explain_batch(queries)
        assert_nearest(found, measure(queries.toarray(), X.toarray()), y)


@pytest.mark.parametrize("kind", ["forest", "tree", "network"])
def test_a_model_that_takes_a_metadata_column(store, new_login, kind):
    X, y, _, _ = support.mixed()
    X = X.assign(note=[f"n{i}" for i in X.index])
    finals = {"tree": DecisionTreeClassifier(max_depth=4), "forest": FORESTS["deep"]}
    pipeline = make_pipeline(mixed_preprocessor(), finals.get(kind, network())).fit(X, y)
    build = {"tree": TreeLeaf, "forest": ForestProximity}.get(kind, HiddenActivations)
    cases = store.load("cases", X, label=y, metadata=["income"])
    found = cases.explainer(similarity=build(pipeline)).explain_batch(X[:20], k=len(X))
    for row, e in enumerate(found):
        assert row in [case.index for case in e.neighbors if case.distance < 1e-6]
    with pytest.raises(InputError, match="income"):
        store.grant(new_login().name, "cases", similarity=build(pipeline))


class Ranks(Similarity):
    """One feature, as a share of its largest value."""

    def __init__(self, column):
        self.column = column

    def identity(self):
        return self.column

    def inputs(self, schema):
        return [self.column]

    def fit(self, cases):
        return {"top": max(float(rows.column(self.column).max()) for rows in cases)}

    def transform(self, rows, parameters):
        return Points(rows.column(self.column)[:, None] / parameters["top"])


def test_a_strategy_of_ones_own(data):
    def table_of(rows):
        return np.abs(rows[:, [3]] - data.X[:, 3]) / data.X[:, 3].max()

    explainer = data.cases.explainer(k=K, similarity=Ranks("feature_3"), model=data.mlp)
    assert_nearest(explainer.explain_batch(data.queries), table_of(data.queries), data.y, K)
    assert explainer.space.startswith("ranks_")


def test_an_edited_strategy_gets_a_new_space(mixed):
    def spaces(transform):
        strategy = type("Mine", (Ranks,), {"transform": transform})("income")
        return {mixed.cases.explainer(similarity=s).space for s in (strategy, Blend(strategy))}

    first = spaces(lambda self, rows, _: Points(rows.column(self.column)[:, None]))
    again = spaces(lambda self, rows, _: Points(rows.column(self.column)[:, None]))
    edited = spaces(lambda self, rows, _: Points(rows.column(self.column)[:, None] ** 2))
    assert first == again
    assert not first & edited
