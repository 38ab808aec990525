import copy
import functools
import json
import os
import pickle
import subprocess
import sys
import threading
import types
import weakref

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from casestore.errors import InputTypeError
from casestore.similarity import Embeddings, HiddenActivations
from casestore.similarity.fingerprint import ChangeWatch, fingerprint
from tests.similarity.fakes import FakeTensor, network, numeric_data
from tests.similarity.models import fitted_models

X, y, _ = numeric_data()


@pytest.fixture(scope="module")
def models():
    return fitted_models()


def define(source, **variables):
    """The `f` that this source defines, as if typed into a notebook."""
    scope = {"__name__": "notebook", **variables}
    exec(source, scope)
    return scope["f"]


def assert_noticed(value, change):
    watch = ChangeWatch(value)
    assert not watch.changed()
    change()
    assert watch.changed()
    assert watch.changed()
    assert fingerprint(value) != watch.fingerprint


def test_another_process_agrees(models, tmp_path, pytestconfig):
    joblib.dump(models, tmp_path / "models")
    script = "from tests.similarity.models import print_fingerprints; print_fingerprints()"
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "models"],
        env=os.environ | {"PYTHONHASHSEED": "12345", "OMP_NUM_THREADS": "1"},
        cwd=pytestconfig.rootpath,
    )
    trained_there, loaded_there = json.loads(output)
    here = {name: fingerprint(model) for name, (model, *_) in models.items()}
    assert loaded_there == here
    assert trained_there == here


def test_pickling_predicting_and_thread_counts_change_nothing(models):
    for name, (original, rows, _) in models.items():
        model = pickle.loads(pickle.dumps(original))
        watch = ChangeWatch(model)
        model.predict(rows)
        options = {"n_jobs": 2, "verbose": 1}
        model.set_params(**{key: options[key] for key in options.keys() & model.get_params()})
        assert not watch.changed(), name
        assert fingerprint(model) == watch.fingerprint == fingerprint(original), name


def test_a_refit_is_noticed(models):
    for original, rows, labels in models.values():
        model = copy.deepcopy(original)
        assert_noticed(("option", [model]), functools.partial(model.fit, rows, labels[::-1]))


def test_further_training_is_noticed(models):
    forest = RandomForestClassifier(2, warm_start=True).fit(X, y)
    assert_noticed(forest, lambda: forest.set_params(n_estimators=3).fit(X, y))
    assert_noticed(forest, lambda: forest.estimators_[1].fit(X, y[::-1]))
    assert_noticed(forest, forest.estimators_.pop)
    boosting = GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(X, y)
    assert_noticed(boosting, lambda: boosting.set_params(n_estimators=3).fit(X, y))
    scaler, mlp = pipeline = make_pipeline(StandardScaler(), network()).fit(X, y)
    assert_noticed(pipeline, lambda: mlp.partial_fit(X, y))
    assert_noticed(pipeline, lambda: scaler.partial_fit(X + 1))
    assert_noticed(pipeline, lambda: pipeline.set_params(standardscaler="passthrough"))


def test_further_training_of_native_boosters_is_noticed():
    import lightgbm
    import xgboost

    matrix = xgboost.DMatrix(X, y)
    xgb = xgboost.train({"nthread": 1}, matrix, 2)
    assert_noticed(xgb, lambda: xgb.update(matrix, 2))
    options = {"verbose": -1, "num_threads": 1}
    lgb = lightgbm.train(options, lightgbm.Dataset(X, y), 2, keep_training_booster=True)
    assert_noticed(lgb, lgb.update)


def test_changes_in_place_are_noticed(models):
    mlp, tree = (copy.deepcopy(models[name][0]) for name in ("network", "tree"))
    assert_noticed(mlp, lambda: mlp.coefs_[1].__setitem__((2, 3), 0.5))
    assert_noticed(tree, lambda: tree.tree_.children_left.__setitem__(0, -1))
    large = np.ones((1000, 500))
    assert_noticed(large, lambda: large.__imul__(1.001))


def test_a_network_is_recognised_by_its_methods():
    class Module:
        def __init__(self):
            self._parameters = {"weight": FakeTensor(np.ones(3))}
            self._references = [weakref.ref(self._parameters["weight"])]
            self._forward_hooks = {}

        def state_dict(self):
            return self._parameters

        def named_modules(self):
            return [("", self)]

    module = Module()
    module._forward_hooks[0] = threading.Lock()
    assert fingerprint(module) == fingerprint(Module())
    assert_noticed(module, lambda: module._parameters["weight"].numpy().fill(2))


def test_values_count_by_content_not_by_layout_or_sharing():
    shared = [1.5]
    assert fingerprint([shared, shared]) == fingerprint([[1.5], [1.5]])
    assert fingerprint({"a": 1, "b": {2, 3}}) == fingerprint({"b": {3, 2}, "a": 1})
    assert fingerprint(X) == fingerprint(np.asfortranarray(X)) == fingerprint(X.astype(">f8"))
    frame = pd.DataFrame({"a": [1, 2], "b": pd.Categorical(["x", "y"])})
    assert fingerprint(frame) == fingerprint(pickle.loads(pickle.dumps(frame)))
    cycle = []
    cycle.append(cycle)
    values = [
        None, 1, 1.0, True, "1", b"1", [1], (1,), ["a", "b"], ["ab"], [["a"], "b"], {"a": "b"},
        X, X.T, X.reshape(6, -1), np.float32(X), np.empty(0), csr_array(X), csr_array(-X), cycle,
        frame, frame[::-1], np.tanh, np.sin, np.mean, np.sum, len, max, int, float,
    ]  # fmt: skip
    assert len(set(map(fingerprint, values))) == len(values)


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda X: X * {}",
        "def f(X, power={}): return X ** power",
        "def f(X, *, power={}): return X ** power",
        "f = (lambda n: lambda X: X * n)({})",
        "N = {}\ndef helper(X): return [x * N for x in X]\ndef f(X): return helper(X)",
        "def f(X): return f(X - {}) if X else 0",
        "import functools\nf = functools.partial(pow, exp={})",
        "import functools\n@functools.cache\ndef f(X): return X * {}",
        "class C:\n def __call__(self, X): return X * {}\nf = C()",
        "class C:\n n = {}\n def g(self, X): return X * self.n\nf = C().g",
        "class B:\n @property\n def n(self): return {}\nclass C(B): pass\nf = C()",
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass C:\n n: int\nf = C({})",
        "import re\nP = re.compile('a{}')\nf = lambda X: P.findall(X)",
    ],
)
def test_code_counts_with_all_that_it_reads(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", types.ModuleType("notebook"))
    first, moved, edited = source.format(2), "\n\n" + source.format(2), source.format(3)
    assert fingerprint(define(first)) == fingerprint(define(moved)) != fingerprint(define(edited))


def test_a_model_that_a_function_refers_to_is_watched():
    scaler = StandardScaler().fit(X)
    helpers = types.ModuleType("helpers")
    helpers.scaler = scaler
    function = define("f = lambda X: scaler.transform(X)", scaler=scaler)
    through_module = define("f = lambda X: helpers.scaler.transform(X)", helpers=helpers)
    users = function, through_module, scaler.transform, lambda X: scaler.transform(X)
    for shift, user in enumerate(users, 1):
        assert_noticed(user, functools.partial(scaler.fit, X + shift))
    assert_noticed(function, lambda: function.__globals__.update(scaler=StandardScaler()))


def test_a_version_stands_for_what_cannot_be_fingerprinted():
    lock, calls = threading.Lock(), []

    def guarded(X):
        with lock:
            calls.append(len(X))
            return X

    with pytest.raises(InputTypeError, match=r"lock object .* version="):
        fingerprint(Embeddings(guarded).identity())
    assert len({fingerprint(Embeddings(guarded, version=v).identity()) for v in "aab"}) == 2

    pipeline = make_pipeline(FunctionTransformer(guarded), StandardScaler(), network()).fit(X, y)
    watch = ChangeWatch(HiddenActivations(pipeline, version="a").identity())
    pipeline.predict(X)
    assert not watch.changed()
    pipeline[1].fit(X + 1)
    assert watch.changed()
