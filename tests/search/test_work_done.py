"""How many rows searches read, so that a lost index or a bad plan fails without any timing."""

import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psycopg
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from casestore import ForestProximity, TreeLeaf
from tests.search.oracle import clustered

ROWS = 30_000
BLOCKS = ROWS / 16
TABLES = ("cases", "points", "blocks", "leaves", "strips", "tickets", "audit")


@contextmanager
def reads(connection):
    """Yields the rows read by table, which is filled when the block ends."""

    def counts():
        rows = connection.execute(
            """SELECT t.relname, t.seq_tup_read + (
                SELECT sum(pg_stat_get_xact_tuples_returned(i.indexrelid))
                FROM pg_index i WHERE i.indrelid = t.relid)
            FROM pg_stat_xact_user_tables t WHERE t.relname = ANY (%s)""",
            [list(TABLES)],
        )
        return {table: int(count) for table, count in rows}

    found = {}
    with connection.transaction():
        before = counts()
        yield found
        found |= {table: count - before[table] for table, count in counts().items()}


def per_query(connection, case_set, queries, space=None, **options):
    """The mean rows read by one request for all the queries: rows, or ids of stored cases."""
    by_id = not isinstance(queries, pd.DataFrame)
    given = json.dumps(list(queries)) if by_id else queries.to_json(orient="records")
    with reads(connection) as found:
        connection.execute(
            "SELECT casestore.request_explanation(%s, %s, %s, %s, 5, %s, %s)",
            [case_set, given, by_id, json.dumps([0] * len(queries)), space, json.dumps(options)],
        )
    return {table: count / len(queries) for table, count in found.items()}


def table(rows, width=6, seed=0):
    X = clustered(np.random.default_rng(seed), rows + 40, width)
    frame = pd.DataFrame(X).add_prefix("x")
    extra = {"label": (X[:, 0] > np.median(X[:, 0])).astype(int), "id": np.arange(len(X))}
    extra["lot"] = np.random.default_rng(1).integers(0, 10_000, len(X))
    extra["side"] = frame["x1"].rank(pct=True)
    return frame.assign(**extra)[:rows], frame[rows:]


@pytest.fixture(scope="module")
def data(shared_store):
    cases, queries = table(ROWS)
    shared_store.load("narrow", cases, "label", "id", ["lot", "side"])
    return cases, queries


@pytest.fixture(scope="module")
def connection(shared_store):
    with psycopg.connect(shared_store.conninfo, autocommit=True) as opened:
        yield opened


@pytest.mark.parametrize("settings", ["RESET ALL", "SET enable_indexscan = off"])
def test_a_search_skips_nearly_all_cells(connection, data, settings):
    connection.execute(settings)
    # Postgres reconsiders a statement's plan at its sixth run.
    for _ in range(8):
        read = per_query(connection, "narrow", data[1])
        assert 1 <= read["blocks"] < BLOCKS / 25
        assert 5 <= read["points"] < 15
        assert read["cases"] == read["audit"] == 0
    connection.execute("RESET ALL")


def test_wide_vectors_are_sketched_and_few_are_read(shared_store, connection):
    cases, queries = table(5000, width=300)
    shared_store.load("wide", cases, "label", "id", ["lot", "side"])
    read = per_query(connection, "wide", queries)
    assert 1 <= read["blocks"] < 5000 / 16 / 4
    assert read["points"] < 60


def test_opposing_cases_are_found_by_label_not_by_look_ups(connection, data):
    read = per_query(connection, "narrow", data[1], opposing=1)
    assert read["points"] < 200
    assert read["blocks"] < BLOCKS / 10
    assert read["cases"] == 0


@pytest.mark.parametrize(
    "where",
    [{"lot": 7}, {"lot": {"<": 100}}, {"lot": {"<": 3000}}, {"side": {"<": 0.15}}, {"label": 1}],
    ids=str,
)
def test_a_filter_reads_few_cases_at_any_selectivity(connection, data, where):
    read = per_query(connection, "narrow", data[1][:1], where=where)
    assert read["cases"] + read["points"] < ROWS / 10


@pytest.mark.parametrize("leaf_size", [1, 1500], ids=["small leaves", "large leaves"])
@pytest.mark.parametrize("strategy", [ForestProximity, TreeLeaf])
def test_tree_searches_read_few_points(shared_store, connection, data, strategy, leaf_size):
    features = data[0][data[1].columns]
    noisy = data[0]["label"] ^ (data[0]["lot"] < 2000)
    options = {"min_samples_leaf": leaf_size, "max_features": 1, "random_state": 0}
    model = (
        DecisionTreeClassifier(**options)
        if strategy is TreeLeaf
        else RandomForestClassifier(30, max_samples=0.3 if leaf_size == 1 else None, **options)
    )
    explainer = shared_store["narrow"].explainer(similarity=strategy(model.fit(features, noisy)))
    read = per_query(connection, "narrow", range(40), explainer.space)
    assert read["points"] < ROWS / 40


def test_reading_a_result_costs_the_same_after_many_others(connection, data):
    row = data[1].iloc[0].to_json()
    for _ in range(30):
        per_query(connection, "narrow", data[1])
        connection.execute("CALL casestore.explain('narrow', %s)", [row])
    with reads(connection) as read:
        assert len(connection.execute("SELECT * FROM casestore.last_neighbors").fetchall()) == 5
    assert read["cases"] == 5
    assert read["tickets"] < 10


def test_the_index_keeps_up_with_tenfold_growth(store, sql):
    cases, queries = table(20_000)
    store.load("growing", cases[:2000], "label", "id", ["lot", "side"])
    for start in range(2000, 20_000, 1500):
        store.load("growing", cases[start : start + 1500])
    read = per_query(sql, "growing", queries)
    assert read["blocks"] < 20_000 / 16 / 10
    assert read["points"] < 15


def test_a_loaders_rows_are_scanned_until_the_owner_reindexes(store, sql, new_login):
    cases, queries = table(4000)
    case_set = store.load("growing", cases[:3000], "label", "id", ["lot", "side"])
    loader = new_login("loader")
    store.grant_loader(loader.name, "growing")
    loader.store().load("growing", cases[3000:])
    assert 1000 <= per_query(sql, "growing", queries)["points"] < 1050
    case_set.reindex()
    assert per_query(sql, "growing", queries)["points"] < 15


def test_changing_a_few_cases_reads_a_few(shared_store, connection, data):
    shared_store.load("shrinking", data[0], "label", "id", ["lot", "side"])
    with reads(connection) as read:
        connection.execute("SELECT casestore.delete_cases('shrinking', '[3, 4, 5]')")
    assert read["cases"] + read["points"] < 30
