"""A change that is cut short, by the death of its client or its server, is whole or absent."""

import functools
import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import psycopg
import pytest

from casestore import CaseStore, ServerError
from casestore.db import code
from tests.embedded.support import query, wait_until
from tests.faults.support import (
    assert_searches_are_exact,
    cases,
    kill_server,
    load,
    locked,
    make_older,
    rows,
    sessions,
    wait_for_blocked,
)

ERASED = list(range(0, 1500, 7))
CHANGES = {
    "first load": lambda store, _: load(store, cases(0, 1200, seed=1), "more"),
    "later load": lambda store, _: load(store, cases(1200, 2400, seed=1)),
    "space build": lambda store, _: store["loans"].explainer(metric="manhattan"),
    "erasure": lambda store, _: store["loans"].erase(ERASED, purge=True),
    "upgrade": lambda _, location: CaseStore.upgrade(location),
}
_STATE = [
    "SELECT name, size, version, last_key FROM casestore_data.case_sets ORDER BY 1",
    """SELECT md5(string_agg(ROW(key, id, retired_in, numbers)::text, '' ORDER BY key))
    FROM casestore_data.cases GROUP BY case_set ORDER BY 1""",
    "SELECT name, size, covered_through FROM casestore_data.spaces ORDER BY 1, 2",
    "SELECT count(*) FROM casestore_data.points",
    "SELECT count(*) FROM casestore_data.tombstones",
    "SELECT count(*) FROM casestore_data.loads",
    "SELECT sum(cardinality(keys)) FROM casestore_data.strips",
    "SELECT viewname FROM pg_views WHERE schemaname LIKE 'casestore%' ORDER BY 1",
    "SELECT count(*) FROM pg_proc WHERE pronamespace = 'casestore_internal'::regnamespace",
    "SELECT count(*) FROM pg_trigger WHERE tgname = 'append_only'",
    "SELECT package_version FROM casestore_data.settings",
    """SELECT DISTINCT action, case_set FROM casestore_data.audit
    WHERE action IN ('load', 'update', 'erase') ORDER BY 1, 2""",
]


def state(conninfo):
    with psycopg.connect(conninfo) as connection:
        return [connection.execute(statement).fetchall() for statement in _STATE]


@contextmanager
def round_trips(before_each):
    """Every exchange with the server, BEGIN, COPY and COMMIT included, goes through `wait`."""
    wait, numbers = psycopg.Connection.wait, itertools.count()

    def counted(*arguments, **options):
        before_each(next(numbers))
        return wait(*arguments, **options)

    with mock.patch.object(psycopg.Connection, "wait", counted):
        yield numbers


def prepare(store):
    load(store, cases(0, 1500))
    query(store.conninfo, "UPDATE casestore_data.settings SET package_version = '0.0.1'")
    return state(store.conninfo)


def run(location, change, point=None, victim=None):
    """Returns the number of round trips. The victim dies before the one numbered `point`."""

    def strike(number):
        if number == point and victim == "client":
            os.kill(os.getpid(), signal.SIGKILL)
        elif number == point:
            kill_server(store.conninfo)

    with CaseStore(location) as store:
        if change == "upgrade":
            make_older(store.conninfo)
        with round_trips(strike) as numbers:
            CHANGES[change](store, location)
        return next(numbers)


def check(location, conninfo, allowed):
    # An upgrade that was undone must have left the old functions working, so they are searched.
    query(conninfo, f"UPDATE casestore_data.settings SET sql_digest = '{code.digest()}'")
    with CaseStore(location) as store:
        assert state(conninfo) in allowed
        for name in store:
            assert_searches_are_exact(store, name)


@pytest.fixture(scope="module")
def rehearse(server, template):
    """The points at which to cut a change short, and the state that it reaches if left alone."""

    @functools.cache
    def rehearsal(change):
        with server.database(template) as url:
            with CaseStore(url) as store:
                prepare(store)
            total = run(url, change)
            return [total * fifths // 5 for fifths in (1, 2, 3, 4)] + [total - 1], state(url)

    return rehearsal


@pytest.mark.parametrize("change", CHANGES)
def test_a_killed_client_leaves_all_or_nothing(change, url, rehearse, fork):
    points, after = rehearse(change)
    with CaseStore(url) as store:
        before = prepare(store)
    assert before != after
    for point in points:
        child = fork(run, url, change, point, "client").process
        child.join(120)
        assert child.exitcode == -signal.SIGKILL or state(url) == after
        wait_until(lambda: not sessions(url))
        check(url, url, [before, after])
    run(url, change)
    check(url, url, [after])


@pytest.mark.parametrize("change", CHANGES)
def test_a_killed_server_leaves_all_or_nothing(change, folder, rehearse):
    points, after = rehearse(change)
    with CaseStore(folder) as store:
        before, errors = prepare(store), []
        for point in points:
            try:
                run(folder, change, point, "server")
            except ServerError as error:
                errors.append(str(error))
            assert "loans" in store  # which starts the server again
            check(folder, store.conninfo, [before, after])
        assert errors
        assert all("connection to the server was lost" in error for error in errors)
        run(folder, change)
        kill_server(store.conninfo)
        assert "loans" in store
        check(folder, store.conninfo, [after])


# An erasure is one statement, which writes to these in turn.
ERASED_FROM = ["tombstones", "points", "blocks", "strips", "saved_explanations"]


def erase(location):
    with CaseStore(location) as store:
        store["loans"].erase(ERASED)


def test_a_server_killed_in_the_middle_of_an_erasure_erases_nothing(folder):
    with CaseStore(folder) as store, ThreadPoolExecutor(1) as pool:
        before = prepare(store)
        for table in ERASED_FROM:
            with locked(store.conninfo, table):
                erasure = pool.submit(erase, folder)
                wait_for_blocked(store.conninfo)
                kill_server(store.conninfo)
            with pytest.raises(ServerError, match="whole or not at all"):
                erasure.result()
            assert len(store["loans"]) == 1500
            check(folder, store.conninfo, [before])


def test_a_client_killed_in_the_middle_of_an_erasure_leaves_all_or_nothing(url, rehearse, fork):
    with CaseStore(url) as store:
        before = prepare(store)
    with locked(url, "blocks"):
        child = fork(erase, url)
        wait_for_blocked(url)
        child.kill()
    wait_until(lambda: not sessions(url))
    check(url, url, [before, rehearse("erasure")[1]])


def set_up(url, point):
    with round_trips(lambda number: number == point and os.kill(os.getpid(), signal.SIGKILL)):
        CaseStore(url).close()


def test_a_client_killed_while_it_sets_up_a_store_leaves_an_empty_database(empty_url, fork):
    for point in (18, 30, 50):
        child = fork(set_up, empty_url, point).process
        child.join(120)
        assert child.exitcode == -signal.SIGKILL
        assert not rows(empty_url, "SELECT 1 FROM pg_namespace WHERE nspname LIKE 'casestore%'")
    with CaseStore(empty_url) as store:
        load(store, cases(0, 100))
        assert_searches_are_exact(store)
