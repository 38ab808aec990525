from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from casestore.errors import InputError
from casestore.ingest import sources
from casestore.ingest.restore import restore_features, restore_metadata
from casestore.ingest.table import LoadOptions, open_table
from casestore.ingest.values import from_text, to_text
from casestore.schema import Column

FRAME = pd.DataFrame({"x": [1, 2, 3], "kind": ["a", "b", "a"], "y": [0, 1, 0]})
WORDS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=6)
SCALARS = [
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-(10**30), 10**30, places=6),
    st.dates(),
    st.datetimes(),
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
    st.times(),
    st.uuids(),
    st.binary(max_size=6),
    WORDS,
    st.sampled_from([1, "a", "1", date(2024, 1, 5)]),
]


def load(data, stored=None, **options):
    table = open_table(data, LoadOptions(**options), stored)
    return table, list(table.batches())


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.one_of([st.lists(kind, min_size=1, max_size=3) for kind in SCALARS]))
def test_values_come_back_as_they_went_in(values):
    table, (batch,) = load([{"x": v} for v in values], label=values, metadata={"m": values})
    schema = table.schema
    assert restore_features(batch, schema)[:, 0].tolist() == values
    labels = [from_text(schema.label, text) for text in batch.labels]
    assert [(v, type(v)) for v in labels] == [(v, type(v)) for v in values]
    assert [restore_metadata(row, schema)["m"] for row in batch.metadata] == values


def test_nested_missing_and_zoned_metadata():
    nested = [{"a": [1, Decimal("1.5")], 2: (3,)}, np.nan, []]
    times = pd.date_range("2024-01-01 00:00:00.000000001", periods=3, tz="Europe/Oslo")
    table, (batch,) = load(FRAME, label="y", metadata={"m": nested, "at": times})
    rows = [restore_metadata(row, table.schema) for row in batch.metadata]
    assert [row["m"] for row in rows] == [nested[0], None, []]
    assert [str(row["at"]) for row in rows] == [str(time) for time in times]


def test_the_stored_type_decides():
    column = Column("code", "feature", "integer", categorical=True)
    assert {to_text(column, value) for value in (2, 2.0, "2", np.int8(2))} == {"2"}
    with pytest.raises(InputError, match="leading zero"):
        to_text(Column("id", "id", "integer"), "007")


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_matrix])
def test_arrays_keep_their_dtype(wrap):
    pixels = np.array([[0, 255], [3, 4]], np.uint8)
    table, (batch,) = load(wrap(pixels), label=[[0], [1]], feature_names=np.array(["a", "b"]))
    assert table.schema.feature_names == ["a", "b"]
    assert batch.numbers.dtype == np.float64
    np.testing.assert_array_equal(restore_features(batch, table.schema), pixels, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metadata": {"m": ["a", "b\0", "c"]}}, "row 1, column 'm'.*NUL"),
        ({"metadata": {"m": ["a", "b", "\ud800"]}}, "row 2, column 'm'.*surrogate"),
        ({"metadata": {"m": FRAME.x[::-1]}}, "index"),
        ({"label": [0, None, 1]}, "row 1.*label is missing"),
        ({"label": [0, 1]}, "2 values for 3 rows"),
        ({"id": "kind"}, "row 2.*also on row 0"),
        ({"weights": {"x": -1}}, "weight of 'x'"),
        ({"embeddings": {"e": np.full((3, 2), np.inf)}}, "row 0.*infinite"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        load(FRAME, **{"label": "y", **options})


def test_the_hash_follows_content_and_not_chunks(monkeypatch):
    whole = load(FRAME, label="y")[0].content_hash
    assert load(iter([FRAME[:1], FRAME[1:]]), label="y")[0].content_hash == whole
    monkeypatch.setattr(sources, "CHUNK_ROWS", 2)
    assert load(FRAME, label="y")[0].content_hash == whole
    assert load(FRAME.assign(x=[1, 2, 4]), label="y")[0].content_hash != whole


def test_later_loads_follow_the_stored_schema():
    schema = load(FRAME.assign(junk=0), label="y", ignore=["junk"])[0].schema
    later = pd.DataFrame({"y": [1], "junk": [0], "kind": ["c"], "x": [1.5], "by": ["me"]})
    table, (batch,) = load(later, schema, metadata=["by"])
    assert restore_features(batch, table.schema).tolist() == [[1.5, "c"]]
    assert table.schema.columns[-1].name == "by"
    with pytest.raises(InputError, match=r"missing: 'x'\n.*unexpected: 'z'"):
        load(FRAME.rename(columns={"x": "z"}), schema)
    with pytest.raises(InputError, match="conflict"):
        load(FRAME, schema, types={"x": "category"})
    with pytest.raises(InputError, match="more digits"):
        load(FRAME.assign(x=2**60 + 1), schema)


def test_identifiers_become_metadata_and_large_categories_stay():
    rows = [{"name": f"n{i}", "town": f"t{i % 3000}"} for i in range(9000)]
    table, _ = load(rows, label=np.arange(9000) / 7)
    assert [(c.name, c.position) for c in table.schema.metadata] == [("name", 0)]
    assert table.schema.feature_names == ["town"]
    assert table.schema.task == "regression"
