"""Connections to a store, whether it is a server or a folder."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from casestore.db.embedded import EmbeddedServer
from casestore.db.location import Location, server_conninfo, without_secrets
from casestore.db.parameters import register_dumpers
from casestore.db.translate import is_lost, translated
from casestore.errors import CaseStoreError, ServerError

_MOST_IDLE = 8
_MOST_KEPT_ROWS = 1000

Connection = psycopg.Connection[tuple[Any, ...]]


class Database:
    """Lends out connections, to any thread, and replaces those that died or crossed a fork."""

    def __init__(self, location: Location | EmbeddedServer, role: str | None = None) -> None:
        self.role = role
        self.server: EmbeddedServer | None = None
        #: Whether even one statement needs the role or isolation level that `transaction` sets.
        self._needs_transaction = bool(role)
        self._idle: deque[Connection] = deque()
        self._borrowers: dict[Connection, int] = {}
        #: One for each frequent statement, since a cursor keeps its adapters for the next run. On
        #: the connection they would form a cycle, which keeps a dropped store's sessions open.
        self._cursors: dict[Connection, dict[str, psycopg.Cursor[tuple[Any, ...]]]] = {}
        self._inherited: list[Connection] = []
        self._process = os.getpid()
        self._closed = False
        if isinstance(location, EmbeddedServer):
            self.server = location
        elif conninfo := server_conninfo(location):
            self._conninfo = conninfo
        else:
            self.server = EmbeddedServer.open(Path(location))

    @property
    def conninfo(self) -> str:
        return self.server.conninfo if self.server else self._conninfo

    @property
    def label(self) -> str:
        """Where the store is, without the password."""
        return str(self.server.folder) if self.server else without_secrets(self._conninfo)

    def query(
        self, sql: str, parameters: Sequence[Any] = (), *, frequent: bool = False
    ) -> list[tuple[Any, ...]]:
        """Run one statement and commit it. A `frequent` one is set up once per connection."""
        run = self._fetch_again if frequent else fetch
        if self._needs_transaction:
            with self.transaction() as connection:
                return run(connection, sql, parameters)
        connection = self._take()
        try:
            return run(connection, sql, parameters)
        except psycopg.Error as error:
            raise self.translated(error) from None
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
            raise self.translated(error) from None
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

    def translated(self, error: psycopg.Error) -> CaseStoreError:
        # A server that cannot write its log stops, and tells most of its clients nothing.
        if self.server and is_lost(error) and self.server.is_short_of_space():
            return ServerError(
                f"The server of {self.label} stopped, and its disk is full. Any change under way "
                "was kept whole or not at all. Free some space and try again."
            )
        return translated(error)

    def interrupt(self, threads: Collection[int]) -> None:
        """Cancel the statements that these threads wait for. Ctrl-C reaches only the main one."""
        for connection, thread in self._borrowers.copy().items():
            # Once off the list it is never lent again, so no one else's statement is hit.
            if thread in threads and self._borrowers.pop(connection, None) is not None:
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=5)

    def close(self) -> None:
        self._closed = True
        self._leave_parents_connections()
        while self._idle:
            self._discard(self._idle.pop())
        if self.server:
            self.server.close()

    def _leave_parents_connections(self) -> None:
        if self._process != os.getpid():
            # Using or even closing them would disturb the parent's sessions.
            self._inherited += [*self._idle, *self._borrowers]
            self._idle, self._borrowers, self._process = deque(), {}, os.getpid()

    def _take(self) -> Connection:
        if self._closed:
            raise ServerError("The store is closed. Open it again, or stay inside its with block.")
        self._leave_parents_connections()
        connection = self._live_connection()
        self._borrowers[connection] = threading.get_ident()
        return connection

    def _live_connection(self) -> Connection:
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
                self._discard(connection)
            else:
                return connection

    def _give_back(self, connection: Connection) -> None:
        was_interrupted = self._borrowers.pop(connection, None) is None
        is_clean = connection.pgconn.transaction_status == TransactionStatus.IDLE
        if is_clean and not (was_interrupted or self._closed) and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            self._discard(connection)

    def _discard(self, connection: Connection) -> None:
        self._cursors.pop(connection, None)
        connection.close()

    def _fetch_again(
        self, connection: Connection, sql: str, parameters: Sequence[Any]
    ) -> list[tuple[Any, ...]]:
        cursors = self._cursors.setdefault(connection, {})
        if sql not in cursors:
            cursors[sql] = connection.cursor(binary=True)
        rows = cursors[sql].execute(sql, parameters, prepare=True).fetchall()
        if len(rows) > _MOST_KEPT_ROWS:
            del cursors[sql]  # it would hold them until its next run
        return rows


def fetch(
    connection: Connection, sql: str, parameters: Sequence[Any] = ()
) -> list[tuple[Any, ...]]:
    cursor = connection.execute(sql, parameters, binary=True)
    return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def fetch_value(connection: Connection, sql: str, parameters: Sequence[Any] = ()) -> Any:
    return fetch(connection, sql, parameters)[0][0]


def _connect(conninfo: str) -> Connection:
    connection = Connection.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="utf8",
        fallback_application_name="casestore",
    )
    # A writer must see what the one before it committed while it waited for the lock.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    register_dumpers(connection.adapters)
    # A pooler announces a process id of its own, and its sessions must hold no prepared statement.
    if fetch_value(connection, "SELECT pg_catalog.pg_backend_pid()") == connection.info.backend_pid:
        connection.prepare_threshold = sys.maxsize  # only those that ask for it
    return connection
