"""The README's case set, in the store on which its SQL runs."""

from sklearn.datasets import load_iris

from casestore import CaseStore

_names = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
with CaseStore() as _store:
    _store.load("flowers", load_iris().data, label=load_iris().target, feature_names=_names)
