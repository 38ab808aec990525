"""Setting up a store in a database: it works, or says why not and changes nothing."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from casestore import AccessError, CaseStore, InputError, ServerError
from tests.embedded.support import query
from tests.faults.support import assert_searches_are_exact, cases, load
from tests.setup.support import dump, give_database


def assert_refused(conninfo, error, message, administrator=None):
    before = dump(administrator or conninfo)
    with pytest.raises(error, match=message):
        CaseStore(conninfo)
    assert dump(administrator or conninfo) == before


@pytest.mark.parametrize("schema", ["public", '"Ext\'s :x"'])
def test_an_ordinary_role_owns_a_store_wherever_pgvector_is(schema, empty_url, new_login):
    owner = new_login("owner", empty_url)
    give_database(empty_url, owner.name, pgvector=False)
    query(
        empty_url,
        f"""CREATE SCHEMA IF NOT EXISTS {schema}; CREATE EXTENSION vector SCHEMA {schema};
        GRANT USAGE ON SCHEMA {schema} TO {owner.name}""",
    )
    store = owner.store()
    loans = load(store, cases(0, 1500))
    load(store, cases(1400, 1600))
    loans.explainer(algorithm="hnsw").explain_case(1)
    loans.erase([1], purge=True)
    assert_searches_are_exact(store)


def test_pgvector_in_a_schema_whose_name_would_break_the_sql_is_refused(empty_url):
    query(empty_url, 'CREATE SCHEMA "$$"; CREATE EXTENSION vector SCHEMA "$$"')
    assert_refused(empty_url, ServerError, "without % or")


def test_threads_set_up_one_database_at_once(empty_url):
    def count(_):
        with CaseStore(empty_url) as store:
            return len(load(store, cases(0, 50)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [50] * 4


def test_a_login_that_may_not_create_schemas_is_refused(empty_url, new_login):
    login = new_login(database=empty_url)
    assert_refused(login.conninfo, AccessError, "needs CREATE on the database", empty_url)


def test_a_login_that_may_not_add_pgvector_is_refused(empty_url, new_login):
    login = new_login(database=empty_url)
    give_database(empty_url, login.name, pgvector=False)
    assert_refused(login.conninfo, ServerError, "run CREATE EXTENSION vector", empty_url)


def test_a_server_without_pgvector_is_refused(empty_url, monkeypatch):
    # The test server has it, so the server is asked for an extension that it really lacks.
    execute = psycopg.Connection.execute

    def lacking(connection, statement, *arguments, **options):
        if statement == "CREATE EXTENSION vector":
            statement = "CREATE EXTENSION not_installed"
        return execute(connection, statement, *arguments, **options)

    monkeypatch.setattr(psycopg.Connection, "execute", lacking)
    assert_refused(empty_url, ServerError, "pgvector is not installed on the server")


@pytest.mark.parametrize("schema", ["casestore", "casestore_data", "casestore_internal"])
def test_someone_elses_schema_is_left_alone(schema, empty_url):
    query(empty_url, f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.theirs AS SELECT 1")
    assert_refused(empty_url, InputError, f"schema named {schema} that is not a store")


def test_another_encoding_is_refused(empty_url, server):
    name = conninfo_to_dict(empty_url)["dbname"]
    server.run(f"DROP DATABASE {name}")
    server.run(
        f"CREATE DATABASE {name} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc"
    )
    assert_refused(empty_url, ServerError, "encoding is LATIN1")


def test_a_missing_database_is_named(server):
    with pytest.raises(ServerError, match='"nowhere" does not exist'):
        CaseStore(make_conninfo(server.conninfo, dbname="nowhere"))


def test_a_store_that_lost_pgvector_is_refused(url):
    query(url, "DROP EXTENSION vector CASCADE")
    assert_refused(url, ServerError, "Restore a backup")


def test_a_login_without_a_grant_is_told_so(new_login):
    with pytest.raises(AccessError, match="casestore grant"):
        new_login().store()


def test_what_a_user_creates_in_a_folder_stays_out_of_the_stores_schemas(folder):
    with CaseStore(folder) as store, psycopg.connect(store.conninfo) as connection:
        assert connection.execute("SELECT current_schema()").fetchone() == ("public",)
