"""What each term of a policy allows."""

import io
import json
import pickle

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from casestore import AccessError, Embeddings, ForestProximity, InputError, html_report
from casestore.present.csv_rows import write_csv
from tests.privacy.support import (
    EXPLAIN,
    ROW,
    is_denied,
    last,
    load_loans,
    refusal,
    rows,
    table,
    value,
)


def explain(login, **options):
    explainer = login.store()["loans"].explainer()
    return explainer.explain_instance(ROW, predicted_class="good", **options)


def forest(frame, columns):
    model = RandomForestClassifier(5, random_state=0, n_jobs=1)
    return ForestProximity(model.fit(frame[columns], frame.outcome))


def test_by_default_a_reader_sees_features_and_no_metadata(granted):
    found = explain(granted())
    assert found.feature_names == list(ROW)
    assert not found.neighbors[0].metadata


def test_a_restricted_space_is_that_of_the_permitted_table(store, frame, granted):
    where = {"branch": "north", "job": {"!=": "pilot"}}
    login = granted(features=["age", "job"], where=where)
    permitted = frame.query("branch == 'north' and job != 'pilot'")[
        ["loan", "age", "job", "outcome"]
    ]
    alone = store.load("alone", permitted, label="outcome", id="loan").explainer()
    theirs = login.store()["loans"].explainer()
    row = {"age": 41, "job": "pilot"}
    got, expected = (e.explain_instance(row, predicted_class="good") for e in (theirs, alone))
    assert [(n.id, n.distance) for n in got.neighbors] == [
        (n.id, n.distance) for n in expected.neighbors
    ]
    assert (got.base_rate, got.unseen) == (expected.base_rate, {"job": "pilot"})
    assert theirs.get_training_info() == alone.get_training_info()
    assert len(login.store()["loans"]) == len(permitted)
    assert [case.id for case in login.store()["loans"].cases()] == list(permitted.loan)


def test_a_row_filter_follows_later_loads(store, frame, granted):
    login = granted(where={"branch": "north"})
    store.load("loans", frame[:2].assign(loan=["in", "out"], branch=["north", "south"], **ROW))
    assert [case.id for case in explain(login).neighbors if not case.distance] == ["in"]
    store.load("loans", frame[:1].assign(loan="in", branch="south", **ROW))
    assert explain(login).nearest_distance > 0


def test_a_new_column_starts_hidden_and_cannot_take_over_a_row_filter(store, frame, granted):
    login = granted(metadata="branch", where={"label": {"!=": "bad"}})
    store.load("loans", frame.assign(label="secret"), metadata=["label"])
    cases = login.store()["loans"].cases()
    assert {(case.label, *case.metadata) for case in cases} == {("good", "branch")}
    assert rows(login.connect(), "SELECT DISTINCT label FROM casestore_cases.loans") == [(None,)]


def test_pseudonyms_stand_in_everywhere(frame, granted):
    login = granted(pseudonyms=["id", "patient"])
    loans, connection = login.store()["loans"], login.connect()
    first, second = explain(login, k=2).neighbors
    real = frame[frame.income == first.features[1]].iloc[0]
    assert first.index is None
    assert first.id not in set(frame.loan)
    assert explain(login, exclude=[first.id]).neighbors[0].id == second.id
    assert explain(login, exclude=[real.loan]).neighbors[0].id == first.id
    assert list(loans.explainer().explain_case(first.id).test_sample) == list(first.features)
    assert len(loans.cases(first.metadata)) == sum(frame.patient == real.patient)
    assert loans.cases({"patient": real.patient}) == loans.cases({"loan": real.loan}) == []
    with pytest.raises(AccessError):
        loans.explainer().explain_case(real.loan)
    with pytest.raises(InputError, match="pseudonym"):
        loans.cases({"patient": {"<": 5}})

    connection.execute("CALL casestore.explain_case('loans', %s)", [first.id])
    assert first.id not in set(last(connection).case_id)
    shown = "SELECT metadata, patient FROM casestore_cases.loans WHERE case_id = %s"
    assert rows(connection, shown, first.id) == [(first.metadata, None)]


def test_pseudonyms_hide_the_load_order(frame, granted):
    login = granted(pseudonyms="id", max_k=200)
    ids = [case.id for case in login.store()["loans"].cases(limit=200)]
    assert ids == sorted(ids)
    assert [
        id for (id,) in rows(login.connect(), "SELECT case_id FROM casestore_cases.loans")
    ] == ids


def test_k_is_capped_with_opposing_cases_counted(granted):
    login = granted(max_k=4)
    assert len(explain(login, k=3, opposing=1).neighbors) == 3
    assert len(login.store()["loans"].cases()) == 4
    for attempt in (
        lambda: explain(login, k=4, opposing=1),
        lambda: login.store()["loans"].cases(limit=5),
    ):
        with pytest.raises(AccessError, match="at most 4"):
            attempt()


def test_the_daily_cap_is_per_login_and_survives_a_new_grant(store, granted, new_login, sql):
    login, colleague = granted(cases_per_day=10), new_login()
    sql.execute(f"GRANT {login.name} TO {colleague.name}")
    connection = login.connect()
    connection.execute(EXPLAIN)
    assert is_denied(connection, "CALL casestore.explain_case('loans', 'L-1')")  # it and 5 more
    with pytest.raises(AccessError, match="10 cases a day"):
        login.store()["loans"].explainer().explain_case("L-1")
    explain(login)
    store.revoke(login.name)
    store.grant(login.name, "loans", cases_per_day=10)
    connection.execute("SET TimeZone = 'Pacific/Kiritimati'")
    assert is_denied(connection, "CALL casestore.open_cases('loans', max_cases => 1)")
    assert len(explain(colleague).neighbors) == 5
    sql.execute("UPDATE casestore_data.daily_usage SET day = day - 1")
    assert len(explain(login, k=10).neighbors) == 10


def test_a_model_space_needs_every_input_to_be_visible(store, loans, frame, granted, masked):
    strategy = forest(frame, ["age", "income"])
    with pytest.raises(InputError, match="income"):
        granted(features=["age", "job"], similarity=strategy)
    loans.explainer(similarity=strategy)
    with pytest.raises(AccessError):
        masked.store()["loans"].explainer(similarity=strategy)
    login = granted(where={"branch": "north"}, similarity=strategy)
    found = login.store()["loans"].explainer(similarity=strategy).explain_instance(ROW, k=20)
    assert {case.id for case in found.neighbors} <= set(frame.loan[frame.branch == "north"])


@pytest.mark.parametrize("terms", [{}, {"pseudonyms": "patient"}])
def test_a_space_that_takes_hidden_metadata_is_closed(loans, granted, terms):
    strategy = Embeddings(lambda rows: rows.to_numpy(float), inputs=["age", "patient"])
    space = loans.explainer(similarity=strategy).space
    call = f"CALL casestore.explain_case('loans', 'L-1', space => '{space}')"
    assert is_denied(granted(**terms).connect(), call)
    assert value(granted(metadata="patient").connect(), call)
    with pytest.raises(InputError, match="patient"):
        granted(similarity=strategy, **terms)


def test_an_embedding_is_granted_like_a_column(store, frame, new_login):
    vectors, login = np.random.default_rng(0).normal(size=(len(frame), 4)), new_login()
    loans = load_loans(store, frame, embeddings={"text": vectors})
    loans.explainer(similarity=Embeddings("text"))
    query = json.dumps({"text": vectors[7].tolist()})
    call = f"CALL casestore.explain('loans', '{query}', space => 'embeddings')"
    store.grant(login.name, "loans")
    connection = login.connect()
    assert is_denied(connection, call)
    store.grant(login.name, "loans", features="text")
    connection.execute(call)
    assert (last(connection).case_id[0], last(connection).features[0]) == ("L-7", {})


def test_a_changed_policy_voids_tickets_and_a_live_explainer_follows(store, granted):
    login = granted(metadata="note")
    connection, loans = login.connect(), login.store()["loans"]
    explainer = loans.explainer()
    loans.save(explainer.explain_instance(ROW, predicted_class="good"), "decision")
    ticket = value(connection, EXPLAIN)

    store.grant(login.name, "loans", features="age")
    for source in (
        f"casestore.results({ticket})",
        "casestore_cases.loans",
        "casestore.list_saved()",
    ):
        assert rows(connection, f"SELECT * FROM {source}") == []
    narrowed = explainer.explain_instance(ROW, predicted_class="good")
    assert (narrowed.feature_names, narrowed.neighbors[0].metadata) == (["age"], {})
    with pytest.raises(AccessError):
        loans.saved("decision")

    store.revoke(login.name, "loans")
    with pytest.raises(AccessError):
        explainer.explain_instance(ROW, predicted_class="good")
    assert is_denied(connection, "TABLE casestore.last_neighbors")
    assert len(store["loans"].spaces()) == 1


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"features": ["salary"]}, "Choose from: age"),
        ({"features": []}, "something to search by"),
        ({"metadata": "age"}, "no metadata column"),
        ({"pseudonyms": "job"}, "no metadata column"),
        ({"where": {"region": 1}}, "no column"),
        ({"where": {"branch": "east"}}, "widen the row filter"),
        ({"max_k": 0}, "at least 1"),
    ],
)
def test_a_bad_grant_changes_nothing(store, masked, terms, message):
    before = store.grants()
    with pytest.raises(InputError, match=message):
        store.grant(masked.name, "loans", **terms)
    assert store.grants().equals(before)
    assert explain(masked).feature_names == ["age", "job"]


def test_a_masked_client_gives_the_model_the_full_row_and_shows_only_its_part(frame, masked):
    X = frame[list(ROW)]
    prepare = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
    model = make_pipeline(prepare, LogisticRegression()).fit(X, frame.outcome)
    explainer = masked.store()["loans"].explainer(model=model, opposing=1)
    batch = explainer.explain_batch(X[:20])
    assert [e.predicted_class for e in batch] == list(model.predict(X[:20]))
    for row in (X[:1], X.iloc[0], X.iloc[0].to_dict(), X.to_numpy()[0]):
        found = explainer.explain_instance(row, test_index=0)
        assert found.to_dict() == batch[0].to_dict()

    sheet = io.StringIO()
    write_csv(batch, sheet)
    outputs = [found.summary(), found.to_dict(), found.to_frame().to_csv(), found.compare()]
    outputs += [found.to_html(), html_report(batch), sheet.getvalue(), pickle.dumps(found)]
    outputs += [explainer.get_training_info()]
    for output in map(str, outputs):
        assert "job" in output
        assert not any(hidden in output for hidden in ("income", "confidential", "patient"))
        assert str(int(frame.income[0])) not in output


def test_a_masked_client_takes_the_full_array_of_an_unnamed_set(store, new_login):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model, login = LogisticRegression().fit(X, X[:, 1] > 0), new_login()
    store.load("points", X, label=X[:, 1] > 0)
    store.grant(login.name, "points", features=["feature_0", "feature_2"])
    found = login.store()["points"].explainer(model=model).explain_batch(X)
    assert [e.predicted_class for e in found] == list(model.predict(X))
    assert np.array_equal([e.neighbors[0].features for e in found], X[:, [0, 2]])


def test_saved_explanations_are_shared_within_a_policy_but_not_searchable_by_case(
    store, masked, new_login, sql
):
    colleague, found = new_login(), explain(masked)
    sql.execute(f"GRANT {masked.name} TO {colleague.name}")
    mine, theirs = masked.store()["loans"], colleague.store()["loans"]
    mine.save(found, "decision")
    cited = found.neighbors[0].id
    assert [len(each.list_saved(citing=cited)) for each in (mine, store["loans"], theirs)] == [
        1,
        1,
        0,
    ]
    assert theirs.saved("decision").to_dict() == found.to_dict()
    assert cited in set(store.seen_by(colleague.name).case_id)


@pytest.mark.parametrize(
    ("summary", "document"),
    [
        ('{"correspondence": "x"}', '{"conclusions": {}}'),
        ('{"class_weights": {"good": 1e999}}', '{"conclusions": {}}'),
        ("[]", '{"conclusions": {}}'),
        ("{}", '{"conclusions": 1}'),
        ("{}", '{"conclusions": {}, "x": "\\u0000"}'),
    ],
)
def test_a_reader_cannot_save_what_would_break_listing_or_erasure(masked, sql, summary, document):
    connection = masked.connect()
    save = "SELECT casestore.save_explanation(%s, 0, 'x', NULL, %s, %s)"
    told = refusal(connection, save, value(connection, EXPLAIN), summary, document)
    assert told["sqlstate"] == "22023"
    assert table(sql, "TABLE casestore.saved_explanations").empty
