import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from casestore.errors import InputError
from casestore.evidence.explanation import Explanation
from casestore.evidence.neighbor import Neighbor
from tests.evidence.numpy_search import Cases, erase, explain_given


@pytest.fixture
def explanation():
    frame = pd.DataFrame({"age": [30, 50, 30, 50], "town": ["Ayr", "Ayr", "Ely", "Ely"]})
    cases = Cases(frame, ["paid", "paid", "late", "late"], ids=["L-1", "L-2", "L-3", "L-4"])
    return cases.explain([30.5, "Ayr"], "paid", "late", k=3, opposing=2)


def test_an_explanation_can_be_built_by_hand():
    neighbors = [Neighbor(7, 0.5, 1, np.array([1.0, 3.0]))]
    e = Explanation(
        np.array([1.0, 2.0]), 3, neighbors, 1, 0, 1.0, "high", ["a", "b"], ["no", "yes"]
    )
    assert (e.get_predicted_class_name(), e.get_true_class_name()) == ("yes", "no")
    assert (e.is_correct(), e.verdict, e.reliability) == (False, "supported", None)
    assert (neighbors[0].id, neighbors[0].metadata) == (7, {})
    assert [(p.name, p.share) for p in e.compare()] == [("b", None), ("a", None)]


def test_features_are_compared_in_original_units(explanation):
    town, age = explanation.compare(explanation.opposing[0])
    assert (town.query, town.value, town.difference, town.agrees) == ("Ayr", "Ely", None, False)
    assert (age.difference, age.agrees) == (-0.5, True)
    assert town.share == pytest.approx(2 / (2 + 0.05**2))
    assert town.share + age.share == pytest.approx(1)


@pytest.mark.parametrize("case", [3, 1.0, "L-1", Neighbor(0, 0.0, 0, ())])
def test_comparing_a_stranger_is_refused(explanation, case):
    with pytest.raises(InputError, match="not a case of this explanation"):
        explanation.compare(case)


@pytest.mark.parametrize(
    ("supporting", "opposing", "ratio"),
    [(1, 3, 3), (0, 3, math.inf), (0, 0, 1), (None, 3, 0), (1, None, None)],
)
def test_trust_ratio(supporting, opposing, ratio):
    e = explain_given([(1, "a")], "a", supporting_distance=supporting, opposing_distance=opposing)
    assert e.trust_ratio == ratio


def test_pickling_keeps_everything(explanation):
    copy = pickle.loads(pickle.dumps(explanation))
    assert copy.to_dict() == explanation.to_dict()


def test_reprs_hold_no_values(explanation):
    e = explanation
    text = repr([e, e.neighbors, e.opposing, e.compare()])
    assert not [secret for secret in ("Ayr", "30.5", "L-1", "paid") if secret in text]


def test_conclusions_outlive_an_erasure(explanation):
    rebuilt = erase(explanation, 0)
    assert rebuilt.conclusions() == json.loads(json.dumps(explanation.conclusions()))
    assert rebuilt.compare(0) == []


def test_text_and_json_load_no_heavy_library():
    program = """
import sys
from casestore.evidence.reliability import Calibration
from casestore.evidence.explanation import Explanation, Neighbor
e = Explanation([1.0], 0, [Neighbor(0, 1.0, 1, [2.0])], 1, None, 1.0, "high")
e.summary(), e.to_dict()
print(sorted({"matplotlib", "jinja2", "rich", "pandas", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
