"""pg_dump and pg_restore, as docs/operations.md gives them."""

import subprocess

import pytest

from casestore import AccessError, CaseStore
from casestore.db.embedded import program
from tests.embedded.support import query
from tests.faults.support import assert_searches_are_exact, cases, load, nearest_ids, rows
from tests.setup.support import dump, give_database

# Who besides the owner may do what, and what guards the tables.
_PROTECTION = """
    WITH objects (name, schema, owner, acl) AS (
        SELECT oid::regclass::text, relnamespace, relowner, relacl FROM pg_class
        UNION ALL SELECT oid::regprocedure::text, pronamespace, proowner,
            coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
        UNION ALL SELECT nspname, oid, nspowner, nspacl FROM pg_namespace)
    SELECT concat_ws(' ', name, privilege_type, grantee::regrole) FROM objects, aclexplode(acl)
    WHERE schema::regnamespace::text LIKE 'casestore%' AND grantee <> owner
    UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger
    WHERE NOT tgisinternal
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname LIKE 'casestore%'
    UNION ALL SELECT concat_ws(' ', oid::regclass, relpersistence, reloptions) FROM pg_class
    WHERE relnamespace::regnamespace::text LIKE 'casestore%'
    ORDER BY 1"""


def copy(source, target, file, *options):
    dump(source, "--format=custom", f"--file={file}")
    restore = [program("pg_restore"), "--single-transaction", *options, f"--dbname={target}", file]
    done = subprocess.run(restore, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def furnish(store, reader):
    """Returns what must read the same after a restore."""
    loans = load(store, cases(0, 1500))
    loans.erase([7])
    store.grant(reader, "loans", features=["a", "b"], pseudonyms=["id"], where={"branch": "north"})
    explainer = loans.explainer(algorithm="hnsw")
    loans.save(explainer.explain_instance([4, 4, 4], predicted_class=1), "decision")
    return readings(store, reader), store.seal_audit()


def readings(store, reader):
    loans = store["loans"]
    with CaseStore(store.conninfo, role=reader) as masked:
        shown = masked["loans"].explainer().explain_instance({"a": 4, "b": 4}, predicted_class=1)
    return [
        loans.spaces().to_json(),
        store.grants().to_json(),
        loans.saved("decision").to_dict(),
        nearest_ids(loans.explainer(algorithm="hnsw")),
        shown.to_dict(),
    ]


def assert_whole(copied, original, reader, expected, seal):
    assert rows(copied, _PROTECTION) == rows(original, _PROTECTION)
    audit = "SELECT a::text FROM casestore_data.audit a ORDER BY id"
    assert rows(copied, audit) == rows(original, audit)
    with CaseStore(copied) as store:
        store.verify_audit(seal)
        assert readings(store, reader) == expected
        assert load(store, cases(0, 1600).iloc[[7, 1550]]).report.skipped == 1
        assert_searches_are_exact(store)
        store.verify_audit(store.seal_audit())


def test_a_restored_store_is_whole(store, url, empty_url, new_login, tmp_path):
    reader = new_login().name
    expected, seal = furnish(store, reader)
    copy(url, empty_url, tmp_path / "dump")
    assert_whole(empty_url, url, reader, expected, seal)


def test_a_folder_moves_to_a_server_under_an_ordinary_owner(folder, empty_url, new_login, tmp_path):
    owner, reader = (new_login(name, empty_url) for name in ("owner", "reader"))
    give_database(empty_url, owner.name)
    query(empty_url, f"GRANT {reader.name} TO {owner.name}")
    with CaseStore(folder) as store:
        query(store.conninfo, f"CREATE ROLE {reader.name}")
        expected, seal = furnish(store, reader.name)
        copy(store.conninfo, owner.conninfo, tmp_path / "dump", "--no-owner", "--no-comments")
        assert_whole(owner.conninfo, store.conninfo, reader.name, expected, seal)
    assert reader.store()["loans"].explainer().feature_names == ["a", "b"]


def test_upgrade_mends_the_privileges_of_a_restore(store, url, empty_url, new_login, tmp_path):
    reader, outsider = (new_login(name, empty_url) for name in ("reader", "outsider"))
    furnish(store, reader.name)
    for kind in ("SCHEMAS", "TABLES"):
        query(empty_url, f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {outsider.name}")
    copy(url, empty_url, tmp_path / "dump", "--no-privileges")
    assert not CaseStore.upgrade(empty_url)
    assert rows(empty_url, _PROTECTION) == rows(url, _PROTECTION)
    assert list(reader.store()) == ["loans"]
    with pytest.raises(AccessError):
        outsider.store()


def test_a_dropped_role_leaves_no_number_in_a_dump(store, url, new_login):
    """On another server, that number can belong to someone else."""
    gone = new_login().name
    load(store, cases(0, 50))
    store.grant(gone, "loans")
    store.grant_auditor(gone)
    number = query(url, f"SELECT '{gone}'::regrole::oid")
    query(url, f"DROP OWNED BY {gone}; DROP ROLE {gone}")
    CaseStore.upgrade(url)
    tables = [f"--table=casestore_data.{name}" for name in ("policies", "duties")]
    assert str(number) not in dump(url, "--data-only", *tables).split()
