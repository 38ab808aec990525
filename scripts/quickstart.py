"""Explain one prediction, and show the audit row that it left."""

from tempfile import TemporaryDirectory

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from casestore import CaseStore

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = RandomForestClassifier(random_state=0).fit(X_train, y_train)

with TemporaryDirectory() as folder, CaseStore(folder) as store:
    cases = store.load("tumours", X_train, label=y_train)
    explainer = cases.explainer(model=model, class_names=["malignant", "benign"])
    print(explainer.explain_instance(X_test.iloc[0], true_class=y_test.iloc[0]).summary())
    print(store.audit_log(action="explain")[["at", "login", "action", "case_keys"]])
