"""Each limit in casestore/limits.py is refused by its number, and nothing changes."""

import json

import numpy as np
import pandas as pd
import psycopg
import pytest
from psycopg.types.json import Jsonb

from casestore import InputError, limits
from tests.faults.support import cases, load

PER_CASE = limits.MAX_METADATA_BYTES // limits.MAX_CELL_BYTES + 1
NOTES = [f"note{n}" for n in range(PER_CASE)]


def too_long(limit):
    return "é" * (limit // 2 + 1)  # limits count bytes


def number(name):
    """A pattern for the limit, however its thousands are written."""
    value = getattr(limits, name)
    return f"{value:,}".replace(",", ",?").replace("+", r"\+")


def two_rows(store, **columns):
    frame = pd.DataFrame({"x": [0, 1], "id": ["a", "b"], "y": ["p", "q"], "kind": "k"} | columns)
    notes = [name for name in columns if name.startswith("note")]
    return store.load("two", frame, label="y", id="id", metadata=notes, types={"kind": "category"})


@pytest.fixture(scope="module")
def large(shared_store):
    return load(shared_store, cases(0, limits.MAX_K + 1)).explainer(n_jobs=1)


def many_classes(store):
    rows = np.arange(limits.MAX_CLASSES + 1)
    store.load("many", rows[:, None], label=rows.astype(str), task="classification")


LOADS = [
    ("MAX_WIDTH", lambda s: s.load("wide", np.eye(2, limits.MAX_WIDTH + 1), label=[0, 1])),
    ("MAX_NAME_BYTES", lambda s: s.load(too_long(limits.MAX_NAME_BYTES), [[0]], label=[0])),
    ("MAX_KEY_BYTES", lambda s: two_rows(s, id=["a", too_long(limits.MAX_KEY_BYTES)])),
    ("MAX_KEY_BYTES", lambda s: two_rows(s, y=too_long(limits.MAX_KEY_BYTES))),
    ("MAX_KEY_BYTES", lambda s: two_rows(s, kind=too_long(limits.MAX_KEY_BYTES))),
    ("MAX_CELL_BYTES", lambda s: two_rows(s, note=too_long(limits.MAX_CELL_BYTES))),
    (
        "MAX_METADATA_BYTES",
        lambda s: two_rows(s, **dict.fromkeys(NOTES, "x" * limits.MAX_CELL_BYTES)),
    ),
    (
        "MAX_METADATA_COLUMNS",
        lambda s: two_rows(s, **{f"note{n}": 0 for n in range(limits.MAX_METADATA_COLUMNS + 1)}),
    ),
    ("MAX_CLASSES", many_classes),
]


@pytest.mark.parametrize(("limit", "attempt"), LOADS, ids=[name for name, _ in LOADS])
def test_python_refuses_a_load(shared_store, limit, attempt):
    before = list(shared_store)
    with pytest.raises(InputError, match=number(limit)):
        attempt(shared_store)
    assert list(shared_store) == before


def test_values_at_the_limits_are_kept(store):
    key, cell = "é" * (limits.MAX_KEY_BYTES // 2), "x" * limits.MAX_CELL_BYTES
    two_rows(store, note=cell)
    two = two_rows(store, id=["a", key], y=key, kind=key, note=cell)
    case = two.cases()[-1]
    assert (case.id, case.label, case.features[1], case.metadata["note"]) == (key, key, key, cell)


def test_the_widest_case_set_is_searched(store):
    X = np.random.default_rng(0).normal(size=(6, limits.MAX_WIDTH))
    explainer = store.load("w" * limits.MAX_NAME_BYTES, X, label=[0, 1] * 3).explainer()
    assert explainer.explain_instance(X[4], predicted_class=0).neighbors[0].index == 4


def test_python_refuses_a_search(shared_store, large):
    audited = len(shared_store.audit_log())
    with pytest.raises(InputError, match=number("MAX_K")):
        large.explain_case(0, k=limits.MAX_K + 1)
    with pytest.raises(InputError, match=number("MAX_BATCH_ROWS")):
        large.explain_batch(np.broadcast_to(0.0, (limits.MAX_BATCH_ROWS + 1, 3)), model=sum)
    with pytest.raises(InputError, match=number("MAX_COORDINATE")):
        large.explain_instance([100 * limits.MAX_COORDINATE, 0, 0], predicted_class=0)
    assert len(shared_store.audit_log()) == audited
    assert len(large.explain_case(0, k=limits.MAX_K).neighbors) == limits.MAX_K


def refusal(error):
    return f"{error.value.diag.message_primary} {error.value.diag.message_hint}"


ROW = {"a": 0, "b": 0, "c": 0}


@pytest.mark.parametrize(
    ("says", "queries", "k"),
    [
        (str(limits.MAX_K), [ROW], limits.MAX_K + 1),
        (str(limits.MAX_QUERIES_PER_REQUEST), [ROW] * (limits.MAX_QUERIES_PER_REQUEST + 1), 1),
        (str(limits.MAX_CASES_PER_REQUEST), [ROW] * 1001, limits.MAX_CASES_PER_REQUEST // 1000),
        (str(limits.MAX_CELL_BYTES), [ROW | {"a": too_long(limits.MAX_CELL_BYTES)}], 1),
        ("'a'", [ROW | {"a": 100 * limits.MAX_COORDINATE}], 1),
    ],
)
def test_sql_refuses_a_search(shared_store, large, says, queries, k):
    audited = len(shared_store.audit_log())
    with psycopg.connect(shared_store.conninfo, autocommit=True) as connection:
        call = "CALL casestore.explain_many('loans', %s, k => %s)"
        with pytest.raises(psycopg.DatabaseError) as error:
            connection.execute(call, [json.dumps(queries), k])
    assert says in refusal(error)
    assert len(shared_store.audit_log()) == audited


_MERGE = """SELECT casestore.merge_cases(%s, ARRAY(
    SELECT jsonb_populate_recordset(NULL::casestore_data.cases, %s)))"""
_ADD_COLUMNS = "SELECT casestore.add_metadata_columns(%s, %s)"
CASE = {"id": "c", "label": "p", "numbers": [0], "texts": ["k"], "metadata": [None] * PER_CASE}
COLUMN = {"type": "text", "categorical": False, "details": {}}
CHANGES = [
    ("MAX_KEY_BYTES", _MERGE, [CASE | {"id": too_long(limits.MAX_KEY_BYTES)}]),
    ("MAX_KEY_BYTES", _MERGE, [CASE | {"label": too_long(limits.MAX_KEY_BYTES)}]),
    ("MAX_KEY_BYTES", _MERGE, [CASE | {"texts": [too_long(limits.MAX_KEY_BYTES)]}]),
    (
        "MAX_CELL_BYTES",
        _MERGE,
        [CASE | {"metadata": [too_long(limits.MAX_CELL_BYTES), *NOTES[1:]]}],
    ),
    ("MAX_METADATA_BYTES", _MERGE, [CASE | {"metadata": ["x" * limits.MAX_CELL_BYTES] * PER_CASE}]),
    (
        "MAX_METADATA_COLUMNS",
        _ADD_COLUMNS,
        [COLUMN | {"name": f"m{n}"} for n in range(limits.MAX_METADATA_COLUMNS)],
    ),
    (
        "MAX_CLASSES",
        _MERGE,
        (CASE | {"id": f"n{n}", "label": str(n)} for n in range(limits.MAX_CLASSES)),
    ),
]


def load_by_sql(connection, statement, records):
    with connection.transaction():
        [load_id] = connection.execute("SELECT casestore.begin_load('two', 'SQL')").fetchone()
        connection.execute(statement, [load_id, Jsonb(records)])
        connection.execute("SELECT casestore.finish_load(%s, 'hash')", [load_id])


@pytest.mark.parametrize(("limit", "statement", "records"), CHANGES, ids=[c[0] for c in CHANGES])
def test_sql_refuses_a_load(store, sql, limit, statement, records):
    two = two_rows(store, **dict.fromkeys(NOTES, "x"))
    with pytest.raises(psycopg.DatabaseError) as error:
        load_by_sql(sql, statement, list(records))
    assert str(getattr(limits, limit)) in refusal(error)
    assert len(two) == 2
