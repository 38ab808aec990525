"""What goes into a store comes back as it was."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from casestore import InputError

VALUES = {
    "float": [0.1, -1e-300, 1.7976931348623157e100],
    "integer": [3, -7, 2**53 - 1],
    "big integer": [2**62 + 1, 2**62 + 2, -5],
    "boolean": [True, False, True],
    "decimal": [Decimal("0.10000000000000000001"), Decimal("12.5"), Decimal("-3")],
    "date": [date(2024, 2, 29), date(1, 1, 1), date(9999, 12, 31)],
    "datetime": [datetime(2024, 3, 31, 2, 30, 0, 5), datetime(1969, 1, 1), datetime(2200, 1, 1)],
    "zoned": list(pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")),
    "nanoseconds": [pd.Timestamp(1_700_000_000_123_456_789 + n) for n in range(3)],
    "duration": [timedelta(days=2, microseconds=1), timedelta(0), timedelta(seconds=-1)],
    "text": ["NA", "None", "007"],
    "awkward text": ["'; DROP TABLE x; --", '{"a", NULL}\\', "naïve 🙂\n\t "],
    "uuid": [UUID(int=n) for n in range(3)],
    "mixed": [1, "1", 2.5],
}


@pytest.mark.parametrize("later", [False, True], ids=["first load", "later load"])
@pytest.mark.parametrize("kind", VALUES)
def test_features_labels_and_metadata_come_back_exactly(shared_store, kind, later):
    values = VALUES[kind]
    column = pd.Series(values)
    frame = pd.DataFrame({"row": [0.0, 1.0, 2.0], "value": column, "y": column, "about": column})
    frame["key"] = list("abc")
    name, options = f"{kind} {later}", {"task": "classification", "weights": {"value": 0}}
    first = frame.assign(row=-1.0) if later else frame
    shared_store.load(name, first, "y", "key", ["about"], **options)
    explainer = shared_store.load(name, frame).explainer(k=1)
    for row, value in enumerate(values):
        e = explainer.explain_instance({"row": row, "value": value}, predicted_class=value)
        [neighbor] = e.neighbors
        assert (neighbor.index, neighbor.distance, e.correspondence) == (row, 0, 1)
        for found in (neighbor.features[1], neighbor.label, neighbor.metadata["about"]):
            assert found == value
            assert isinstance(found, type(value))
        json.dumps(e.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "ids", [["007", "7", " 7"], [7, -1, 2**63 - 1], VALUES["uuid"], VALUES["date"], VALUES["mixed"]]
)
def test_ids_of_any_type_name_their_cases(store, ids):
    case_set = store.load("cases", [[0.0], [1.0], [5.0]], ["a", "b", "a"], id=ids)
    explainer = case_set.explainer()
    assert [neighbor.id for neighbor in explainer.explain_case(ids[0]).neighbors] == ids[1:]
    assert case_set.delete(ids[1]) == 1
    assert [neighbor.id for neighbor in explainer.explain_case(ids[0]).neighbors] == ids[2:]


def test_missing_and_nested_metadata(store):
    nested = {"b": [1, 2.0, None], "a": {"when": datetime(2024, 1, 1, tzinfo=UTC)}, "big": 1e22}
    metadata = {"score": [np.nan, 0.5], "trail": [nested, None]}
    cases = store.load("cases", [[0], [1]], [0, 1], metadata=metadata).cases()
    assert [case.metadata for case in cases] == [
        {"score": None, "trail": nested},
        {"score": 0.5, "trail": None},
    ]
    assert isinstance(cases[0].metadata["trail"]["big"], float)


def test_a_nul_in_metadata_is_refused_by_row_and_column(store):
    with pytest.raises(InputError, match=r"row 1.*'note'.*NUL"):
        store.load("cases", [[0], [1]], [0, 1], metadata={"note": ["fine", "a\0b"]})
    assert list(store) == []


@pytest.mark.parametrize("code", [2, 2.0, "2", np.int8(2)])
def test_the_stored_schema_decides_what_a_category_is(shared_store, code):
    frame = pd.DataFrame({"grade": [1, 2, 3]})
    case_set = shared_store.load("grades", frame, [0, 1, 0], types={"grade": "category"})
    e = case_set.explainer().explain_instance({"grade": code}, predicted_class=1)
    assert [n.distance**2 for n in e.neighbors] == pytest.approx([0, 2, 2])
    assert (e.neighbors[0].features[0], e.unseen) == (2, {})


def test_another_process_explains_at_once(store, url, sql):
    X = np.random.default_rng(0).normal(size=(500, 3))
    store.load("cases", X, np.arange(500) % 2)
    program = """
import sys
from casestore import CaseStore
e = CaseStore(sys.argv[1])["cases"].explainer().explain_case(7)
print([neighbor.index for neighbor in e.neighbors])
"""
    found = subprocess.run([sys.executable, "-c", program, url], capture_output=True, check=True)
    assert store.audit_log()["action"].tolist() == ["load", "explain"]
    here = store["cases"].explainer().explain_case(7)
    assert json.loads(found.stdout) == [neighbor.index for neighbor in here.neighbors]
