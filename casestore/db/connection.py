"""Connections to a store, whether it is a server or a folder."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus

from casestore.db.embedded import EmbeddedServer
from casestore.db.parameters import register_dumpers
from casestore.db.translate import translated
from casestore.errors import InputError, InputTypeError, ServerError

Connection = psycopg.Connection[tuple[Any, ...]]
Location = str | os.PathLike[str]

_MOST_IDLE = 8
_URL = re.compile(r"([a-zA-Z][\w+.-]*):/+(.*)", re.DOTALL)
_KEYWORDS = re.compile(r"\s*(host|hostaddr|dbname|user|password|port|service)\s*=")


class Database:
    """Lends out connections, to any thread, and replaces those that died or crossed a fork."""

    def __init__(self, location: Location | EmbeddedServer, role: str | None = None) -> None:
        self.role = role
        self.server: EmbeddedServer | None = None
        self._idle: deque[Connection] = deque()
        self._inherited: list[Connection] = []
        self._process = os.getpid()
        self._closed = False
        if isinstance(location, EmbeddedServer):
            self.server = location
        elif conninfo := _server_conninfo(location):
            self._conninfo = conninfo
        else:
            self.server = EmbeddedServer.open(Path(location))

    @property
    def conninfo(self) -> str:
        return self.server.conninfo if self.server else self._conninfo

    @property
    def label(self) -> str:
        """Where the store is, without the password."""
        if self.server:
            return str(self.server.folder)
        parts = conninfo_to_dict(self._conninfo)
        shown = {key: parts[key] for key in ("host", "port", "dbname", "user") if parts.get(key)}
        return " ".join(f"{key}={value}" for key, value in shown.items())

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run one statement and commit it."""
        if self.role:
            with self.transaction() as connection:
                return fetch(connection, sql, parameters)
        connection = self._take()
        try:
            return fetch(connection, sql, parameters)
        except psycopg.Error as error:
            raise translated(error) from None
        finally:
            self._give_back(connection)

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        return self.query(sql, parameters)[0][0]

    @contextmanager
    def session(self) -> Iterator[Connection]:
        """A connection outside any transaction, on which `role` is not set."""
        connection = self._take()
        try:
            yield connection
        except psycopg.Error as error:
            raise translated(error) from None
        finally:
            self._give_back(connection)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits at the end. Raising `psycopg.Rollback` inside undoes it quietly."""
        with self.session() as connection, connection.transaction():
            if self.role:
                # For this transaction only, since a pooler may hand the session to someone else.
                connection.execute("SELECT set_config('role', %s, true)", [self.role])
            yield connection

    def connect(self) -> Connection:
        """A new connection, which the caller closes."""
        try:
            try:
                return _connect(self.conninfo)
            except psycopg.OperationalError:
                if self.server is None:
                    raise
                self.server.ensure_running()
                return _connect(self.conninfo)
        except psycopg.Error as error:
            cause = " ".join(str(error).partition("\n")[0].split())
            raise ServerError(
                f"Cannot connect to {self.label}: {cause}. Check the address and the login, and "
                "that the server is running."
            ) from None

    def close(self) -> None:
        self._closed = True
        self._leave_parents_connections()
        while self._idle:
            self._idle.pop().close()
        if self.server:
            self.server.close()

    def _leave_parents_connections(self) -> None:
        if self._process != os.getpid():
            # Using or even closing them would disturb the parent's sessions.
            self._inherited += self._idle
            self._idle, self._process = deque(), os.getpid()

    def _take(self) -> Connection:
        if self._closed:
            raise ServerError("The store is closed. Open it again, or stay inside its with block.")
        self._leave_parents_connections()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self.connect()
            try:
                # A server that went away leaves a farewell message, then the end of the stream.
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
            except psycopg.OperationalError:
                connection.close()
            else:
                return connection

    def _give_back(self, connection: Connection) -> None:
        is_clean = connection.pgconn.transaction_status == TransactionStatus.IDLE
        if is_clean and not self._closed and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()


def fetch(
    connection: Connection, sql: str, parameters: Sequence[Any] = ()
) -> list[tuple[Any, ...]]:
    cursor = connection.execute(sql, parameters, binary=True)
    return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def fetch_value(connection: Connection, sql: str, parameters: Sequence[Any] = ()) -> Any:
    return fetch(connection, sql, parameters)[0][0]


def _connect(conninfo: str) -> Connection:
    # Older versions of PgBouncer reject prepared statements.
    connection = psycopg.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="utf8",
        fallback_application_name="casestore",
    )
    # A writer must see what the one before it committed while it waited for the lock.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    register_dumpers(connection.adapters)
    return connection


def _server_conninfo(location: Location) -> str | None:
    """None for a folder. No message here quotes the location, which may hold a password."""
    if not isinstance(location, str | os.PathLike):
        raise InputTypeError(
            f"A store is a folder or a postgresql:// URL, not a {type(location).__name__}."
        )
    text = os.fspath(location)
    url = _URL.fullmatch(text.strip())
    if url and len(url[1]) > 1:  # one letter is a Windows drive
        if url[1].lower().partition("+")[0] not in ("postgres", "postgresql"):
            raise InputError(f"A store is a folder or a postgresql:// URL, not a {url[1]}:// one.")
        text = "postgresql://" + text.strip().partition(":")[2].removeprefix("/").removeprefix("/")
        login, at, _ = text.removeprefix("postgresql://").rpartition("@")
        if at and ":" in login.partition("?")[0] and "=" not in login and re.search("[@/?]", login):
            raise InputError(
                "Percent-encode the @, / or ? in the URL's password, such as %40 for @."
            )
    elif not _KEYWORDS.match(text):
        return None
    try:
        settings = conninfo_to_dict(text)
    except psycopg.Error:
        raise InputError(
            "The store's URL is malformed. Write postgresql://user:password@host:5432/database, "
            "and percent-encode special characters."
        ) from None
    return make_conninfo(text, connect_timeout=settings.get("connect_timeout", 10))
