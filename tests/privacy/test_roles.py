"""Owners, loaders, readers, auditors and logins with nothing."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier

from casestore import AccessError, CaseStore, InputError, NotFoundError
from tests.privacy.support import EXPLAIN, ROW, is_denied, last, load_loans, refusal, rows, value
from tests.privacy.test_protections import broken_rules

READING = [
    EXPLAIN,
    "CALL casestore.open_cases('loans')",
    "TABLE casestore.last_neighbors",
    "TABLE casestore_cases.loans",
    "TABLE casestore.saved_explanations",
    "SELECT casestore.open_space('loans', '')",
    "SELECT casestore.describe('loans', false)",
]
LOADING = [
    "SELECT casestore.begin_load('loans', '')",
    "SELECT casestore.delete_cases('loans', '1')",
]
AUDITING = ["TABLE casestore.audit_log", "SELECT casestore.who_saw('loans', 'L-1')"]
OWNING = [
    "SELECT casestore.erase('loans', '1')",
    "SELECT casestore.delete_saved('loans', '')",
    "SELECT casestore_internal.set_policy('loans', 'me', '{}')",
    "TABLE casestore.grants",
    "TABLE casestore_data.cases",
]


def allowed(login):
    connection = login.connect()
    for statement in READING + LOADING + AUDITING + OWNING:
        try:
            connection.execute(statement)
        except psycopg.errors.InsufficientPrivilege:
            continue
        yield statement


def test_each_role_can_do_its_own_work_alone(store, masked, new_login):
    loader, auditor, nobody = new_login(), new_login(), new_login()
    store.grant_loader(loader.name, "loans")
    store.grant_auditor(auditor.name)
    found = [list(allowed(login)) for login in (masked, loader, auditor, nobody)]
    assert found == [READING, LOADING, AUDITING, []]
    assert is_denied(nobody.connect(), "TABLE casestore.case_sets")
    with pytest.raises(AccessError, match="casestore grant"):
        nobody.store()
    for login in (masked, loader, auditor):
        store.revoke(login.name)
        assert list(allowed(login)) == []


def test_rights_on_one_case_set_do_not_reach_another(store, loans, frame, new_login):
    store.load("other", frame[["age", "outcome"]], label="outcome")
    login = new_login()
    store.grant(login.name, "other")
    store.grant_loader(login.name, "other")
    assert list(login.store()) == ["other"]
    assert list(allowed(login)) == [READING[2], READING[4]]


def test_the_client_refuses_the_owners_work_to_a_reader(masked, frame):
    store = masked.store()
    loans = store["loans"]
    for attempt in (
        lambda: store.grant(masked.name, "loans"),
        lambda: store.revoke(masked.name),
        lambda: store.drop("loans"),
        lambda: store.load("new", frame, label="outcome"),
        lambda: store.load("loans", frame),
        lambda: loans.delete("L-1"),
        lambda: loans.erase("L-1"),
        lambda: loans.explainer(metric="manhattan"),
        *(loans.purge, loans.refit, loans.loads, store.grants, store.audit_log, store.seal_audit),
    ):
        with pytest.raises(AccessError):
            attempt()


def test_a_loader_changes_cases_without_seeing_any(store, frame, new_login):
    loans, loader = load_loans(store, frame.astype({"job": "category"})), new_login()
    store.grant_loader(loader.name, "loans")
    theirs = loader.store().load("loans", frame[:2].assign(loan=["L-0", "new"], age=99))
    assert (theirs.report.added, theirs.report.updated, theirs.delete("L-5")) == (1, 1, 1)
    assert "nurse" not in repr(theirs.schema)
    assert loans.explainer().explain_case("new").neighbors[0].id == "L-0"
    for attempt in (theirs.explainer, theirs.cases, theirs.__len__):
        with pytest.raises(AccessError):
            attempt()


def test_a_group_policy_applies_and_several_are_never_merged(store, granted, new_login, sql):
    ages, jobs, member = granted(features="age"), granted(features="job"), new_login()
    connection = member.connect()
    sql.execute(f"GRANT {ages.name} TO {member.name}")
    ticket = value(connection, EXPLAIN)
    assert set(last(connection).features[0]) == {"age"}

    sql.execute(f"GRANT {jobs.name} TO {member.name}")
    assert "SET ROLE" in refusal(connection, EXPLAIN)["message_hint"]
    assert rows(connection, "SELECT * FROM casestore.results(%s)", ticket) == []
    with pytest.raises(AccessError, match="Several policies"):
        member.store()["loans"]
    connection.execute(f"SET ROLE {jobs.name}")
    connection.execute(EXPLAIN)
    assert set(last(connection).features[0]) == {"job"}
    explainer = member.store(role=ages.name)["loans"].explainer()
    assert explainer.explain_instance(ROW, predicted_class="good").feature_names == ["age"]
    log = store.audit_log(login=member.name)
    assert list(log.acting_role) == [member.name, jobs.name, ages.name]

    sql.execute(f"REVOKE {jobs.name} FROM {member.name}")
    assert is_denied(member.connect(), f"SET ROLE {jobs.name}")


def test_a_member_that_does_not_inherit_must_set_the_role(masked, new_login, sql):
    member = new_login()
    sql.execute(f"GRANT {masked.name} TO {member.name} WITH INHERIT false")
    assert list(allowed(member)) == []
    assert member.store(role=masked.name)["loans"].explainer().feature_names == ["age", "job"]


def test_roles_that_no_policy_could_bind_are_refused(store, loans, new_login, sql):
    owner = value(sql, "SELECT current_user")
    for membership in (f'"{owner}" TO {{}} WITH INHERIT false', "pg_read_all_data TO {}"):
        login = new_login()
        sql.execute("GRANT " + membership.format(login.name))
        with pytest.raises(InputError, match="no policy binds it"):
            store.grant(login.name, "loans")
    with pytest.raises(NotFoundError, match="CREATE ROLE"):
        store.grant("public", "loans")
    with pytest.raises(NotFoundError, match="no grant"):
        store.revoke(new_login().name)


def test_a_dropped_role_leaves_nothing_to_its_namesake(store, granted, new_login, sql):
    login = granted()
    password = conninfo_to_dict(login.conninfo)["password"]
    sql.execute(f"DROP OWNED BY {login.name}; DROP ROLE {login.name}")
    sql.execute(f"CREATE ROLE {login.name} LOGIN PASSWORD '{password}'")
    store.grant_auditor(new_login().name)
    assert list(allowed(login)) == []
    assert list(store.grants().access) == ["auditor"]


def test_a_role_name_stays_text(store, loans, new_login):
    login = new_login("""A "b"; DROP x --%s'""")
    store.grant(login.name, "loans")
    assert len(login.store()["loans"].cases(limit=3)) == 3
    store.revoke(login.name, "loans")
    assert store.grants().empty


@pytest.mark.parametrize("schema", ["public", 'Ext "x" :s it\'s'])
def test_a_store_runs_without_a_superuser(empty_url, new_login, frame, schema):
    owner, reader, loader, deputy, stranger = (new_login(database=empty_url) for _ in range(5))
    with psycopg.connect(empty_url, autocommit=True) as admin:
        admin.execute(
            SQL("""CREATE SCHEMA IF NOT EXISTS {0}; CREATE EXTENSION vector SCHEMA {0};
                GRANT USAGE ON SCHEMA {0} TO {1}; GRANT CREATE ON DATABASE {2} TO {1};
                GRANT {1} TO {3} WITH INHERIT false""").format(
                *map(Identifier, (schema, owner.name, admin.info.dbname, deputy.name))
            )
        )
    connection = owner.connect()
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        connection.execute(
            f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {stranger.name}, PUBLIC"
        )

    store = owner.store()
    loans = load_loans(store, frame)
    loans.explainer(algorithm="hnsw", recall=0.5).explain_case("L-1")
    assert broken_rules(connection) == {}
    store.grant(reader.name, "loans")
    store.grant_loader(loader.name, "loans")
    loader.store().load("loans", frame[:1].assign(loan="new", **ROW))
    explainer = reader.store()["loans"].explainer(algorithm="hnsw", recall=0.5)
    assert explainer.explain_instance(ROW, predicted_class="good").neighbors[0].id == "new"
    assert list(allowed(reader)) == READING
    assert list(allowed(stranger)) == []
    assert loans.erase("new", purge=True) == 1
    assert store.verify_audit(store.seal_audit()).unsealed_rows == 0
    assert broken_rules(connection) == {}
    assert not CaseStore.upgrade(owner.conninfo)
    with pytest.raises(AccessError, match="role="):
        deputy.store(role=owner.name)["loans"].purge()
