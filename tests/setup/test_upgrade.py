"""Stores that are older or newer than the code, and the migrations."""

from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from casestore import AccessError, CaseStore, InputError, VersionError
from casestore.db import tables, version
from casestore.db.install import migration_connection
from tests.embedded.support import query
from tests.faults.support import cases, load, make_older, nearest_ids, rows
from tests.setup.support import dump, give_database

PROJECT = Path(__file__).parents[2] / "pyproject.toml"


def test_the_migrations_reach_the_declared_tables(server):
    def declared(connection):
        tables.metadata.create_all(connection)

    def migrated(connection):
        command.upgrade(Config(toml_file=PROJECT, attributes={"connection": connection}), "head")
        connection.exec_driver_sql("DROP TABLE casestore_data.alembic_version")

    schemas = []
    for build in (declared, migrated):
        with server.database() as url:
            query(url, "CREATE EXTENSION vector; CREATE SCHEMA casestore_data")
            with migration_connection(url) as connection:
                build(connection)
            schemas.append(dump(url, "--schema-only"))
    assert "CREATE TABLE casestore_data.cases" in schemas[0]
    assert schemas[0] == schemas[1]


def test_the_code_knows_the_newest_revision():
    assert ScriptDirectory.from_config(Config(toml_file=PROJECT)).get_heads() == [version.REVISION]


def test_an_upgrade_keeps_cases_grants_owners_and_views(empty_url, new_login):
    owner, reader = (new_login(name, empty_url) for name in ("owner", "reader"))
    give_database(empty_url, owner.name)
    store = owner.store()
    loans = load(store, cases(0, 300))
    store.grant(reader.name, "loans", pseudonyms=["id"])
    loans.save(loans.explainer(algorithm="hnsw").explain_case(1), "decision")
    expected = nearest_ids(reader.store()["loans"].explainer())
    query(
        empty_url,
        """CREATE VIEW public.mine AS SELECT n.rank, l.a, s.name
        FROM casestore.last_neighbors n, casestore_cases.loans l, casestore.case_sets s""",
    )
    before = dump(empty_url)

    make_older(empty_url)
    with pytest.raises(VersionError, match="run `casestore upgrade`"):
        owner.store()
    with pytest.raises(AccessError, match="Only the store's owner"):
        CaseStore.upgrade(reader.conninfo)
    assert CaseStore.upgrade(empty_url)  # as a superuser, who must not come to own anything
    assert not CaseStore.upgrade(owner.conninfo)

    assert dump(empty_url) == before
    assert nearest_ids(reader.store()["loans"].explainer()) == expected


def test_an_upgrade_replaces_changed_signatures_and_removes_obsolete_functions(url):
    current = dump(url, "--schema-only")
    query(
        url,
        """DROP VIEW casestore.spaces; DROP FUNCTION casestore.list_spaces;
        CREATE FUNCTION casestore.list_spaces() RETURNS integer RETURN 1;
        CREATE VIEW casestore.spaces AS SELECT casestore.list_spaces() AS older;
        CREATE FUNCTION casestore.read_ticket(older text) RETURNS text RETURN older""",
    )
    make_older(url)
    assert CaseStore.upgrade(url)
    assert dump(url, "--schema-only") == current


def test_an_upgrade_that_would_drop_a_users_view_is_refused(url):
    query(url, "CREATE VIEW public.mine AS SELECT casestore_internal.is_owner()")
    make_older(url)
    with pytest.raises(InputError, match=r"would drop public\.mine"):
        CaseStore.upgrade(url)
    assert rows(url, "TABLE public.mine") == [(True,)]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE casestore_data.settings SET package_version = '10.0.0', sql_digest = 'other'",
        "UPDATE casestore_data.alembic_version SET version_num = '9999'",
    ],
)
def test_a_newer_store_is_neither_opened_nor_downgraded(url, change):
    query(url, change)
    before = dump(url)
    for attempt in (CaseStore, CaseStore.upgrade):
        with pytest.raises(VersionError, match="newer than the installed"):
            attempt(url)
    assert dump(url) == before
