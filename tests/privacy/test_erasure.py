"""An erased case is returned by nothing, and a purge takes it out of the files."""

import struct

import numpy as np
import pandas as pd
import psycopg
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from casestore import (
    CaseStoreError,
    Embeddings,
    ForestProximity,
    HiddenActivations,
    NotFoundError,
    ServerError,
    TreeLeaf,
)
from casestore.ingest.dtypes import typed_column
from casestore.privacy import purge
from tests.privacy.support import METADATA, ROW, last, load_loans, loans_frame, rows, value

_FILES_HOLDING = """
    SELECT coalesce(c.relname, f.name) FROM pg_database d,
        pg_ls_dir('base/' || d.oid) f(name)
        LEFT JOIN pg_class c ON pg_relation_filenode(c.oid)::text = f.name
    WHERE d.datname = current_database()
        AND position(
            %s IN pg_read_binary_file('base/' || d.oid || '/' || f.name, 0, 1e9::int, true)) > 0
"""


def files_holding(sql, marker):
    sql.execute("CHECKPOINT")
    return {name for (name,) in rows(sql, _FILES_HOLDING, marker)}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_erased_case_leaves_every_kind_of_space(store, sql):
    X = np.random.default_rng(0).normal(size=(260, 4))
    y = X[:, 0] > 0
    cases = store.load("points", X, label=y, embeddings={"e": X[:, :2]})
    strategies = [
        ForestProximity(RandomForestClassifier(5, random_state=0).fit(X, y)),
        TreeLeaf(DecisionTreeClassifier(max_depth=2).fit(X, y)),
        HiddenActivations(MLPClassifier((8,), max_iter=5, random_state=0).fit(X, y)),
        Embeddings("e"),
    ]
    explainers = [cases.explainer(similarity=strategy) for strategy in strategies]
    explainers += [
        cases.explainer(algorithm=name, recall=0.5) for name in ("auto", "brute", "hnsw")
    ]
    gone = {explainer.explain_case(0).neighbors[0].id for explainer in explainers}
    gone = {1, *range(200, 220), *gone}
    assert cases.erase(list(gone)) == len(gone)
    for explainer in explainers:
        found = explainer.explain_case(0, k=20)
        assert len(found.neighbors) == 20
        assert gone.isdisjoint(case.id for case in found.neighbors)
        with pytest.raises(NotFoundError):
            explainer.explain_case(1)
    for table in ("blocks", "leaves"):
        keys = value(sql, f"SELECT array_agg(k - 1) FROM casestore_data.{table}, unnest(keys) k")
        assert gone.isdisjoint(keys)


def test_tickets_and_saved_explanations_lose_every_revision(store, loans, frame, masked):
    connection, theirs = masked.connect(), masked.store()["loans"]
    ticket = value(connection, "CALL casestore.explain_case('loans', 'L-1')")
    found = theirs.explainer().explain_case("L-1")
    theirs.save(found, "decision")
    gone = found.neighbors[0].id
    store.load("loans", frame[frame.loan == gone].assign(note="revised"))
    theirs.cases({"loan": gone})
    assert loans.erase([gone, "never loaded"]) == 1

    assert list(last(connection).case_id) == [case.id for case in found.neighbors[1:]]
    raw = rows(
        connection, "SELECT id, distance FROM casestore.read_ticket(%s) WHERE rank = 1", ticket
    )
    assert raw == [(None, None)]
    assert (gone,) not in rows(connection, "SELECT case_id FROM casestore_cases.loans")
    saved = theirs.saved("decision")
    assert [case.erased for case in saved.neighbors] == [True, False, False, False, False]
    assert (saved.correspondence, saved.reason) == (found.correspondence, found.reason)
    assert theirs.list_saved().erased_cases[0] == 1

    loans.erase("L-1")
    saved = theirs.saved("decision")
    assert (saved.predicted_class, saved.true_class, saved.base_rate) == (None, None, None)
    assert all(np.isnan(case.distance) for case in saved.neighbors)
    assert found.predicted_class not in saved.reason
    assert pd.isna(saved.test_sample).all()
    assert "withheld" in saved.summary()


def test_a_saved_regression_forgets_an_erased_target(store, frame, sql):
    data = frame[["loan", "age", "income"]].assign(
        income=frame.income.where(frame.index > 0, 777.25)
    )
    cases = store.load("pay", data, label="income", id="loan")
    found = cases.explainer().explain_instance(
        {"age": 30}, predicted_class=5.0, k=1, where={"loan": "L-0"}
    )
    cases.save(found, "decision")
    stored = "SELECT s::text FROM casestore_data.saved_explanations s"
    assert "777" in value(sql, stored)
    cases.erase("L-0")
    assert "777.2" not in value(sql, stored)
    saved = cases.saved("decision")
    assert (saved.verdict, saved.neighbor_mean) == (found.verdict, None)
    assert "777" not in saved.summary()


def test_later_loads_skip_an_erased_id(store, loans, frame, new_login):
    loader = new_login()
    store.grant_loader(loader.name, "loans")
    loans.delete("L-2")
    assert loans.erase(["L-1", "L-2", "not yet"]) == 2
    again = pd.concat([frame.assign(age=30), frame[:1].assign(loan="not yet")])
    for writer in (store, loader.store()):
        assert writer.load("loans", again).report.skipped == 3
    assert len(loans) == len(frame) - 2


def test_without_ids_later_loads_skip_the_erased_values(store, frame):
    data = frame[:30].drop(columns="loan")
    data.loc[3, ["income", "note"]] = None
    loans = store.load("loans", data, label="outcome", metadata=METADATA)
    assert loans.erase(3) == 1
    assert store.load("loans", data).report.added == 0
    report = store.load("loans", data[2:5]).report
    assert (report.added, report.skipped, len(loans)) == (2, 1, 31)


@pytest.mark.parametrize("levels", [["a", "b", "c", "d"], [10, 20, 30, 40]])
def test_erased_levels_keep_the_codes_of_the_others(store, levels):
    data = pd.DataFrame({"kind": pd.Categorical(levels), "y": list("xyxy")})
    cases = store.load("kinds", data, label="y")
    cases.erase([0, 2])
    [column] = cases.schema.features
    typed = typed_column(column, levels[1::2])
    assert list(typed.codes) == [1, 3]
    assert set(typed.categories) & set(levels) == set(levels[1::2])
    assert typed.categories.dtype == data.kind.cat.categories.dtype


@pytest.mark.parametrize("levels", [["a", "b", "c", "d"], [10, 20, 30, 40]])
def test_boosters_predict_as_before_once_a_level_is_erased(store, levels):
    X = pd.DataFrame({"kind": pd.Categorical(levels[:1] + levels[1:] * 40)})
    y = (X.kind == levels[2]).astype(int)
    cases = store.load("kinds", X, label=y)
    cases.erase(0)
    for model in (
        LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1, min_data_per_group=1),
        XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True),
    ):
        found = cases.explainer(model=model.fit(X, y)).iter_cases([1, 2, 3])
        assert [e.predicted_class for e in found] == [0, 1, 0]


def test_every_case_can_be_erased(loans, frame, masked):
    assert loans.erase(frame.loan, purge=True) == len(frame)
    assert masked.store()["loans"].cases() == []


def test_markers_are_in_the_files_until_the_purge(store, new_login, sql):
    frame, number = loans_frame(260).assign(level="common"), 73519.8642013
    texts = {name: f"zq{name}marker" for name in ("loan", "job", "level", "note", "outcome")}
    frame.loc[7, [*texts, "income", "branch"]] = [*texts.values(), number, "north"]
    frame = frame.astype({"level": "category", "outcome": "category"})
    loans, reader = load_loans(store, frame), new_login()
    store.grant(reader.name, "loans", where={"branch": "north"})
    store.load("loans", frame[7:8].assign(age=33))
    explainer = loans.explainer(algorithm="hnsw", recall=0.5)
    loans.save(explainer.explain_case(texts["loan"]), "its own")
    near = ROW | {"age": 33, "income": 73000, "level": "common"}
    loans.save(explainer.explain_instance(near, predicted_class="good", k=260), "another's")
    point = "SELECT casestore_internal.vector_bytes(vector) FROM casestore_data.points"
    vector = value(sql, f"{point} WHERE position = 7 ORDER BY space LIMIT 1")
    sql.execute("ANALYZE")

    markers = {name: text.encode() for name, text in texts.items()}
    markers["number"] = struct.pack("=d", number)
    markers["vector"] = np.frombuffer(vector[8:16], ">f4").astype("=f4").tobytes()
    before = {name: files_holding(sql, marker) for name, marker in markers.items()}
    assert all("cases" in found or name == "vector" for name, found in before.items())
    assert "cases_by_id" in before["loan"]
    assert "categories_pkey" in before["job"]
    assert "columns" in before["level"]
    assert {"points", "blocks"} <= before["vector"]
    loans.erase(texts["loan"], purge=True)
    assert {name: found for name, m in markers.items() if (found := files_holding(sql, m))} == {}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_purge_says_so_if_an_old_transaction_would_keep_the_bytes(
    store, loans, server, url, sql, monkeypatch, elsewhere
):
    monkeypatch.setattr(purge, "_PATIENCE", 0.2)
    with psycopg.connect(server.conninfo if elsewhere else url) as old:
        old.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        old.execute("SELECT pg_current_xact_id()" if elsewhere else "SELECT 1")
        with pytest.raises(ServerError, match=f"process {old.info.backend_pid}"):
            loans.erase("L-119", purge=True)
    assert store.audit_log(action="purge").empty
    with pytest.raises(CaseStoreError):
        loans.explainer().explain_case("L-119")
    monkeypatch.undo()
    loans.purge()
    assert files_holding(sql, b"confidential 119") == set()
