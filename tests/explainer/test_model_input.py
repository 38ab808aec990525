import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from casestore import Embeddings, InputError


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_model_gets_missing_values_as_it_was_trained_on_them(store, missing, as_array):
    X = pd.DataFrame({"region": pd.Series(["a", "b", missing] * 10, dtype=object)})
    X, y = X.to_numpy() if as_array else X, [0, 1, 2] * 10
    steps = OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier(random_state=0)
    explainer = store.load("cases", X, y).explainer(model=make_pipeline(*steps).fit(X, y))
    assert [e.predicted_class for e in explainer.iter_cases([0, 1, 2])] == [0, 1, 2]
    assert explainer.explain_instance([missing]).predicted_class == 2


def test_a_case_set_of_text_alone_is_searched_by_a_function_of_it(store):
    def lengths(texts):
        return [[len(text)] for text in texts]

    table = pd.DataFrame({"text": ["a", "four", "seventy"], "y": [0, 1, 1]})
    cases = store.load("texts", table, "y", metadata="text")
    assert "no feature" in cases.report.notes[0]
    explainer = cases.explainer(similarity=Embeddings(lengths, "text"))
    e = explainer.explain_instance({"text": "five!"}, predicted_class=1)
    assert [(n.metadata["text"], n.distance) for n in e.neighbors[:2]] == [
        ("four", 1),
        ("seventy", 2),
    ]
    with pytest.raises(InputError, match="Embeddings"):
        cases.explainer()
