"""Setting up and upgrading a store, in one transaction."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from psycopg.sql import SQL, Identifier

from casestore import __version__
from casestore.db import code
from casestore.db.connection import Connection, Database, Location, fetch, fetch_value
from casestore.db.parameters import TypeIds
from casestore.db.version import StoreVersion, read_type_ids
from casestore.errors import AccessError, InputError, ServerError

_SCHEMAS = (
    "casestore", "casestore_cases", "casestore_data", "casestore_graphs", "casestore_internal",
)  # fmt: skip
_HAS_NO_STORE = """SELECT NOT EXISTS (SELECT FROM pg_proc
    WHERE proname = 'version' AND pronamespace = to_regnamespace('casestore')
        AND to_regnamespace('casestore_data') IS NOT NULL)"""
# Signatures can change, and an obsolete definer function must not stay callable. What a user's
# view is built on stays, to be replaced in place.
_DROP_CODE = """
    DROP SCHEMA IF EXISTS casestore_internal CASCADE;
    DO $$
    DECLARE
        statement text;
    BEGIN
        FOR statement IN
            (SELECT 'DROP VIEW ' || oid::regclass FROM pg_class WHERE relkind = 'v'
                AND relnamespace IN ('casestore'::regnamespace, 'casestore_cases'::regnamespace)
            ORDER BY oid DESC)
            UNION ALL
            SELECT 'DROP ROUTINE ' || oid::regprocedure FROM pg_proc
            WHERE pronamespace = 'casestore'::regnamespace
        LOOP
            BEGIN
                EXECUTE statement;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
    END $$"""
_ALEMBIC = threading.Lock()  # it keeps the running migration in module globals


def create(database: Database) -> TypeIds:
    """Set up a store in a database that had none a moment ago."""
    upgrade(database)
    if (type_ids := read_type_ids(database)) is None:
        raise ServerError(
            f"The store in {database.label} has lost its tables or pgvector. Restore a backup."
        )
    return type_ids


def upgrade(database: Database) -> bool:
    """Bring the store up to date, or create it. Returns whether it was older or absent."""
    with _ALEMBIC, _migrating(database) as (connection, raw):
        if fetch_value(raw, _HAS_NO_STORE):
            _create_schemas(raw)
        elif not _needs_upgrade(raw):
            return False
        vector_schema = _use_pgvector(raw)
        views = _views(raw)
        raw.execute(_DROP_CODE)
        dropped = views - _views(raw)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
        command.upgrade(config, "head")
        _apply_code(raw, vector_schema)
        if lost := dropped - _views(raw):
            raise InputError(
                f"The upgrade would drop {', '.join(sorted(lost))}. Keep your own views out of the "
                "store's schemas, and build none on casestore_internal. Then upgrade again."
            )
    return True


def _views(raw: Connection) -> set[str]:
    sql = """SELECT format('%%s.%%I', relnamespace::regnamespace, relname) FROM pg_class
        WHERE relkind IN ('v', 'm')"""
    return {name for (name,) in fetch(raw, sql)}


@contextmanager
def migration_connection(location: Location) -> Iterator[sa.Connection]:
    """For the alembic command, on a store that exists."""
    with closing(Database(location)) as database, _migrating(database) as (connection, raw):
        _use_pgvector(raw)
        yield connection


@contextmanager
def _migrating(database: Database) -> Iterator[tuple[sa.Connection, Any]]:
    def connect() -> Connection:
        connection = database.connect()
        connection.autocommit = False
        return connection

    engine = sa.create_engine(
        "postgresql+psycopg://", creator=connect, poolclass=sa.NullPool, use_native_hstore=False
    )
    try:
        with engine.begin() as connection:
            raw: Any = connection.connection.driver_connection
            if database.role:
                raw.execute("SELECT set_config('role', %s, true)", [database.role])
            raw.execute("SELECT pg_advisory_xact_lock(hashtext('casestore upgrade'))")
            yield connection, raw
    except psycopg.Error as error:
        raise database.translated(error) from None
    except sa.exc.DBAPIError as error:
        raise database.translated(cast(psycopg.Error, error.orig)) from None


def _migrations() -> Path:
    # A wheel has the folder inside the package; a checkout has it alongside.
    package = Path(__file__).parents[1]
    inside = package / "migrations"
    return inside if inside.is_dir() else package.parent / "migrations"


def _needs_upgrade(raw: Connection) -> bool:
    version = StoreVersion(*fetch(raw, "SELECT * FROM casestore.version()")[0])
    if version.is_current:
        if version.is_owner:
            # A restore can lose privileges, or add the target database's default ones.
            raw.execute("SELECT casestore_internal.apply_privileges(NULL)")
        return False
    version.refuse_if_newer()
    if not version.is_owner:
        raise AccessError("Only the store's owner can upgrade it.")
    # A superuser must not end up owning the definer functions.
    raw.execute(
        """SELECT set_config('role', pg_get_userbyid(nspowner), true) FROM pg_namespace
        WHERE nspname = 'casestore'"""
    )
    return True


def _create_schemas(raw: Connection) -> None:
    [(release, encoding, may_create, taken)] = fetch(
        raw,
        """SELECT current_setting('server_version_num')::integer / 10000,
            current_setting('server_encoding'),
            has_database_privilege(current_database(), 'CREATE'),
            (SELECT min(nspname::text) FROM pg_namespace WHERE nspname = ANY (%s))""",
        [list(_SCHEMAS)],
    )
    if release < 16:
        raise ServerError(f"The server runs Postgres {release}; casestore needs 16 or later.")
    if encoding != "UTF8":
        raise ServerError(f"The database's encoding is {encoding}. Use one with ENCODING 'UTF8'.")
    if taken:
        raise InputError(
            f"The database has a schema named {taken} that is not a store. Rename or drop it, or "
            "use another database."
        )
    if not may_create:
        raise AccessError(
            "The database has no store yet, and this login may not create schemas in it. Open it "
            "once as the role that is to own the store, which needs CREATE on the database."
        )
    if not fetch(raw, "SELECT 1 FROM pg_extension WHERE extname = 'vector'"):
        _create_pgvector(raw)
    for schema in _SCHEMAS:
        raw.execute(SQL("CREATE SCHEMA {}").format(Identifier(schema)))


def _create_pgvector(raw: Connection) -> None:
    try:
        raw.execute("CREATE EXTENSION vector")
    except psycopg.errors.InsufficientPrivilege:
        raise ServerError(
            "The database lacks pgvector, and this login may not add it. Ask an administrator to "
            "run CREATE EXTENSION vector in it."
        ) from None
    except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile):
        raise ServerError(
            "pgvector is not installed on the server. Install it there, version 0.7 or later, or "
            "use a folder as the store."
        ) from None


def _use_pgvector(raw: Connection) -> str:
    """Puts its schema on this transaction's search path, and returns the quoted name."""
    [(schema, release, usable)] = fetch(
        raw,
        """SELECT extnamespace::regnamespace::text, extversion,
            has_schema_privilege(extnamespace, 'USAGE')
        FROM pg_extension WHERE extname = 'vector'""",
    )
    if [int(part) for part in release.split(".")[:2]] < [0, 7]:
        raise ServerError(
            f"The database has pgvector {release}; casestore needs 0.7 or later. Install it on the "
            "server and run ALTER EXTENSION vector UPDATE."
        )
    if "%" in schema or "$" in schema:  # the name goes into function bodies and format strings
        raise ServerError(
            f"pgvector is in the schema {schema}. Move it to one without % or $ in its name, with "
            "ALTER EXTENSION vector SET SCHEMA."
        )
    if not usable:
        raise AccessError(f"This login cannot use pgvector. Grant it USAGE on the schema {schema}.")
    raw.execute("SELECT set_config('search_path', %s, true)", [schema])
    return str(schema)


def _apply_code(raw: Connection, vector_schema: str) -> None:
    raw.execute(
        """SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL check_function_bodies = off;
        CREATE SCHEMA casestore_internal"""
    )
    raw.execute(code.script(vector_schema))
    raw.execute(
        """INSERT INTO casestore_data.settings (secret, package_version, sql_digest)
        VALUES (%s, %s, %s) ON CONFLICT (only_row) DO UPDATE
        SET package_version = excluded.package_version, sql_digest = excluded.sql_digest""",
        [secrets.token_bytes(32), __version__, code.digest()],
    )
    raw.execute(
        """SELECT casestore_internal.define_case_view(id) FROM casestore_data.case_sets;
        SELECT casestore_internal.apply_privileges(NULL)"""
    )
