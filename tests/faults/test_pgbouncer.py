"""What could go wrong only when clients take turns on the server's sessions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from casestore import CaseStore
from tests.faults.pooler import POOL_SIZE
from tests.faults.support import assert_searches_are_exact, cases, load, make_older, nearest_ids

pytestmark = pytest.mark.pgbouncer

_LEFT_IN_SESSION = """SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT 'role' WHERE current_user <> session_user
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""


def test_a_store_is_set_up_used_and_upgraded_and_leaves_no_state(empty_url, pooled, new_login):
    url, group = pooled(empty_url), new_login().name
    with CaseStore(url) as store:
        loans = load(store, cases(0, 1500))
        load(store, cases(1400, 1600, seed=1))
        store.grant(group, "loans", where={"branch": "north"})
        loans.erase([3], purge=True)
        make_older(empty_url)
        assert CaseStore.upgrade(url)
        with CaseStore(url, role=group) as acting, ThreadPoolExecutor(8) as pool:
            explainers = [loans.explainer(algorithm="hnsw"), acting["loans"].explainer()]
            alone = list(map(nearest_ids, explainers))
            assert list(pool.map(nearest_ids, explainers * 40)) == alone * 40
        assert_searches_are_exact(store)
    with ExitStack() as every_session:
        for _ in range(POOL_SIZE):
            connection = every_session.enter_context(psycopg.connect(url))
            assert connection.execute(_LEFT_IN_SESSION).fetchall() == []


def test_analysts_who_share_a_login_get_their_own_results_by_ticket(store, pooled, new_login):
    analyst = new_login()
    load(store, cases(0, 300))
    store.grant(analyst.name, "loans")
    explainer = store["loans"].explainer()

    def ask(case):
        with psycopg.connect(pooled(analyst.conninfo), autocommit=True) as connection:
            call = "CALL casestore.explain_case('loans', %s)"
            [ticket] = connection.execute(call, [str(case)]).fetchone()
            read = "SELECT case_id::int FROM casestore.results(%s) ORDER BY rank"
            return [case_id for (case_id,) in connection.execute(read, [ticket])]

    with ThreadPoolExecutor(8) as pool:
        for case, found in enumerate(pool.map(ask, range(40))):
            assert found == [n.id for n in explainer.explain_case(case).neighbors]
