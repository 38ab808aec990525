"""No case is read before its audit row is committed."""

import psycopg
import pytest

from casestore import CaseStore, CaseStoreError
from tests.privacy.support import EXPLAIN, REQUEST, ROW, last, refusal, rows, value

READS = [
    "SELECT id FROM casestore.read_ticket({ticket})",
    "SELECT case_id FROM casestore.results({ticket})",
    "SELECT case_id FROM casestore.last_neighbors",
    "SELECT case_id FROM casestore.recent_neighbors",
    "SELECT case_id FROM casestore_cases.loans",
]
CALLS = [
    EXPLAIN,
    "CALL casestore.explain_case('loans', 'L-1')",
    """CALL casestore.explain_many('loans', '["L-1", "L-2"]')""",
    "CALL casestore.open_cases('loans')",
]


def readable(connection, ticket):
    return [row for read in READS for row in rows(connection, read.format(ticket=ticket))]


def disclosures(store):
    return store.audit_log().query("action in ['explain', 'browse']")


@pytest.mark.parametrize(
    "steps",
    [
        [],
        ["ROLLBACK"],
        ["ROLLBACK AND CHAIN"],
        ["RELEASE before"],
        ["SAVEPOINT after"],
        ["RELEASE before", "SAVEPOINT after", "SELECT pg_current_xact_id()"],
        ["ROLLBACK TO before"],
    ],
    ids=lambda steps: ", ".join(steps) or "at once",
)
def test_an_uncommitted_ticket_reads_nothing(store, masked, steps):
    connection = masked.connect()
    connection.execute("BEGIN; SAVEPOINT before")
    tickets = [
        value(connection, f"SELECT {REQUEST}"),
        value(connection, "SELECT casestore.request_cases('loans', NULL, NULL, 5, 0, NULL)"),
    ]
    for step in steps:
        connection.execute(step)
    assert [readable(connection, ticket) for ticket in tickets] == [[], []]
    connection.execute("ROLLBACK")
    assert disclosures(store).empty


def test_a_committed_ticket_is_read_and_stays_audited_whatever_follows(store, masked):
    connection = masked.connect()
    connection.execute("BEGIN")
    ticket = value(connection, f"SELECT {REQUEST}")
    connection.execute("COMMIT AND CHAIN")
    shown = [rows(connection, read.format(ticket=ticket)) for read in READS]
    connection.execute("ROLLBACK")
    assert [len(each) for each in shown] == [6, 5, 5, 5, 5]
    assert set(store.seen_by(masked.name).case_id) == {case for (case,) in shown[1]}


def test_one_statement_or_a_cursor_cannot_both_request_and_read(store, masked):
    connection, both = masked.connect(), f"SELECT * FROM casestore.results({REQUEST})"
    connection.execute(f"BEGIN; DECLARE open CURSOR FOR {both}")
    assert rows(connection, "FETCH ALL open") == []
    connection.execute(f"ROLLBACK; BEGIN; DECLARE held CURSOR WITH HOLD FOR {both}; COMMIT")
    assert rows(connection, "FETCH ALL held") == []
    assert rows(connection, both) == []


def test_a_held_cursor_is_filled_before_the_commit_so_with_nothing(masked):
    connection = masked.connect()
    connection.execute("BEGIN")
    ticket = value(connection, f"SELECT {REQUEST}")
    connection.execute(f"DECLARE held CURSOR WITH HOLD FOR {READS[1].format(ticket=ticket)}")
    connection.execute("COMMIT")
    assert rows(connection, "FETCH ALL held") == []


def test_an_exported_snapshot_does_not_carry_the_ticket(masked):
    asking, reading = masked.connect(), masked.connect()
    asking.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    ticket = value(asking, f"SELECT {REQUEST}")
    snapshot = value(asking, "SELECT pg_export_snapshot()")
    reading.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'")
    assert readable(reading, ticket) == []


@pytest.mark.parametrize(("ending", "audited"), [("ROLLBACK", 0), ("COMMIT", 1)])
def test_a_prepared_transaction_counts_once_it_commits(store, masked, ending, audited):
    connection = masked.connect()
    connection.execute("BEGIN")
    ticket = value(connection, f"SELECT {REQUEST}")
    connection.execute(f"PREPARE TRANSACTION '{masked.name}'")
    try:
        assert readable(connection, ticket) == []
    finally:
        connection.execute(f"{ending} PREPARED '{masked.name}'")
    assert bool(readable(connection, ticket)) == len(disclosures(store)) == audited


def test_a_cast_error_prints_only_a_case_that_is_audited(store, masked):
    connection = masked.connect()
    assert rows(connection, f"SELECT case_id::integer FROM casestore.results({REQUEST})") == []
    told = refusal(connection, "SELECT case_id::integer FROM casestore.last_neighbors")
    assert told["message_primary"].split('"')[1] in set(store.seen_by(masked.name).case_id)


def test_calls_fail_closed_inside_a_transaction(store, masked):
    connection = masked.connect()
    for call in CALLS:
        connection.execute("BEGIN")
        with pytest.raises(psycopg.errors.InvalidTransactionTermination):
            connection.execute(call)
        connection.execute("COMMIT")
        # An exception handler makes a subtransaction, which cannot commit either.
        connection.execute(f"DO $$ BEGIN {call}; EXCEPTION WHEN OTHERS THEN NULL; END $$")
    assert rows(connection, READS[-1]) == []
    assert disclosures(store).empty


def test_a_read_only_connection_reads_results_but_cannot_search(masked):
    masked.connect().execute(EXPLAIN)
    read_only = f"{masked.conninfo} options='-c default_transaction_read_only=on'"
    with psycopg.connect(read_only, autocommit=True) as connection:
        assert len(last(connection)) == 5
        assert {refusal(connection, call)["sqlstate"] for call in CALLS} == {"25006"}
    with CaseStore(read_only) as store, pytest.raises(CaseStoreError, match="may write"):
        store["loans"].explainer().explain_instance(ROW, predicted_class="good")


def test_a_request_is_flushed_even_if_the_session_asks_otherwise(masked):
    connection = masked.connect()
    connection.execute(f"SET synchronous_commit = off; BEGIN; SELECT {REQUEST}")
    assert value(connection, "SHOW synchronous_commit") == "local"


def test_a_ticket_serves_only_its_own_login(store, masked, new_login, sql):
    colleague = new_login()
    sql.execute(f"GRANT {masked.name} TO {colleague.name}")
    ticket = value(masked.connect(), EXPLAIN)
    connection = colleague.connect()
    assert readable(connection, ticket) == readable(sql, ticket) == []
    connection.execute(f"SET ROLE {masked.name}")
    assert readable(connection, ticket) == []


def test_expired_tickets_read_nothing_and_clean_themselves_up(masked, sql):
    connection = masked.connect()
    ticket = value(connection, EXPLAIN)
    sql.execute("UPDATE casestore_data.tickets SET issued_at = now() - interval '25 hours'")
    assert readable(connection, ticket) == []
    for _ in range(64):
        connection.execute(EXPLAIN)
    assert value(sql, "SELECT min(ticket) FROM casestore_data.tickets") == ticket + 1
