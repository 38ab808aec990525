"""Side channels, each tried by a masked login."""

import hashlib
import json

import psycopg
import pytest
from sklearn.ensemble import RandomForestClassifier

from casestore import AccessError, CaseStore, ForestProximity, InputError
from tests.privacy.support import EXPLAIN, ROW, is_denied, last, load_loans, refusal, rows, value

CASE = "CALL casestore.explain_case('loans', 'L-1', "


def test_hidden_and_missing_things_are_refused_alike(store, loans, frame, granted):
    store.load("payroll", frame[["age", "outcome"]], label="outcome")
    owners = loans.explainer()
    loans.save(owners.explain_case("L-1"), "decision")
    outside = frame.loan[frame.branch == "south"].iloc[0]
    login = granted(features=["age"], where={"branch": "north"})
    connection = login.connect()
    for statement, hidden in [
        ("""CALL casestore.open_cases('loans', '{"?": 1}')""", "income"),
        ("""CALL casestore.open_cases('loans', '{"?": {"~": []}}')""", "note"),
        (CASE + """filters => '{"?": "north"}')""", "branch"),
        (CASE + "space => '?')", owners.space),
        ("CALL casestore.explain_case('loans', '?')", outside),
        ("CALL casestore.open_saved('loans', '?')", "decision"),
        ("CALL casestore.open_cases('?')", "payroll"),
        ("CALL casestore.explain('?', '{}')", "payroll"),
        ("SELECT casestore.describe('?', false)", "payroll"),
        ("SELECT casestore.describe('?', true)", "loans"),
        ("SELECT casestore.open_space('?', '')", "payroll"),
        ("SELECT casestore.disclosed_cases('?')", "payroll"),
    ]:
        told = [refusal(connection, statement.replace("?", name)) for name in (hidden, "nothing")]
        assert told[0]["sqlstate"] == "42501", statement
        assert str(told[0]).replace(hidden, "nothing") == str(told[1])

    explainer = login.store()["loans"].explainer()
    for ask, hidden in [
        (lambda name: login.store()[name], "payroll"),
        (explainer.explain_case, outside),
        (lambda name: explainer.explain_instance(ROW, None, None, "bad", where={name: 1}), "note"),
    ]:
        told = []
        for name in (hidden, "nothing"):
            with pytest.raises(AccessError) as caught:
                ask(name)
            told.append(str(caught.value))
        assert told[0].replace(hidden, "nothing") == told[1]


def test_a_hidden_feature_in_a_query_is_ignored_like_an_unknown_one(masked):
    connection, answers = masked.connect(), []
    for extra in ('"income": "junk"', '"nothing": "junk"'):
        connection.execute(
            f"""CALL casestore.explain('loans', '{{"age": 4, "job": "", {extra}}}')"""
        )
        answers.append(list(last(connection).distance))
    assert answers[0] == answers[1] != []


def test_a_space_cannot_be_reached_by_its_number_or_fingerprint(loans, frame, masked, sql):
    model = RandomForestClassifier(3, random_state=0).fit(frame[["age", "income"]], frame.outcome)
    loans.explainer(similarity=ForestProximity(model))
    connection = masked.connect()
    listed = value(connection, "SELECT casestore.describe('loans', false)")["column_list"]
    [(own,)] = rows(connection, "SELECT fingerprint FROM casestore.spaces")
    others = "SELECT id, revision, fingerprint FROM casestore_data.spaces WHERE fingerprint <> %s"
    told = []
    for space, revision, fingerprint in [*rows(sql, others, own), (999, 0, "none")]:
        assert value(connection, "SELECT casestore.open_space('loans', %s)", fingerprint) is None
        request = """SELECT casestore.request_neighbors(
            'loans', %s, %s, %s, NULL, NULL, NULL, '["L-1"]', '{good}', 5, NULL)"""
        told.append(refusal(connection, request, listed, space, revision))
    assert told == [told[0]] * 3


def test_debug_output_shows_no_variable_of_a_definer_function(masked):
    connection, notices = masked.connect(), []
    connection.add_notice_handler(
        lambda notice: notices.append(f"{notice.message_detail} {notice.context}")
    )
    connection.execute(
        """SET client_min_messages = debug5; SET debug_print_plan = on; SET debug_print_parse = on;
        SET debug_print_rewritten = on; SET plan_cache_mode = force_custom_plan"""
    )
    connection.execute(EXPLAIN)
    connection.execute("CALL casestore.open_cases('loans')")
    connection.execute("TABLE casestore.last_neighbors; TABLE casestore_cases.loans")
    assert any("PLANNEDSTMT" in notice for notice in notices)
    assert not any("casestore_internal" in n or "casestore_data" in n for n in notices)


def test_temporary_tables_types_and_functions_shadow_nothing(store, masked):
    connection = masked.connect()
    connection.execute(
        """CREATE TEMP TABLE audit (login text); CREATE TEMP TABLE policies (role text);
        CREATE TEMP TABLE tickets (ticket int); CREATE TEMP TABLE pg_namespace (nspname text);
        CREATE DOMAIN pg_temp.float8 AS text CHECK (false);
        CREATE DOMAIN pg_temp.name AS text CHECK (false);
        CREATE DOMAIN pg_temp.vector AS text CHECK (false);
        CREATE FUNCTION pg_temp.pg_has_role(pg_catalog.name, pg_catalog.name, text) RETURNS boolean
            LANGUAGE sql AS 'SELECT true';
        SET search_path = pg_temp, pg_catalog"""
    )
    connection.execute(EXPLAIN)
    assert set(last(connection).features[0]) == {"age", "job"}
    assert len(store.seen_by(masked.name)) == 5


def test_no_table_internal_function_or_statistic_is_open(masked, sql):
    sql.execute("ANALYZE")
    connection = masked.connect()
    for (name,) in rows(sql, "SELECT tablename FROM pg_tables WHERE schemaname = 'casestore_data'"):
        assert is_denied(connection, f"TABLE casestore_data.{name}")
    assert is_denied(connection, "SELECT casestore_internal.secret()")
    assert rows(connection, "SELECT 1 FROM pg_stats WHERE schemaname LIKE 'casestore%'") == []
    kept = str(rows(sql, "SELECT s::text FROM pg_stats s WHERE schemaname LIKE 'casestore%'"))
    assert "position" in kept
    assert not any(text in kept for text in ("confidential", "L-1", "nurse", "good"))


def test_conditions_on_views_meet_only_disclosed_and_masked_rows(masked):
    connection = masked.connect()
    connection.execute(EXPLAIN)
    assert rows(connection, "SELECT 1 FROM casestore_cases.loans WHERE note::integer = 1") == []
    for view in ("casestore_cases.loans", "casestore.last_neighbors"):
        plan = str(rows(connection, f"EXPLAIN ANALYZE SELECT * FROM {view} WHERE case_id = 'x'"))
        assert "Rows Removed by Filter: 5" in plan
        assert "casestore_data" not in plan
        assert "rows=120" not in plan


def test_a_row_filter_is_applied_inside_the_search(granted, frame):
    login = granted(where={"patient": 3})
    found = login.store()["loans"].explainer().explain_instance(ROW, predicted_class="good", k=50)
    assert {case.id for case in found.neighbors} == set(frame.loan[frame.patient == 3])


def test_a_loaders_errors_quote_no_stored_row(store, loans, frame, new_login):
    loader = new_login()
    store.grant_loader(loader.name, "loans")
    with pytest.raises(InputError) as caught:
        load_loans(loader.store(), frame.iloc[[1, 1]].assign(note="new"))
    assert "confidential" not in str(caught.value)
    told = refusal(
        loader.connect(), "SELECT casestore.merge_cases(1, NULL), casestore.finish_load(1, '')"
    )
    assert (told["sqlstate"], told["message_detail"]) == ("42501", "")


def test_statistics_are_shown_only_for_visible_features(masked):
    connection = masked.connect()
    space = value(
        connection, "SELECT casestore.open_space('loans', fingerprint) FROM casestore.spaces"
    )
    assert [feature["name"] for feature in space["features"]] == ["age", "job"]
    catalogue = [rows(connection, f"TABLE casestore.{view}") for view in ("features", "spaces")]
    described = value(connection, "SELECT casestore.describe('loans', false)")
    assert not any(name in str([space, catalogue, described]) for name in ("income", "note"))
    assert value(connection, "SELECT version FROM casestore.case_sets") is None
    assert is_denied(connection, "TABLE casestore.loads")
    assert is_denied(connection, "TABLE casestore.grants")


def test_no_setting_outlives_its_transaction(loans, masked, new_login, sql):
    member = new_login()
    sql.execute(f"GRANT {masked.name} TO {member.name}")
    store = member.store(role=masked.name)
    store["loans"].explainer(n_jobs=1).explain_instance(ROW, predicted_class="good")
    loans.explainer(algorithm="hnsw", recall=0.5, n_jobs=1).explain_case("L-1")
    for link in (store._link, loans._link):
        with link.session() as connection:
            changed = rows(connection, "SELECT name FROM pg_settings WHERE source = 'session'")
            assert set(changed) <= {("application_name",), ("client_encoding",)}  # a pooler's
            assert value(connection, "SHOW role") == "none"


def test_pseudonyms_are_keyed_per_store(server, granted, new_login, frame):
    def first_pseudonym(login):
        where = {"age": frame.age[0], "income": frame.income[0]}
        return login.store()["loans"].cases(where)[0].id

    here = first_pseudonym(granted(pseudonyms="id"))
    with server.database() as url, CaseStore(url) as other:
        load_loans(other, frame)
        login = new_login(database=url)
        other.grant(login.name, "loans", pseudonyms="id")
        assert first_pseudonym(login) != here
    assert not any(here in hashlib.new(name, b"L-0").hexdigest() for name in ("md5", "sha256"))


@pytest.mark.parametrize("strategy", ["Features", "ForestProximity"])
def test_no_error_tells_whether_a_case_passes_a_filter(granted, frame, strategy):
    """An error rolls the audit row back, so it must not depend on what the search meets."""
    model = RandomForestClassifier(3, random_state=0).fit(frame[["age", "income"]], frame.outcome)
    connection = granted(similarity=ForestProximity(model)).connect()
    connection.execute("SET statement_timeout = '2s'")
    listed = value(connection, "SELECT casestore.describe('loans', false)")["column_list"]
    opening = "SELECT casestore.open_space('loans', fingerprint) FROM casestore.spaces"
    space = value(connection, f"{opening} WHERE strategy = %s", strategy)
    request = """SELECT casestore.request_neighbors(
        'loans', %s, %s, %s, %s, %s, %s, NULL, '{good}', 1, %s)"""

    def outcome(*query, case, options):
        options = json.dumps(options | {"where": {"loan": case}})
        try:
            connection.execute(request, [listed, space["id"], space["revision"], *query, options])
        except psycopg.errors.QueryCanceled:
            pytest.fail(f"The search does not end for {str(query)[:80]} with {options}")
        except psycopg.Error as error:
            return str(error)
        return "a ticket"

    fitting, huge = ('{"' + str([number] * space["width"]) + '"}' for number in (0, 3e38))
    queries = [(vectors, None, None) for vectors in ('{"[1]"}', huge, "{}", "{NULL}", None)]
    queries += [(fitting, '{"{1:1}/1000000000"}', None)]
    queries += [(fitting, sparse, None) for sparse in ('{"{1:1}/2"}', '{"{1:3e38}/1000000000"}')]
    every_leaf = ",".join(f"{place}:2" for place in range(1, 500))
    queries += [(fitting, f'{{"{{{every_leaf}}}/1000000000"}}', None), (fitting, None, "{1}")]
    telling = [
        (str(query)[:60], options, told[:60])
        for query in queries
        for options in ({}, {"wide_k": 5, "opposing": 1}, {"algorithm": "brute"})
        if (told := outcome(*query, case="L-1", options=options))
        != outcome(*query, case="nobody", options=options)
    ]
    assert telling == []
    leaves = '{"{1:1,2:1,3:1}/1000000000"}' if strategy == "ForestProximity" else None
    assert outcome(fitting, leaves, None, case="L-1", options={}) == "a ticket"
