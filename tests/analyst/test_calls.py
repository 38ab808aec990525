"""The procedures and views, as an analyst's login uses them."""

import json
import subprocess

import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from casestore import ForestProximity, TreeLeaf
from casestore.db.embedded.programs import program
from tests.privacy.support import EXPLAIN, ROW, last, refusal, rows, table, value


def assert_same(results, explanation):
    cases, near = explanation.neighbors + explanation.opposing, results[results.kind == "neighbor"]
    assert list(results.case_id) == [str(case.id) for case in cases]
    assert list(results.label) == [case.label for case in cases]
    assert list(results.distance) == pytest.approx([case.distance for case in cases], rel=1e-6)
    assert list(near["rank"]) == list(range(1, len(explanation.neighbors) + 1))
    factors = explanation.scoring.class_weights
    weights = [factors.get(n.label, 1) / (1 + n.distance) ** 3 for n in explanation.neighbors]
    assert list(near.weight) == pytest.approx(weights)
    assert list(results.correspondence) == pytest.approx([explanation.correspondence] * len(cases))
    assert set(results.interpretation) == {explanation.correspondence_interpretation}
    assert results.facts.iloc[0]["base_rate"] == pytest.approx(explanation.base_rate)


def test_explain_equals_python_with_every_option(loans, analyst):
    where = {"branch": "north", "age": {">=": 30}}
    explainer = loans.explainer(class_weights={"bad": 2.5})
    nearest = explainer.explain_instance(ROW, predicted_class="bad", where=where).neighbors[0].id
    analyst.execute(
        """CALL casestore.explain('loans', %s, predicted => 'bad', k => 9, filters => %s,
            exclude => %s, opposing => 2, class_weights => '{"bad": 2.5}', purpose => 'review')""",
        [json.dumps(ROW), json.dumps(where), [nearest]],
    )
    expected = explainer.explain_instance(
        ROW, predicted_class="bad", k=9, where=where, exclude=[nearest], opposing=2
    )
    results = last(analyst)
    assert_same(results, expected)
    assert results.features[0] == dict(zip(ROW, expected.neighbors[0].features, strict=True))
    assert results.metadata[0] == {"branch": "north"}


def test_without_a_prediction_there_are_neighbours_but_no_score(analyst):
    analyst.execute("CALL casestore.explain('loans', %s)", [json.dumps(ROW)])
    results = last(analyst)
    assert (len(results), results.correspondence.isna().all()) == (5, True)


def test_many_rows_come_from_a_table_or_by_id(loans, frame, analyst):
    analyst.execute("CREATE TEMP TABLE new (n int, age int, income numeric, job text, guess text)")
    analyst.execute(
        "INSERT INTO new VALUES (1, 30, 4e4, 'nurse', 'good'), (2, 70, NULL, 'x', 'bad')"
    )
    analyst.execute(
        """SELECT casestore.request_many(
            'loans', jsonb_agg(t ORDER BY n), jsonb_agg(guess ORDER BY n)) FROM new t"""
    )
    explainer, new = loans.explainer(), table(analyst, "TABLE new")
    for number, expected in enumerate(explainer.explain_batch(new[list(ROW)], None, new.guess)):
        assert_same(last(analyst).query(f"query == {number}"), expected)
    analyst.execute("""CALL casestore.explain_many('loans', '["L-1", "L-2"]')""")
    assert_same(last(analyst).query("query == 1"), explainer.explain_case("L-2"))


def test_explain_case_works_in_any_space(store, loans, frame, analyst):
    X = frame[["age", "income"]]
    forest = ForestProximity(RandomForestClassifier(9, random_state=0).fit(X, frame.outcome))
    tree = TreeLeaf(DecisionTreeClassifier(max_depth=2).fit(X, frame.outcome))
    for strategy, name in ((None, None), (forest, "forest_proximity"), (tree, "TreeLeaf")):
        explainer = loans.explainer(similarity=strategy)
        for space in (name, explainer.space):
            analyst.execute(
                "CALL casestore.explain_case('loans', 'L-7', 'bad', space => %s)", [space]
            )
            assert_same(last(analyst), explainer.explain_case("L-7", "bad"))
    told = refusal(analyst, EXPLAIN.replace("'good'", "'good', space => 'ForestProximity'"))
    assert "explain_case" in told["message_hint"]


def test_integer_ids_labels_and_numeric_targets(store, frame, sql):
    store.load("classes", frame[["age"]], label=frame.index % 2)
    sql.execute("CALL casestore.explain_case('classes', 7, predicted => 1)")
    assert set(last(sql).predicted) == {"1"}
    store.load("pay", frame[["age", "income"]], label="income")
    sql.execute("""CALL casestore.explain('pay', '{"age": 30}', predicted => 50000.5)""")
    expected = store["pay"].explainer().explain_instance([30], predicted_class=50000.5)
    mean = "SELECT sum(label::float8 * weight) / sum(weight) FROM casestore.last_neighbors"
    assert value(sql, mean) == pytest.approx(expected.neighbor_mean)


def test_last_is_this_connections_and_recent_is_the_logins(granted):
    login = granted()
    first, second = login.connect(), login.connect()
    tickets = [value(connection, EXPLAIN) for connection in (first, second)]
    first.execute("CALL casestore.open_cases('loans')")
    login.store()["loans"].explainer().explain_case("L-1")
    assert [set(last(c).ticket) for c in (first, second)] == [{ticket} for ticket in tickets]
    assert set(last(login.connect()).ticket) == {tickets[1]}
    recent = table(first, "TABLE casestore.recent_neighbors")
    assert list(recent.ticket) == [tickets[1]] * 5 + [tickets[0]] * 5


def test_open_cases_fills_the_typed_view(frame, analyst):
    assert rows(analyst, "TABLE casestore_cases.loans") == []
    call = """CALL casestore.open_cases('loans', '{"job": ["pilot"]}', max_cases => 3, skip => 2)"""
    ticket = value(analyst, call)
    expected = frame[frame.job == "pilot"][2:5]
    shown = rows(analyst, "SELECT case_id, outcome, age, income, branch FROM casestore_cases.loans")
    assert shown == list(expected[["loan", "outcome", "age", "income", "branch"]].itertuples(False))
    assert rows(analyst, "SELECT DISTINCT note, patient FROM casestore_cases.loans") == [
        (None, None)
    ]
    assert rows(analyst, "SELECT DISTINCT kind FROM casestore.results(%s)", ticket) == [("case",)]


def test_a_saved_explanation_opens_as_it_was(store, granted):
    login = granted()
    loans, connection = login.store()["loans"], login.connect()
    found = loans.explainer(class_weights={"bad": 3}).explain_case("L-3", opposing=1)
    loans.save(found, "D-1")
    store["loans"].delete(found.neighbors[0].id)
    connection.execute("CALL casestore.open_saved('loans', 'D-1')")
    assert_same(last(connection), found)
    listed = rows(connection, "SELECT reference, verdict, reason FROM casestore.saved_explanations")
    assert listed == [("D-1", found.verdict, found.reason)]
    store["loans"].erase(found.neighbors[0].id)
    assert list(last(connection).kind[:2]) == ["erased", "neighbor"]


def test_the_catalogue_describes_what_the_role_has(granted):
    connection = granted(features=["age", "job"], pseudonyms="patient", max_k=7).connect()
    listed = "SELECT name, label, cases, features, access, max_k FROM casestore.case_sets"
    assert rows(connection, listed) == [("loans", "outcome", 120, 2, "reader", 7)]
    assert dict(rows(connection, "SELECT name, type FROM casestore.features")) == {
        "loan": "text", "outcome": "text", "age": "integer", "job": "text", "patient": "pseudonym",
    }  # fmt: skip
    spaces = "SELECT strategy, is_default, inputs, takes_new_rows FROM casestore.spaces"
    assert rows(connection, spaces) == [("Features", True, ["age", "job"], True)]


def test_every_refusal_has_a_hint_and_leaves_no_result(analyst):
    row = f"'loans', '{json.dumps(ROW)}'"
    calls = [
        "explain(NULL, '{}')", "explain('loans', NULL)", "explain('loans', 'null')",
        "explain('loans', '[1, 2]')", "explain('loans', '{}')", "explain_many('loans', NULL)",
        "explain_many('loans', '{}')", "explain_many('loans', '[]')", "open_saved('loans', NULL)",
        "explain_case('loans', NULL)", "explain_case('loans', 'nobody')",
        """explain_many('loans', '["L-1", {}]')""",
        """explain_many('loans', '["L-1"]', '["good", "bad"]')""",
        f"explain_many('loans', '{json.dumps(['L-1'] * 10_001)}')",
        "open_cases('loans', max_cases => 0)", "open_cases('loans', max_cases => 101)",
        f"count_neighbors({row}, 'good')",
    ]  # fmt: skip
    for age in ('"old"', "[1]", '"Infinity"', "1e300", "1e400", f'"{"9" * 1_000_001}"'):
        calls.append(f"explain({row.replace('41', age)})")
    for option in (
        "k => 0", "k => NULL", "k => 101", "k => 2147483647", "opposing => -1", "space => ''",
        "predicted => 'fine'", "predicted => 0.9", "class_weights => '[]'",
        """class_weights => '{"bad": -1}'""", """class_weights => '{"fine": 1}'""",
        "filters => '[]'", """filters => '{"age": {}}'""", """filters => '{"age": {"~": 1}}'""",
        """filters => '{"age": {"<": null}}'""", """filters => '{"age": {"<": [1]}}'""",
        """filters => '{"age": "old"}'""", """filters => '{"job": [["a"]]}'""",
    ):  # fmt: skip
        calls.append(f"explain({row}, {option})")
    assert [
        c[:80] for c in calls if not refusal(analyst, f"CALL casestore.{c}")["message_hint"]
    ] == []
    assert rows(analyst, "TABLE casestore.recent_neighbors") == []
    analyst.execute("SET default_transaction_read_only = on")
    assert refusal(analyst, EXPLAIN)["message_hint"]


def test_psql_explains_and_prints(granted):
    commands = ["-c", EXPLAIN, "-c", "SELECT rank, case_id, features FROM casestore.last_neighbors"]
    run = [program("psql"), "-XAt", "-v", "ON_ERROR_STOP=1", *commands, granted().conninfo]
    printed = subprocess.run(run, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split("|")[0] for line in printed[1:]] == list("12345")
