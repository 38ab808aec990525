"""Ctrl-C, restarts and lost connections, after which the same objects go on working."""

import os
import signal

import psycopg
import pytest

from casestore import CaseStore, ServerError
from tests.embedded.support import query, server_pids, wait_until
from tests.faults.support import (
    FEATURES,
    cases,
    kill_server,
    load,
    locked,
    nearest_ids,
    sessions,
    wait_for_blocked,
)

CALLS = {
    "search": lambda _, explainer: nearest_ids(explainer),
    "batch": lambda _, explainer: explainer.explain_batch(
        cases(0, 200)[FEATURES], predictions=[0] * 200
    ),
    "load": lambda store, _: load(store, cases(300, 400)),
}


def interrupted(url, call, barrier):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with CaseStore(url) as store:
        explainer = store["loans"].explainer(n_jobs=2)
        with pytest.raises(KeyboardInterrupt):
            CALLS[call](store, explainer)
        barrier.wait()
        return len(store["loans"]), nearest_ids(explainer)


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_stops_the_work_on_the_server_too(call, store, url, fork):
    expected = nearest_ids(load(store, cases(0, 300)).explainer())
    audited = len(store.audit_log())
    barrier = fork.context.Barrier(2, timeout=20)
    with locked(url, "audit"):
        child = fork(interrupted, url, call, barrier)
        wait_for_blocked(url, 2 if call == "batch" else 1)
        os.kill(child.process.pid, signal.SIGINT)
        wait_until(lambda: not sessions(url, "state <> 'idle'"), 20)
        barrier.wait()
    assert child.result() == (300, expected)
    assert len(store.audit_log()) == audited + 1


def test_the_next_call_restarts_a_killed_server(folder):
    with CaseStore(folder) as store:
        explainer = load(store, cases(0, 300)).explainer()
        expected = nearest_ids(explainer)
        kill_server(store.conninfo)
        assert nearest_ids(explainer) == expected
        assert len(store.audit_log(action="explain")) == 2


def test_the_next_call_reconnects_after_a_restart_by_someone_else(folder):
    with CaseStore(folder) as first:
        store = CaseStore(first.conninfo)
        explainer = load(store, cases(0, 300)).explainer()
        expected = nearest_ids(explainer)
    with store:
        with pytest.raises(ServerError, match="Cannot connect"):
            nearest_ids(explainer)
        with CaseStore(folder):
            assert nearest_ids(explainer) == expected
        with CaseStore(folder):
            assert nearest_ids(explainer) == expected


def test_a_connection_that_an_administrator_ended_is_replaced(url):
    with CaseStore(url) as store:
        loans = load(store, cases(0, 50))
        ended = query(
            url,
            """SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'casestore'""",
        )
        assert ended
        assert len(loans) == 50


def test_a_closed_store_says_so(store):
    explainer = load(store, cases(0, 50)).explainer()
    store.close()
    with pytest.raises(ServerError, match="closed"):
        nearest_ids(explainer)


def test_a_store_closes_while_its_server_recovers_from_a_crash(folder):
    for size in (2000, 4000, 6000):
        with CaseStore(folder) as store:
            load(store, cases(0, size))
            with psycopg.connect(store.conninfo) as connection:
                os.kill(connection.info.backend_pid, signal.SIGKILL)
                connection.close()
            wait_until(lambda: "reinitializing" in (folder / "server.log").read_text())
        assert not server_pids(store.conninfo)
        (folder / "server.log").unlink()
    with CaseStore(folder) as store:
        assert len(store["loans"]) == size
