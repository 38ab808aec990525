"""How the server is configured, whatever the environment says."""

import psycopg
import pytest

from casestore.db.embedded import EmbeddedServer, settings
from tests.embedded.support import query


def test_a_folder_is_durable_and_only_a_temporary_one_is_not(embedded):
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "full_page_writes": "on",
        "server_encoding": "UTF8",
        "timezone": "UTC",
        "jit": "off",
        "wal_level": "minimal",
        "max_prepared_transactions": "2",
    }
    assert {name: query(embedded.conninfo, f"SHOW {name}") for name in expected} == expected
    assert query(embedded.conninfo, "SELECT 'Z' < 'a'")
    with EmbeddedServer.temporary() as temporary:
        assert query(temporary.conninfo, "SHOW fsync") == "off"


def test_alter_system_tunes_the_server_but_cannot_open_a_port(embedded, folder):
    query(embedded.conninfo, "ALTER SYSTEM SET shared_buffers = '48MB'")
    query(embedded.conninfo, "ALTER SYSTEM SET listen_addresses = 'localhost'")
    embedded.close()
    with EmbeddedServer.open(folder) as server:
        assert query(server.conninfo, "SHOW shared_buffers") == "48MB"
        assert query(server.conninfo, "SHOW listen_addresses") == ""


def test_variables_meant_for_another_server_are_ignored(monkeypatch, tmp_path):
    variables = {
        "PGHOST": str(tmp_path),
        "PGHOSTADDR": "not an address",
        "PGPORT": "1",
        "PGDATA": str(tmp_path),
        "PGUSER": "someone",
        "PGDATABASE": "something",
        "PGOPTIONS": "-c no_such_setting=1",
        "PGSSLMODE": "verify-full",
        "PGSSLROOTCERT": "system",
        "PGSSLCERTMODE": "require",
        "PGSSLNEGOTIATION": "direct",
        "PGGSSENCMODE": "require",
        "PGCHANNELBINDING": "require",
        "PGREQUIREAUTH": "scram-sha-256",
        "PGREQUIREPEER": "someone",
        "PGTARGETSESSIONATTRS": "standby",
        "PGCLIENTENCODING": "LATIN1",
        "LC_ALL": "xx_XX",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with EmbeddedServer.temporary() as server:
        assert query(server.conninfo, "SELECT '雪'") == "雪"


def test_the_log_holds_no_values_and_stays_small(embedded, folder):
    log = folder / "server.log"
    with psycopg.connect(embedded.conninfo, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (name text PRIMARY KEY)")
        connection.execute("DO $$ BEGIN RAISE WARNING 'Jane Doe'; END $$")
        for statement in ("SELECT %s::text::int", "INSERT INTO t SELECT %s FROM pg_class"):
            with pytest.raises(psycopg.DatabaseError, match="Jane Doe"):
                connection.execute(statement, ["Jane Doe"])
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 'Jane Doe', pg_terminate_backend(pg_backend_pid())")
    embedded.close()
    assert "Jane" not in log.read_text()

    log.write_text("old\n" * 100_000)
    EmbeddedServer.open(folder).close()
    assert log.stat().st_size < 10_000


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "268435456"}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "268435456"}),
    ],
)
def test_memory_is_limited_by_any_enclosing_cgroup(tmp_path, membership, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert settings.memory_limit(tmp_path) == 256 * 2**20


def test_a_small_container_gets_small_buffers_and_does_without_dev_shm(monkeypatch):
    monkeypatch.setattr(settings, "memory_limit", lambda: 512 * 2**20)
    monkeypatch.setattr(settings, "_has_small_shm", lambda: True)
    with EmbeddedServer.temporary() as server:
        assert query(server.conninfo, "SHOW shared_buffers") == "128MB"
        assert query(server.conninfo, "SHOW dynamic_shared_memory_type") == "sysv"
