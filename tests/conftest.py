"""A real Postgres server for the session, and a fresh database with a store for each test."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import make_conninfo
from psycopg.sql import SQL, Identifier, Literal

from casestore import CaseStore
from casestore.db.embedded import EmbeddedServer
from tests.faults.pooler import pgbouncer

IMAGE = "pgvector/pgvector:pg18"
ON_REQUEST = {"browser": "Chromium", "pgbouncer": "PgBouncer", "full_disk": "a tmpfs mount"}

settings.register_profile(
    "casestore",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("casestore")


def pytest_addoption(parser):
    for marker, need in ON_REQUEST.items():
        parser.addoption(flag(marker), action="store_true", help=f"add the tests that need {need}")


def flag(marker):
    return "--" + marker.replace("_", "-")


def not_requested(config):
    return [marker for marker in ON_REQUEST if not config.getoption(marker)]


def pytest_collection_modifyitems(config, items):
    for marker in not_requested(config):
        left_out = [item for item in items if item.get_closest_marker(marker)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not session.exitstatus and reporter.stats.keys() & {"skipped", "xfailed"}:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if terminalreporter.stats.keys() & {"skipped", "xfailed"}:
        terminalreporter.write_line("A skipped test fails the run.", red=True)
    if markers := not_requested(config):
        needs = "; ".join(f"{ON_REQUEST[marker]} ({flag(marker)})" for marker in markers)
        terminalreporter.write_line(f"Left out unless asked for, the tests that need: {needs}.")


def docker_answers():
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False


class Server:
    """A superuser's connection string, and the databases and roles made through it."""

    def __init__(self, conninfo):
        self.conninfo = conninfo

    def run(self, statement, *names):
        with psycopg.connect(self.conninfo, autocommit=True) as connection:
            connection.execute(SQL(statement).format(*names))

    @contextmanager
    def database(self, template="template0"):
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run("CREATE DATABASE {} TEMPLATE {}", Identifier(name), Identifier(template))
        try:
            yield make_conninfo(self.conninfo, dbname=name)
        finally:
            self.run("DROP DATABASE {} WITH (FORCE)", Identifier(name))


class Login:
    """A real role without any right of its own."""

    def __init__(self, name, conninfo, cleanup, pooled):
        self.name, self.conninfo, self._cleanup, self._pooled = name, conninfo, cleanup, pooled

    def store(self, **options):
        return self._cleanup.enter_context(CaseStore(self._pooled(self.conninfo), **options))

    def connect(self, autocommit=True):
        connection = psycopg.connect(self.conninfo, autocommit=autocommit)
        self._cleanup.callback(connection.close)
        return connection


@pytest.fixture(scope="session")
def server():
    url = os.environ.get("CASESTORE_TEST_URL")
    if url and url != "embedded":
        yield Server(url)
    elif not url and docker_answers():
        from testcontainers.postgres import PostgresContainer

        container = PostgresContainer(IMAGE, driver=None)
        with container.with_command("postgres -c max_prepared_transactions=2"):
            yield Server(container.get_connection_url())
    else:
        with EmbeddedServer.temporary() as embedded:
            yield Server(embedded.conninfo)


@pytest.fixture(scope="session")
def pooled(server, pytestconfig):
    """Turns a connection string into the library's. With --pgbouncer, it leads through the pooler.

    The tests' own connections stay direct, since they set roles and the like for a session.
    """
    if not pytestconfig.getoption("pgbouncer"):
        yield lambda conninfo: conninfo
        return
    with pgbouncer(server.conninfo) as address:
        yield lambda conninfo: make_conninfo(conninfo, **address)


@pytest.fixture(scope="session")
def template(server):
    with server.database() as conninfo:
        CaseStore(conninfo).close()
        yield psycopg.conninfo.conninfo_to_dict(conninfo)["dbname"]


@pytest.fixture
def role_names(server):
    """Roles outlive databases, and can be dropped only after them."""
    names = []
    yield names
    for name in names:
        server.run("DROP ROLE IF EXISTS {}", Identifier(name))


@pytest.fixture
def empty_url(server, role_names):
    with server.database() as conninfo:
        yield conninfo


@pytest.fixture
def url(server, template, role_names):
    with server.database(template) as conninfo:
        yield conninfo


@pytest.fixture
def store(url, pooled):
    with CaseStore(pooled(url)) as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_store(server, template, pooled):
    """For tests that only add case sets of their own."""
    with server.database(template) as conninfo, CaseStore(pooled(conninfo)) as opened:
        yield opened


@pytest.fixture
def sql(url):
    """The owner's connection."""
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def new_login(server, role_names, url, pooled):
    """Creates a login; `database` is a connection string to use instead of this test's."""
    with ExitStack() as cleanup:

        def create(prefix="reader", database=url):
            name, password = f"{prefix}_{uuid.uuid4().hex[:8]}", uuid.uuid4().hex
            server.run("CREATE ROLE {} LOGIN PASSWORD {}", Identifier(name), Literal(password))
            role_names.append(name)
            conninfo = make_conninfo(database, user=name, password=password)
            return Login(name, conninfo, cleanup, pooled)

        yield create
