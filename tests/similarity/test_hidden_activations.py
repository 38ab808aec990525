import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from casestore.errors import InputError, InputTypeError
from casestore.similarity import Blend, Features, HiddenActivations, Points
from casestore.similarity.fingerprint import fingerprint
from tests.similarity import oracles
from tests.similarity.fakes import (
    FakeRows,
    fitted,
    mixed_data,
    mixed_preprocessor,
    network,
    numeric_data,
    place,
)

X, y, QUERIES = numeric_data()


@pytest.fixture(scope="module")
def mlp():
    return network().fit(X, y)


@pytest.fixture(scope="module")
def pipeline():
    return make_pipeline(StandardScaler(), network()).fit(X, y)


def vectors(strategy, cases=X, queries=QUERIES):
    return place(strategy, cases, queries)[1].vectors


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("activation", oracles.ACTIVATIONS)
def test_every_option_follows_the_formula(classes, activation):
    X, y, queries = numeric_data(classes)
    mlp = network((6, 5, 4), activation=activation).fit(X, np.array(["c", "a", "b"])[y])
    for layer in ["last_hidden", "all_hidden", 0, 1, np.int64(2)]:
        for weighting in ["mean_abs", "predicted_class", "none"]:
            strategy = HiddenActivations(mlp, layer, weighting).for_prediction("c")
            expected = oracles.activation_vectors(mlp, queries, X, layer, weighting, "c")
            assert_allclose(vectors(strategy, X, queries), expected, atol=1e-9)


def test_a_float32_regressor_is_computed_in_float64():
    mlp = MLPRegressor(hidden_layer_sizes=(4,), tol=1e3, random_state=0).fit(X.astype("float32"), y)
    expected = oracles.activation_vectors(mlp, QUERIES, X)
    assert_allclose(vectors(HiddenActivations(mlp)), expected, atol=1e-6)
    with pytest.raises(InputError, match="needs a classifier"):
        HiddenActivations(mlp, output_weighting="predicted_class")


def test_dead_units_and_zero_weights_give_finite_vectors():
    mlp = network().fit(X, y)
    mlp.intercepts_[1][0] = -1e6
    mlp.coefs_[-1][:] = 0
    expected = oracles.activation_vectors(mlp, QUERIES, X, output_weighting="none")
    assert_allclose(vectors(HiddenActivations(mlp)), expected, atol=1e-9)


def test_only_multiclass_weighting_needs_a_space_per_class(mlp):
    strategy = HiddenActivations(mlp, output_weighting="predicted_class")
    assert strategy.variants() == Blend(strategy).variants() == [0, 1, 2]
    assert len({fingerprint(strategy.for_prediction(c).identity()) for c in (0, 1, 1.0, 2)}) == 3
    binary = HiddenActivations(network().fit(X, y > 0), output_weighting="predicted_class")
    numbered = HiddenActivations(mlp, 1, "predicted_class")
    for single in (binary, numbered, HiddenActivations(mlp), Blend(strategy, 1)):
        assert not single.variants()
        assert single.for_prediction(1) is single
    for weighted in (strategy, binary):
        with pytest.raises(InputError, match=r"classes \[.*got '1'"):
            weighted.for_prediction("1")


@pytest.mark.parametrize("sparse", [False, True])
def test_a_pipeline_takes_mixed_frames(sparse):
    frame, labels, queries = mixed_data()
    inner = make_pipeline("passthrough", network())
    pipeline = make_pipeline(mixed_preprocessor(sparse), inner).fit(frame, labels)
    encode = mixed_preprocessor().fit(frame).transform
    expected = oracles.activation_vectors(inner[-1], encode(queries), encode(frame))
    assert_allclose(vectors(HiddenActivations(pipeline), frame, queries), expected, atol=1e-9)


def test_searches_and_frozen_models_are_looked_into(pipeline):
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e-4]}, cv=2)
    with pytest.raises(InputError, match="GridSearchCV is not fitted"):
        HiddenActivations(search)
    for model in (search.fit(X, y), FrozenEstimator(pipeline)):
        assert_allclose(vectors(HiddenActivations(model)), vectors(HiddenActivations(pipeline)))


def test_each_model_gets_the_input_that_it_was_trained_on(pipeline):
    scaler, mlp = pipeline
    expected = oracles.activation_vectors(mlp, scaler.transform(QUERIES), scaler.transform(X))
    rows = FakeRows(QUERIES)
    repeats = [scaler, scaler.transform, pipeline[:-1], pickle.loads(pickle.dumps(scaler))]
    for strategy in (
        HiddenActivations(pipeline),
        HiddenActivations(mlp, input_transform=lambda rows: scaler.transform(rows)),
        *(HiddenActivations(m, input_transform=t) for m in (mlp, pipeline) for t in repeats),
    ):
        assert_allclose(vectors(strategy), expected, atol=1e-9)
        assert_array_equal(strategy.predictor_input(rows, pipeline), QUERIES)
        assert_array_equal(Blend(strategy).predictor_input(rows, mlp), scaler.transform(QUERIES))


def test_another_bare_model_gets_transformed_rows_unless_they_cannot_fit():
    pca = PCA(3).fit(X)
    strategy = HiddenActivations(network().fit(pca.transform(X), y), input_transform=pca)
    for trained_on in (X, pca.transform(X)):
        other = LogisticRegression().fit(trained_on, y)
        assert_allclose(strategy.predictor_input(FakeRows(X), other), trained_on)


def test_a_transform_that_might_repeat_a_pipelines_is_refused(pipeline):
    with pytest.raises(InputError, match="applied twice"):
        HiddenActivations(pipeline, input_transform=lambda rows: pipeline[0].transform(rows))


def test_a_strategy_follows_a_refit():
    mlp = network().fit(X, y)
    strategy = HiddenActivations(mlp, 1)
    vectors(strategy)
    mlp.set_params(hidden_layer_sizes=(3, 4)).fit(X, y)
    assert_allclose(vectors(strategy), oracles.activation_vectors(mlp, QUERIES, X, 1), atol=1e-9)
    mlp.set_params(hidden_layer_sizes=(3,)).fit(X, y)
    with pytest.raises(InputError, match="no layer 1"):
        vectors(strategy)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": network()}, InputError, "not fitted"),
        ({"model": LogisticRegression()}, InputTypeError, "got LogisticRegression"),
        ({"layer": 2}, InputError, "0 to 1"),
        ({"layer": -1}, InputError, "got -1"),
        ({"layer": True}, InputError, "got True"),
        ({"layer": "first"}, InputError, "got 'first'"),
        ({"output_weighting": "max"}, InputError, "'mean_abs' or"),
        ({"input_transform": 3}, InputTypeError, "function or a fitted transformer"),
    ],
)
def test_bad_arguments_are_refused_at_once(mlp, options, error, message):
    with pytest.raises(error, match=message):
        HiddenActivations(**{"model": mlp} | options)


def test_rows_that_the_network_cannot_take_are_refused(mlp, pipeline):
    for model in (mlp, pipeline):
        with pytest.raises(InputError, match="5 features"):
            fitted(HiddenActivations(model), X[:, :5])
        with pytest.raises(InputError, match="NaN"):
            vectors(HiddenActivations(model), queries=QUERIES * np.nan)


@pytest.mark.parametrize(
    ("share", "kept"), [(0, slice(6, None)), (0.3, slice(None)), (1, slice(6))]
)
def test_blend_follows_the_formula(mlp, share, kept):
    activations = oracles.activation_vectors(mlp, QUERIES, X)
    expected = oracles.blend_vectors(oracles.standardised(QUERIES, X), activations, share)
    assert_allclose(vectors(Blend(HiddenActivations(mlp), share)), expected[:, kept], atol=1e-9)


def test_blend_scales_sparse_coordinates(mlp):
    blend = Blend(HiddenActivations(mlp), 0.25)
    rows = FakeRows(QUERIES[:1])
    rows.features = lambda: Points(np.zeros((1, 2)), None, np.array([[4]]), np.array([[1.0]]))
    points = blend.transform(rows, fitted(blend, X))
    assert (points.sparse_places.tolist(), points.sparse_values.tolist()) == ([[4]], [[0.5]])


def test_blend_refuses_bad_arguments(mlp):
    for share in (-0.1, 1.1, np.nan, "0.3", True):
        with pytest.raises(InputError, match="from 0 to 1"):
            Blend(HiddenActivations(mlp), share)
    for strategy in (mlp, Features()):
        with pytest.raises(InputTypeError, match="Blend mixes"):
            Blend(strategy)
