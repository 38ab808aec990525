"""Differentially private counts."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from casestore import AccessError, InputError
from tests.privacy.support import EXPLAIN, ROW, is_denied, refusal, rows, value

DECLARED = {
    "classes": ["good", "bad", "unheard of"],
    "ranges": {"income": (30_000, 70_000)},
    "categories": {"job": ["clerk", "nurse"]},
}
ARGUMENTS = """'loans', '{"income": 52000, "job": "clerk"}'"""
COUNT = f"CALL casestore.count_neighbors({ARGUMENTS}, 'good')"
REQUEST = f"""casestore.request_count({ARGUMENTS}, '"good"', 25, NULL)"""


@pytest.fixture
def counter(store, loans, new_login):
    def create(**terms):
        login = new_login()
        store.grant_aggregate(login.name, "loans", **DECLARED | terms)
        return login

    return create


def true_count(frame, row, k=25):
    gaps = (frame.income.clip(3e4, 7e4) - np.clip(row["income"], 3e4, 7e4)) / (4e4 / math.sqrt(12))
    squares = gaps**2 + 2 * (frame.job != row["job"])
    return sum(frame.outcome[np.argsort(squares.to_numpy(), kind="stable")[:k]] == "good")


def test_the_count_is_over_the_declared_space_and_follows_loads(store, frame, counter):
    loans = counter(epsilon=100, budget=1e4).store()["loans"]
    for row in (ROW, ROW | {"income": 1e30}, ROW | {"job": "pilot"}):
        assert loans.count_neighbors(row, "good") == true_count(frame, row)
    assert loans.count_neighbors(ROW, "unheard of") == 0
    store.load("loans", frame[:3].assign(loan=list("abc"), outcome="unheard of", **ROW))
    store["loans"].refit()
    assert loans.count_neighbors(ROW, "unheard of") == 3
    store["loans"].erase("a")
    assert loans.count_neighbors(ROW, "unheard of") == 2


def test_the_noise_is_two_sided_geometric_whatever_the_seed(frame, counter):
    # The draws cannot be seeded, so each bound is six standard errors wide.
    connection, draws = counter(budget=1e4).connect(), 2000
    tickets = rows(connection, f"SELECT setseed(0), {REQUEST} FROM generate_series(1, {draws})")
    read = "SELECT (facts -> 'count')::int FROM unnest(%s::int8[]) t, casestore.read_ticket(t)"
    noise = np.ravel(rows(connection, read, [t for _, t in tickets])) - true_count(frame, ROW)
    for size in range(-3, 4):
        chance = math.tanh(0.5) * math.exp(-abs(size))
        assert abs(np.mean(noise == size) - chance) < 6 * math.sqrt(chance / draws)
    assert noise.std() == pytest.approx(1.36, abs=0.21)


def test_the_budget_is_shared_exact_and_never_refunded(store, counter, new_login, sql):
    login, member = counter(epsilon=0.1, budget=0.7), new_login()
    sql.execute(f"GRANT {login.name} TO {member.name}")

    def count(store):
        try:
            return isinstance(store["loans"].count_neighbors(ROW, "good"), int)
        except AccessError:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(count, [login.store(), member.store()] * 6)) == 7
    store.revoke(login.name)
    store.grant_aggregate(login.name, "loans", **DECLARED, epsilon=0.1, budget=0.8)
    connection = login.connect()
    assert isinstance(value(connection, COUNT), int)
    assert "used up" in refusal(connection, COUNT)["message_primary"]
    assert len(store.audit_log(action="count")) == 8


def test_a_rollback_refunds_only_an_unseen_answer_and_rereading_draws_no_more(counter):
    connection = counter(epsilon=0.01, budget=0.01).connect()
    read = "SELECT facts FROM casestore.read_ticket(%s)"
    with connection.transaction(force_rollback=True):
        assert rows(connection, read, value(connection, f"SELECT {REQUEST}")) == []
    with connection.transaction(force_rollback=True):
        assert refusal(connection, COUNT)["sqlstate"] == "2D000"
    ticket = value(connection, f"SELECT {REQUEST}")
    [answer] = {str(rows(connection, read, ticket)) for _ in range(5)}
    assert answer.startswith("[({'count': ")
    assert value(connection, "SELECT budget_left FROM casestore.case_sets") == 0


def test_nothing_but_the_count_is_visible(counter, sql):
    login = counter(budget=5)
    connection, loans = login.connect(), login.store()["loans"]
    ticket = value(connection, f"SELECT {REQUEST}")
    [row] = rows(connection, "SELECT * FROM casestore.read_ticket(%s)", ticket)
    assert [part for part in row if part] == ["good", {"count": row[-1]["count"]}]
    for view in ("casestore.spaces", "casestore.recent_neighbors", "casestore_cases.loans"):
        assert rows(connection, f"TABLE {view}") == []
    assert value(connection, "SELECT cases FROM casestore.case_sets") is None
    for statement in (
        EXPLAIN,
        "CALL casestore.explain_case('loans', 'L-1')",
        "CALL casestore.open_cases('loans')",
        "SELECT casestore.open_space('loans', '')",
        COUNT.replace("'good'", "'good', k => 101"),
    ):
        assert is_denied(connection, statement)
    for attempt in (loans.__len__, loans.explainer, loans.cases):
        with pytest.raises(AccessError):
            attempt()
    with pytest.raises(InputError, match="not a declared class"):
        loans.count_neighbors(ROW, "other")
    assert "aggregate-only" in refusal(sql, COUNT)["message_primary"]


def test_the_rows_read_do_not_depend_on_the_query(counter):
    connection, read = counter(budget=10).connect(), []
    total = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relname = 'points'"""
    with connection.transaction():
        for income in ("52000", "1", "null"):
            before = value(connection, total)
            connection.execute(f"SELECT {REQUEST.replace('52000', income)}")
            read.append(value(connection, total) - before)
    assert read == [120] * 3


@pytest.mark.parametrize(
    "terms",
    [
        {"budget": 0.5},
        {"budget": math.inf},
        {"budget": 1, "epsilon": 0},
        {"budget": 1, "classes": []},
        {"budget": 1, "ranges": {"income": (5, 5)}},
        {"budget": 1, "ranges": {"job": (0, 1)}},
        {"budget": 1, "ranges": {"patient": (0, 1)}},
    ],
)
def test_bad_terms_are_refused(store, counter, terms):
    with pytest.raises(InputError):
        counter(**terms)
    assert store.grants().empty
