"""Queries, predictions and numbers that tools of this kind get wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from casestore import CaseExplainer, CaseStoreError, InputError, NotFoundError
from tests.explainer import support
from tests.explainer.support import assert_nearest, distances, positions, records
from tests.similarity import oracles

X, y, QUERIES, TRUTHS = support.numeric(200)
NAMES = list("abcdef")
FRAME, ASKED = (pd.DataFrame(rows, columns=NAMES) for rows in (X, QUERIES))
MODEL = LogisticRegression().fit(FRAME, y)
TABLE = support.feature_distances(QUERIES, X)


@pytest.fixture(scope="module")
def explainer():
    return CaseExplainer(FRAME, y, model=MODEL)


def test_reordered_columns_match_by_name(explainer):
    found = explainer.explain_batch(ASKED[NAMES[::-1]])
    assert [e.predicted_class for e in found] == MODEL.predict(ASKED).tolist()
    assert_nearest(found, TABLE, y)


@pytest.mark.parametrize(
    "query",
    [
        ASKED[:1],
        ASKED.iloc[0],
        ASKED.iloc[0][::-1].to_dict(),
        QUERIES[:1],
        tuple(QUERIES[0]),
        QUERIES[0].tolist(),
        sparse.csr_matrix(QUERIES[:1]),
    ],
    ids=lambda query: type(query).__name__,
)
def test_forms_of_one_row(explainer, query):
    expected = explainer.explain_instance(QUERIES[0])
    assert explainer.explain_instance(query).to_dict() == expected.to_dict()


def test_forms_of_the_cases():
    explainer = CaseExplainer(sparse.csr_matrix(X), y[:, None], feature_names=np.array(NAMES))
    assert explainer.feature_names == NAMES
    assert_nearest(explainer.explain_batch(ASKED, predictions=TRUTHS[:, None]), TABLE, y)


def test_series_match_by_position_after_a_shuffle():
    shuffled = FRAME.assign(y=y, who=[f"p{i}" for i in range(200)]).sample(frac=1, random_state=0)
    explainer = CaseExplainer(shuffled[NAMES], shuffled["y"], metadata={"who": shuffled["who"]})
    found = explainer.explain_batch(shuffled[NAMES][:9], predictions=shuffled["y"][:9])
    assert [e.neighbors[0].metadata["who"] for e in found] == shuffled["who"][:9].tolist()
    assert [e.predicted_class for e in found] == shuffled["y"][:9].tolist()
    with pytest.raises(InputError, match="index"):
        CaseExplainer(shuffled[NAMES], shuffled["y"].sort_index())
    with pytest.raises(InputError, match="index"):
        explainer.explain_batch(shuffled[NAMES], predictions=shuffled["y"].sort_index())


@pytest.mark.parametrize("prediction", ["0", 0.83, 7, float("nan")])
def test_a_prediction_that_is_no_class_is_refused(explainer, prediction):
    with pytest.raises(InputError, match="which have 0, 1, 2"):
        explainer.explain_instance(QUERIES[0], predicted_class=prediction)


@pytest.mark.parametrize("prediction", [1.0, True, np.int8(1), np.array([1])])
def test_predictions_that_equal_a_label(explainer, prediction):
    expected = explainer.explain_instance(X[y == 1][0], predicted_class=1)
    e = explainer.explain_instance(X[y == 1][0], predicted_class=prediction)
    assert (e.correspondence, e.base_rate) == (expected.correspondence, expected.base_rate)


def test_a_class_that_only_the_model_knows_scores_zero():
    model = DummyClassifier(strategy="constant", constant=2).fit(X, y)
    e = CaseExplainer(X[y < 2], y[y < 2], model=model).explain_instance(X[y < 2][0], opposing=1)
    assert (e.correspondence, e.base_rate, e.trust_ratio, e.verdict) == (0, 0, 0, "contradicted")


@pytest.mark.parametrize(
    "options",
    [
        {"k": -1},
        {"k": 2.5},
        {"opposing": -1},
        {"predictions": [0] * 13},
        {"predictions": [0] * 11},
        {"predictions": [None] * 12},
        {"y_test": [0]},
        {"y_test": ["zero"] * 12},
        {"model": MODEL.predict_proba},
        {"model": LogisticRegression()},
        {"model": "model.joblib"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_arguments(explainer, options):
    with pytest.raises(CaseStoreError):
        explainer.explain_batch(ASKED, **options)


@pytest.mark.parametrize("weights", [{0: -1}, {0: float("nan")}, {9: 1}, {"0": 2}, [1, 2, 3]])
def test_bad_class_weights(weights):
    with pytest.raises(CaseStoreError, match="class"):
        CaseExplainer(X, y, class_weights=weights)


def test_an_unknown_stored_case(explainer):
    with pytest.raises(NotFoundError, match="200"):
        explainer.explain_case(200)
    with pytest.raises(NotFoundError, match="200"):
        explainer.explain_case(200, predicted_class=0)


def test_epoch_seconds_without_scaling():
    seconds = 1_700_000_000.0 + np.arange(50)[:, None] * 3
    explainer = CaseExplainer(seconds, np.arange(50) % 2, scale_data=False)
    e = explainer.explain_instance(seconds[20] + 1, predicted_class=0, k=3)
    assert (positions(e.neighbors), distances(e.neighbors)) == ([20, 21, 19], [1, 2, 4])


def test_uint8_does_not_wrap():
    pixels = np.random.default_rng(0).integers(0, 256, (205, 4), np.uint8)
    explainer = CaseExplainer(pixels[:200], y, scale_data=False)
    found = explainer.explain_batch(pixels[200:], predictions=y[:5])
    assert_nearest(found, oracles.distances(pixels[200:] / 1, pixels[:200] / 1), y)
    part = found[0].compare(0)[0]
    assert part.difference == int(part.value) - int(part.query)


def test_huge_values_are_right_or_named():
    huge = FRAME.assign(c=FRAME["c"] * 1e20)
    found = CaseExplainer(huge, y).explain_batch(ASKED.assign(c=ASKED["c"] * 1e20), None, TRUTHS)
    assert_nearest(found, TABLE, y)
    with pytest.raises(InputError, match="'c'"):
        CaseExplainer(huge, y, scale_data=False)


def test_a_constant_column_adds_no_noise():
    rows = np.column_stack([np.arange(1000.0), np.full(1000, 14.62)])
    e = CaseExplainer(rows, np.arange(1000) % 2).explain_instance([3, 15.62], predicted_class=1)
    assert e.neighbors[0].distance == pytest.approx(1)


def test_a_rare_filter_gives_every_eligible_case():
    rows, labels, queries, _ = support.numeric(4000)
    rare = np.arange(4000) % 200 == 0
    explainer = CaseExplainer(rows, labels, metadata={"rare": rare})
    found = explainer.explain_batch(queries, None, [0] * 12, k=100, where={"rare": True})
    assert_nearest(found, support.feature_distances(queries, rows), labels, 100, rare)
    assert found[0].shortfall == 80


def test_records_are_strict_json():
    when = pd.date_range("2024-01-01", periods=200)
    frame = FRAME.assign(a=np.where(y == 0, np.nan, X[:, 0]), when=when)
    explainer = CaseExplainer(frame, y, metadata={"at": when, "n": np.arange(200)}, opposing=1)
    found = records(explainer.explain_batch(frame[:9], y[:9], y[:9]))
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_calibrate_names_its_own_argument(store):
    explainer = store.load("cases", [[0.0], [1.0]], [0, 1]).explainer()
    with pytest.raises(TypeError, match=r"^y must hold one value per row"):
        explainer.calibrate([[0.5]], "outcome", predictions=[0])
