import csv
import io
import json
from itertools import islice, repeat

import pytest

from casestore.errors import InputError
from casestore.present.csv_rows import csv_rows, write_csv
from tests.evidence.numpy_search import explain_given
from tests.present.samples import SHAPES, embeddings_only, mixed, named, numeric


def read_csv(explanations):
    file = io.StringIO()
    write_csv(explanations, file)
    return list(csv.DictReader(io.StringIO(file.getvalue())))


@pytest.mark.parametrize("build", [*SHAPES.values(), embeddings_only])
def test_every_shape_gives_strict_json_a_frame_and_even_csv_rows(build):
    e = build()
    cases = len(e.neighbors) + len(e.opposing)
    assert json.loads(json.dumps(e.to_dict(), allow_nan=False)) == e.to_dict()
    assert e.to_frame().shape[1] == 1 + cases
    header, *rows = csv_rows([e])
    assert [len(row) for row in rows] == [len(header)] * max(cases, 1)


def test_the_record_keeps_original_values():
    record = mixed().to_dict()
    assert record["test_sample"] == [
        "Ayr", -1.5, True, "2020-01-02", "0.10", "2020-01-01T12:00:00+00:00", 3600.0, None,
    ]  # fmt: skip
    assert record["neighbors"][0]["metadata"] == {
        "at": "2021-02-03T04:05:06",
        "tags": {"n": [None]},
    }
    assert record.keys() >= {
        "test_index", "predicted_class", "predicted_class_name", "true_class", "true_class_name",
        "is_correct", "correspondence", "correspondence_interpretation", "feature_names",
    }  # fmt: skip


def test_an_erased_case_keeps_only_its_rank():
    e = SHAPES["erased"]()
    kept = {key: value for key, value in e.to_dict()["neighbors"][1].items() if value}
    assert kept == {"erased": True}
    assert e.to_frame()["neighbor 2"].dropna().tolist() == [True]
    assert [read_csv([e])[1][key] for key in ("erased", "id", "feature.income")] == ["true", "", ""]


def test_a_feature_may_be_called_label():
    frame = named("label").to_frame()
    assert frame.loc["feature"].loc["label", "query"] == "label3"
    assert frame.loc["case"].loc["label", "opposing 1"] == "z"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", " =1"])
def test_csv_text_stays_text_and_numbers_stay_numbers(text):
    row = read_csv([named(text)])[0]
    for column in ("id", "label", "predicted_class", f"feature.{text}", f"metadata.{text}"):
        assert row[column] == "'" + text
    assert row["feature.b"] == "-4.5"


def test_csv_survives_separators_and_negative_decimals():
    assert read_csv([named('a,"b"\r\n')])[0]["id"] == r'a,"b"\r\n'
    assert read_csv([mixed()])[0]["feature.balance"] == "-7.25"


def test_csv_streams():
    assert len(list(islice(csv_rows(repeat(numeric(2))), 20))) == 20


def test_csv_metadata_columns_survive_a_first_query_without_cases():
    later = explain_given([(1, "a")], "a")
    later.neighbors[0].metadata = {"branch": "north"}
    rows = read_csv([explain_given([], "a"), later])
    assert [row["metadata.branch"] for row in rows] == ["", "north"]


def test_csv_refuses_to_mix_case_sets():
    with pytest.raises(InputError, match="one file per case set"):
        read_csv([numeric(2), numeric(3)])
