import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from casestore.errors import InputError, InputTypeError, StaleSpaceError
from casestore.similarity import (
    ActivationExtractor,
    Blend,
    CallableActivationExtractor,
    CustomActivations,
    SklearnMLPActivationExtractor,
)
from casestore.similarity.fingerprint import ChangeWatch
from tests.similarity import oracles
from tests.similarity.fakes import (
    FakeRows,
    chunks,
    fitted,
    mixed_data,
    mixed_preprocessor,
    network,
    numeric_data,
    place,
)

X, y, QUERIES = numeric_data()


class FirstLayer(ActivationExtractor):
    def fit(self, model, X):
        self.model = model
        return self

    def transform(self, X):
        return X @ self.model.coefs_[0]


class Components(ActivationExtractor):
    metric_ready = True

    def __init__(self):
        self.pca = PCA(2)

    def fit(self, model, X):
        self.pca.fit(X)
        return self

    def transform(self, X):
        return self.pca.transform(X)


class LockedComponents(Components):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class RandomProjection(ActivationExtractor):
    def fit(self, model, X):
        self.directions = np.random.default_rng().normal(size=(X.shape[1], 2))
        return self

    def transform(self, X):
        return X @ self.directions


class UnreadableCases:
    def __iter__(self):
        raise AssertionError("The cases were read.")


@pytest.fixture(scope="module")
def mlp():
    return network().fit(X, y)


def query_vectors(strategy, parameters):
    return strategy.transform(FakeRows(QUERIES, X), parameters).vectors


def test_output_is_standardised_unless_metric_ready(mlp):
    points = place(CustomActivations(mlp, FirstLayer()), X, QUERIES)[1]
    assert_allclose(
        points.vectors, oracles.standardised(QUERIES @ mlp.coefs_[0], X @ mlp.coefs_[0])
    )
    points = place(CustomActivations(mlp, Components()), X, QUERIES)[1]
    assert_allclose(points.vectors, PCA(2).fit(X).transform(QUERIES))


def test_the_extractor_is_fitted_once_on_all_original_rows():
    calls = []

    class Recording(Components):
        def fit_transform(self, model, X):
            calls.append((model, X))
            return super().fit_transform(model, X[["income", "income"]].to_numpy())

        def transform(self, X):
            return np.ones((len(X), 2))

    frame, labels, queries = mixed_data()
    pipeline = make_pipeline(mixed_preprocessor(), network()).fit(frame, labels)
    place(CustomActivations(pipeline, Recording()), frame, queries)
    [(model, rows)] = calls
    assert model is pipeline
    assert rows.equals(frame)


def test_the_network_extractor_takes_a_pipeline_or_a_transform():
    frame, labels, queries = mixed_data()
    encoder, mlp = pipeline = make_pipeline(mixed_preprocessor(), network()).fit(frame, labels)
    inputs = encoder.transform(queries), encoder.transform(frame)
    expected = oracles.activation_vectors(mlp, *inputs, "all_hidden", "predicted_class", 2)
    for model, transform in ((pipeline, None), (mlp, encoder)):
        extractor = SklearnMLPActivationExtractor("all_hidden", True, transform, 2)
        strategy = CustomActivations(model, extractor)
        assert_allclose(place(strategy, frame, queries)[1].vectors, expected, atol=1e-9)
        assert_allclose(strategy.predictor_input(FakeRows(queries), mlp), inputs[0])


@pytest.mark.parametrize("extractor", [FirstLayer, Components, SklearnMLPActivationExtractor])
def test_one_strategy_serves_two_case_sets_under_one_identity(mlp, extractor):
    strategy = CustomActivations(mlp, extractor())
    watch = ChangeWatch(strategy.identity())
    first = fitted(strategy, X)
    before = query_vectors(strategy, first)
    second = fitted(strategy, X[:40])
    assert not np.allclose(query_vectors(strategy, second), before)
    assert_allclose(query_vectors(strategy, first), before)
    assert not watch.changed()


@pytest.mark.parametrize("extractor", [Components, LockedComponents, SklearnMLPActivationExtractor])
def test_learned_state_is_restored_exactly_or_not_at_all(mlp, extractor):
    original, same, changed = (Blend(CustomActivations(mlp, extractor())) for _ in range(3))
    parameters = fitted(original, X)
    same.resume(chunks(X), parameters)
    assert_allclose(query_vectors(same, parameters), query_vectors(original, parameters))
    with pytest.raises(StaleSpaceError, match="cases have changed"):
        changed.resume(chunks(X[1:]), parameters)
    with pytest.raises(StaleSpaceError):
        query_vectors(changed, parameters)


def test_a_random_fit_is_never_taken_for_the_stored_one(mlp):
    parameters = fitted(CustomActivations(mlp, RandomProjection()), X)
    with pytest.raises(StaleSpaceError, match="fixed seed"):
        CustomActivations(mlp, RandomProjection()).resume(chunks(X), parameters)


@pytest.mark.parametrize("extractor", [FirstLayer(), CallableActivationExtractor(lambda _, X: X)])
def test_an_extractor_that_learns_nothing_resumes_without_the_cases(mlp, extractor):
    original, later = CustomActivations(mlp, extractor), CustomActivations(mlp, extractor)
    parameters = fitted(original, X)
    later.resume(UnreadableCases(), parameters)
    assert_allclose(query_vectors(later, parameters), query_vectors(original, parameters))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _, X: np.ones((len(X), len(X))), "width changed from 120 to 8"),
        (lambda _, X: X[1:], r"shape \(119, 6\) for 120 rows"),
        (lambda _, X: X.reshape(-1, 2, 3), "one flat vector"),
        (lambda _, X: [[0] * (i + 1) for i in range(len(X))], "same width"),
        (lambda _, X: X * np.inf, "infinite"),
    ],
)
def test_bad_output_is_refused(mlp, function, message):
    with pytest.raises(InputError, match=message):
        place(CustomActivations(mlp, CallableActivationExtractor(function)), X, QUERIES)


def test_bad_arguments_are_refused_at_once(mlp):
    with pytest.raises(InputTypeError, match="CallableActivationExtractor"):
        CustomActivations(mlp, lambda model, X: X)
    with pytest.raises(InputTypeError, match="function of"):
        CallableActivationExtractor("relu")
    with pytest.raises(InputError, match="not fitted"):
        CustomActivations(network(), FirstLayer())
    with pytest.raises(InputError, match="from 0 to 2"):
        CustomActivations(mlp, SklearnMLPActivationExtractor(output_class=3))
    with pytest.raises(InputError, match="Call fit"):
        SklearnMLPActivationExtractor().transform(X)
