"""Every column type means the same in SQL as in Python: in queries, filters and typed views."""

import json
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from casestore.present.values import strict_json
from tests.privacy.support import last, refusal, rows, table

SIZE = 90
HOSTILE = [
    "'; DROP TABLE x; --", 'a "b" \\', "%s %L %1$I $1 $$", "{a,b}", "NULL", "", " x ", "é😀\n",
]  # fmt: skip


def typed_frame(start=0):
    n = pd.Series(range(start, start + SIZE))
    moments = pd.Timestamp("2024-03-30 12:00") + pd.to_timedelta(n * 86_400_123_456, "us")
    data = pd.DataFrame(
        {
            "integer": n % 7 - 3,
            "big": 2**60 + n * 10**6 + 1,
            "float": np.sin(n) * 1e-3,
            "decimal": [Decimal(i) / 8 for i in n],
            "boolean": (n % 3 == 0).astype("boolean"),
            "date": [date(1969, 12, 1) + timedelta(i) for i in n],
            "naive": moments,
            "nanos": moments.astype("datetime64[ns]") + pd.to_timedelta(n, "ns"),
            "zoned": moments.dt.tz_localize("Europe/Berlin"),
            "offset": moments.dt.tz_localize(timezone(timedelta(hours=-3, minutes=-30))),
            "duration": pd.to_timedelta(n * 1500, "ms"),
            "text": [HOSTILE[i % len(HOSTILE)] for i in n],
            "rare": [f"r{i}" for i in n],
            "level": pd.Categorical(n % 3 * 10),
            "time": [time(9, i % 4, 0, 500_000 * (i % 2)) for i in n],
            "uuid": [UUID(int=0xABC + i % 4) for i in n],
            "bytes": [bytes([250 + i % 4]) for i in n],
        }
    )
    for place, name in enumerate(data.columns.drop(["integer", "big"])):
        data.loc[20 + place, name] = None
    return data.assign(key=[f"k{i}" for i in n], y=np.where(n % 2, "a", "b"))


def as_json(value):
    return json.dumps(strict_json(value))


def distances(sql, row, space):
    call = "CALL casestore.explain('typed', %s, k => 500, space => %s)"
    sql.execute(call, [as_json(row), space])
    return dict(rows(sql, "SELECT case_id, distance FROM casestore.last_neighbors"))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_the_two_encodings_agree(store, new_login, sql, metric):
    data, loader = typed_frame(), new_login()
    cases = store.load(
        "typed", data, label="y", id="key", weights={"float": 3, "rare": 0.5, "date": 0}
    )
    explainer = cases.explainer(metric=metric, k=500)
    store.grant_loader(loader.name, "typed")
    loader.store().load("typed", typed_frame(SIZE))
    sql.execute("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'")

    stored = pd.concat([data[:1], data[20:36:3], typed_frame(SIZE)[19:36:4]]).to_dict("records")
    novel = [
        dict.fromkeys(stored[0]),
        stored[0] | {"rare": "unseen", "level": 40, "integer": None, "text": 5},
        stored[0] | {"zoned": "2024-07-01 08:00", "offset": "2024-07-01", "naive": "2024-07-01"},
        stored[0] | {"boolean": "yes", "level": "10.0", "float": " 1e-3 ", "decimal": ""},
        stored[0] | {"time": "09:02", "uuid": UUID(int=0xABD).hex.upper(), "bytes": "FB"},
        stored[0] | {"duration": "1 days 00:00:30"},
    ]
    for row in stored + novel:
        query = {name: value for name, value in row.items() if name not in ("key", "y")}
        found = explainer.explain_instance(query, predicted_class="a")
        expected = {case.id: case.distance for case in found.neighbors}
        assert distances(sql, query, space=explainer.space) == pytest.approx(expected, 2e-6, 1e-6)
        if any(row is each for each in stored):
            assert expected[row["key"]] < 1e-6


@pytest.mark.parametrize("role", ["feature", "metadata"])
def test_filters_select_what_pandas_selects(store, sql, role):
    data = typed_frame().assign(x=0.5)
    names = list(data.columns.drop(["key", "y", "x"]))
    cases = store.load("typed", data, label="y", id="key", metadata=names * (role == "metadata"))
    explainer = cases.explainer(k=SIZE)
    row = data[explainer.feature_names][:1]
    for name in names:
        column = data[name].astype(object).where(data[name].notna(), None)
        pivot, other = column[2], column[5]
        conditions = [
            (pivot, lambda v, p=pivot: v == p),
            (None, lambda v: v is None),
            ({"not in": [pivot, other]}, lambda v, both=(pivot, other): v not in both),
            ({"<=": pivot}, lambda v, p=pivot: v is not None and v <= p),
            ({">": pivot}, lambda v, p=pivot: v is not None and v > p),
        ]
        for condition, passes in conditions:
            expected, where = set(data.key[[passes(v) for v in column]]), {name: condition}
            call = "CALL casestore.explain('typed', %s, k => 500, filters => %s)"
            sql.execute(call, [as_json(row.to_dict("records")[0]), as_json(where)])
            assert set(last(sql).case_id) == expected, where
            assert {case.id for case in cases.cases(where)} == expected, where


def test_nested_json_is_matched_whatever_the_order_of_its_keys(store, sql):
    extra = [{"long": [1, {"é": None}], "z": "a\n"}, {"z": 1}]
    store.load("nested", [[1.0], [2.0]], label=["a", "b"], metadata={"extra": extra})
    sql.execute("CALL casestore.open_cases('nested', %s)", [json.dumps({"extra": {"=": extra[0]}})])
    assert rows(sql, "SELECT extra FROM casestore_cases.nested") == [(extra[0],)]


def test_doubtful_spellings_are_refused(store, sql):
    store.load("typed", typed_frame().assign(key=range(SIZE)), label="y", id="key")
    for where in (
        {"date": "01/02/2024"}, {"date": "2024-02-30"}, {"date": "2024-01-01 10:00"},
        {"naive": "2024-01-01T10:00Z"}, {"zoned": "2024-01-01 10:00 PM"}, {"zoned": "now"},
        {"key": "007"}, {"uuid": "x"}, {"bytes": "abc"}, {"time": "25:00"}, {"boolean": 2},
    ):  # fmt: skip
        told = refusal(sql, "CALL casestore.open_cases('typed', %s)", json.dumps(where))
        assert (told["sqlstate"], bool(told["message_hint"])) == ("22023", True), where


@pytest.mark.parametrize("role", ["feature", "metadata"])
def test_the_typed_view_gives_back_each_value(store, sql, role):
    data = typed_frame().drop(columns="nanos").assign(x=0.5)
    names = list(data.columns.drop(["key", "y", "x"]))
    store.load("typed", data, label="y", id="key", metadata=names * (role == "metadata"))
    sql.execute("CALL casestore.open_cases('typed')")
    data["bytes"] = [value and value.hex() for value in data["bytes"]]
    for name in names:
        shown = [value for (value,) in rows(sql, f'SELECT "{name}" FROM casestore_cases.typed')]
        assert shown == list(data[name].astype(object).where(data[name].notna(), None)), name


def test_hostile_text_stays_text(store, new_login):
    name, login = """a"b'; %s $$ --""", new_login()
    columns = [*HOSTILE[:4], "case_id", "metadata", "ü" * 40 + "1", "ü" * 40 + "2"]
    texts = [text for text in HOSTILE if text.strip() == text and text]
    data = pd.DataFrame(dict.fromkeys(columns, texts))
    store.load(name, data, label=texts, id=texts)
    store.grant(login.name, name, where={columns[0]: texts})
    connection = login.connect()
    for text in texts:
        row = dict.fromkeys(columns, text)
        connection.execute(
            "CALL casestore.explain(%s, %s, %s, filters => %s, purpose => %s)",
            [name, json.dumps(row), text, json.dumps(row | {"label": text}), text],
        )
        [found] = last(connection).itertuples()
        assert (found.case_id, found.features, found.correspondence) == (text, row, 1)
    view = table(connection, 'TABLE casestore_cases."{}"'.format(name.replace('"', '""')))
    assert view.columns.is_unique
    assert [list(view[column]) for column in view.columns[-len(columns) :]] == [texts] * len(
        columns
    )
    assert store[name].erase(texts[:3]) == 3


def test_a_set_wider_than_a_view_keeps_every_feature_in_its_results(store, sql):
    X = np.random.default_rng(0).normal(size=(4, 1700))
    names = store.load("wide", X, label=[0, 1, 0, 1]).schema.feature_names
    row = dict(zip(names, X[2].tolist(), strict=True))
    sql.execute("CALL casestore.explain('wide', %s, k => 1)", [json.dumps(row)])
    assert last(sql).features[0] == row
    view = table(sql, "TABLE casestore_cases.wide")
    assert (view.shape, view[names[1500]][0]) == ((1, 1600), X[2, 1500])
