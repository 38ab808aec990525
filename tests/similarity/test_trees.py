import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from casestore.errors import InputError, InputTypeError
from casestore.similarity import ForestProximity, TreeLeaf
from tests.similarity import oracles
from tests.similarity.fakes import FakeRows, mixed_data, mixed_preprocessor, numeric_data

X, y, QUERIES = numeric_data()
XGBOOST = {"n_estimators": 4, "n_jobs": 1}
LIGHTGBM = {**XGBOOST, "verbose": -1, "min_child_samples": 5}
FORESTS = [
    ensemble.RandomForestClassifier(4),
    ensemble.RandomForestRegressor(1),
    ensemble.ExtraTreesClassifier(4),
    ensemble.ExtraTreesRegressor(4),
    ensemble.GradientBoostingClassifier(n_estimators=4),
    ensemble.GradientBoostingRegressor(n_estimators=50, n_iter_no_change=1, tol=0.1),
    xgboost.XGBClassifier(**XGBOOST),
    xgboost.XGBRegressor(n_estimators=1, n_jobs=1),
    xgboost.XGBRFClassifier(**XGBOOST),
    lightgbm.LGBMClassifier(**LIGHTGBM),
    lightgbm.LGBMRegressor(**LIGHTGBM),
]

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def name(model):
    return type(model).__name__


def leaves(model, rows):
    return ForestProximity(model).transform(FakeRows(rows), {}).leaves


def native(model):
    return model.get_booster() if hasattr(model, "get_booster") else model.booster_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", FORESTS, ids=name)
def test_leaves_are_the_models_own_for_any_number_of_rows(model, classes):
    model = clone(model).fit(*numeric_data(classes)[:2])
    for rows in (QUERIES[:1], QUERIES, np.tile(X, (9, 1))):
        found = leaves(model, rows)
        assert found.dtype.kind == "i"
        assert_array_equal(found, oracles.model_leaves(model, rows))
    with pytest.raises(InputError, match="5 features"):
        leaves(model, X[:, :5])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("model", FORESTS[::2], ids=name)
def test_a_pipeline_takes_mixed_frames(model, sparse):
    frame, labels, queries = mixed_data()
    pipeline = make_pipeline(mixed_preprocessor(sparse), clone(model)).fit(frame, labels)
    expected = oracles.model_leaves(pipeline[-1], pipeline[0].transform(queries))
    assert_array_equal(leaves(pipeline, queries), expected)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(**XGBOOST, enable_categorical=True),
        lightgbm.LGBMClassifier(**LIGHTGBM),
    ],
    ids=name,
)
def test_boosters_get_categories_and_missing_values_as_they_were_trained(model):
    frame, labels, queries = mixed_data()
    frame, queries = frame.drop(columns="region"), queries.drop(columns="region")
    expected = oracles.model_leaves(model.fit(frame, labels), queries)
    for booster in (model, native(model)):
        assert_array_equal(leaves(booster, queries), expected)
        assert_array_equal(leaves(booster, queries[1:2]), expected[1:2])


def test_trees_after_early_stopping_do_not_count():
    noise = [(X, 1 - (y > 0))]
    xgb = xgboost.XGBClassifier(early_stopping_rounds=3, n_jobs=1)
    xgb.fit(X, y > 0, eval_set=noise, verbose=False)
    stop = [lightgbm.early_stopping(3, verbose=False)]
    lgb = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(X, y > 0),
        valid_sets=[lightgbm.Dataset(*noise[0])],
        callbacks=stop,
        keep_training_booster=True,
    )
    assert xgb.get_booster().num_boosted_rounds() == lgb.num_trees() == 4
    assert leaves(xgb, QUERIES).shape == leaves(lgb, QUERIES).shape == (len(QUERIES), 1)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_histogram_leaves_add_up_to_the_models_prediction(kind):
    frame, labels, _ = mixed_data()
    frame = frame.drop(columns="region")
    model = getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=3, min_samples_leaf=5)
    for target in (labels, labels[::-1]):
        found = leaves(model.fit(frame, target), frame)
        trees = [tree for iteration in model._predictors for tree in iteration]
        nodes = np.column_stack([tree.nodes[i] for tree, i in zip(trees, found.T, strict=True)])
        assert nodes["is_leaf"].all()
        total = nodes["value"].reshape(len(frame), 3, -1).sum(axis=1) + model._baseline_prediction
        assert_allclose(total.squeeze(), getattr(model, "decision_function", model.predict)(frame))


def test_rows_are_validated_as_scikit_learn_would():
    frame, labels, queries = mixed_data()
    frame, queries = frame[["age", "income"]], queries[["age", "income"]]
    forest = ensemble.RandomForestClassifier(4).fit(frame, labels)
    assert queries.age.isna().any()
    for rows in (queries, queries.dropna()):
        assert_array_equal(leaves(forest, rows), forest.apply(rows))
    with pytest.raises(InputError, match="same order"):
        leaves(forest, queries.dropna()[["income", "age"]])
    with pytest.raises(InputError, match="too large"), np.errstate(all="ignore"):
        leaves(forest, queries.dropna() * 1e300)
    with pytest.raises(InputError, match="NaN"):
        leaves(ensemble.GradientBoostingRegressor(n_estimators=1).fit(X, y), X * np.nan)


@pytest.mark.parametrize("tree", [DecisionTreeClassifier(), DecisionTreeRegressor()], ids=name)
def test_tree_leaf_groups_the_features_by_leaf_and_follows_a_refit(tree):
    frame, labels, queries = mixed_data()
    pipeline = make_pipeline(mixed_preprocessor(), tree).fit(frame, labels)
    strategy, rows = TreeLeaf(pipeline), FakeRows(queries, frame)
    for size in (120, 30):
        pipeline.fit(frame[:size], labels[:size])
        points = strategy.transform(rows, {})
        assert_array_equal(points.leaves, tree.apply(pipeline[0].transform(queries))[:, None])
        assert_array_equal(points.vectors, rows.features().vectors)
    assert (strategy.pads_group, TreeLeaf(pipeline, "nearest").pads_group) == (False, True)


def test_bad_arguments_are_refused_at_once():
    tree = DecisionTreeClassifier().fit(X, y)
    for model in FORESTS:
        with pytest.raises(InputError, match="not fitted"):
            ForestProximity(model)
    with pytest.raises(InputTypeError, match="TreeLeaf takes"):
        ForestProximity(tree)
    with pytest.raises(InputTypeError, match="no trees"):
        ForestProximity(xgboost.XGBRegressor(booster="gblinear", **XGBOOST).fit(X, y))
    with pytest.raises(InputTypeError, match="ForestProximity takes"):
        TreeLeaf(FORESTS[0])
    with pytest.raises(InputError, match="'truncate' or 'nearest'"):
        TreeLeaf(tree, overflow="pad")
    with pytest.raises(InputError, match="feature_distance"):
        TreeLeaf(tree, within_leaf="random")


def test_model_libraries_are_not_imported_for_the_user():
    script = """
import sys
from casestore.similarity import ForestProximity, prediction
assert not {"sklearn", "pandas", "scipy"} & sys.modules.keys()
from sklearn.ensemble import RandomForestClassifier
from casestore.similarity.fingerprint import fingerprint
fingerprint(ForestProximity(RandomForestClassifier(1).fit([[0], [1]], [0, 1])).identity())
print({"xgboost", "lightgbm", "torch"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
