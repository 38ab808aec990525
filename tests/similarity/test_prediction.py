import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from casestore.errors import InputError, InputTypeError
from casestore.similarity.prediction import predict
from tests.similarity.fakes import FakeTensor, network, numeric_data

X, y, QUERIES = numeric_data()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, lambda X: pd.DataFrame(X).rename(columns=str)]
)
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(10, min_samples_leaf=3),
        ExtraTreesClassifier(2),  # its votes often tie
        DecisionTreeClassifier(max_depth=3),
        network(),
        LogisticRegression(),
        make_pipeline(StandardScaler(), "passthrough", network()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_results_are_identical_to_the_models_own(model, form, classes):
    X, y, _ = numeric_data(classes)
    model = clone(model).fit(form(X), np.array(["c", "a", "b"])[y])
    unseen = numeric_data(classes, seed=1)[0]
    for rows in map(form, (unseen[:1], unseen, np.tile(unseen, (3, 1)))):
        labels, chances = predict(model, rows, probabilities=True)
        assert labels == model.predict(rows).tolist()
        assert chances == model.predict_proba(rows).max(axis=1).tolist()
        assert predict(model, rows, probabilities=False) == (labels, None)


def test_an_overridden_predict_is_called_once_and_gets_its_own_classes_probability():
    calls = []

    class Cautious(DecisionTreeClassifier):
        def predict(self, X):
            calls.append(len(X))
            return np.full(len(X), 2)

    subclassed = Cautious(max_depth=2, random_state=0).fit(X, y)
    patched = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    patched.predict = subclassed.predict
    expected = [2] * 8, subclassed.predict_proba(QUERIES)[:, 2].tolist()
    for model in (subclassed, patched):
        assert predict(model, QUERIES, probabilities=True) == expected
    assert calls == [8, 8]


@pytest.mark.parametrize(
    "output",
    [[1, 0], [np.int64(1), np.int64(0)], np.array([[1], [0]]), pd.Series([1, 0], index=[1, 0]),
     FakeTensor(np.array([1, 0]))],
)  # fmt: skip
def test_a_functions_output_becomes_python_values(output):
    labels, chances = predict(lambda _: output, X[:2], probabilities=True)
    assert (labels, chances) == ([1, 0], None)
    assert {type(label) for label in labels} == {int}


def test_a_regressor_has_no_probabilities():
    model = LinearRegression().fit(X, y)
    assert predict(model, X, probabilities=True) == (model.predict(X).tolist(), None)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("target", [y, y > 0, X[:, 0]], ids=["multiclass", "binary", "regression"])
def test_a_native_booster_predicts_like_its_wrapper(target):
    kind = "Regressor" if target.dtype == float else "Classifier"
    xgb = getattr(xgboost, f"XGB{kind}")(n_estimators=3, n_jobs=1).fit(X, target)
    lgb = getattr(lightgbm, f"LGBM{kind}")(n_estimators=3, n_jobs=1, verbose=-1).fit(X, target)
    for model, booster in ((xgb, xgb.get_booster()), (lgb, lgb.booster_)):
        expected = predict(model, QUERIES, probabilities=True)
        assert predict(booster, QUERIES, probabilities=True) == expected


def test_unusable_models_and_output_are_refused():
    with pytest.raises(InputError, match="look like probabilities"):
        predict(lambda rows: np.ones((len(rows), 3)), X, probabilities=False)
    with pytest.raises(InputError, match=r"shape \(119,\) for 120 rows"):
        predict(lambda _: y[1:], X, probabilities=False)
    with pytest.raises(InputError, match="not fitted"):
        predict(RandomForestClassifier(), X, probabilities=False)
    with pytest.raises(InputError, match="5 features"):
        predict(DecisionTreeClassifier().fit(X, y), X[:, :5], probabilities=False)
    with pytest.raises(InputTypeError, match="predict method"):
        predict("model.pkl", X, probabilities=False)
