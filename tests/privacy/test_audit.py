"""What the audit records, and how seals protect it."""

from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pytest

from casestore import AuditError
from tests.privacy.support import EXPLAIN, REQUEST, ROW, is_denied, refusal, rows

UNGUARDED = "SET session_replication_role = replica; "


@pytest.fixture
def auditor(store, new_login):
    login = new_login("auditor")
    store.grant_auditor(login.name)
    return login


def test_a_disclosure_names_who_what_and_why_but_no_values(store, masked, sql):
    explainer = masked.store()["loans"].explainer(end_user="u-7")
    found = explainer.explain_instance(
        {"age": 4141, "job": "diver"}, predicted_class="good", opposing=1,
        where={"branch": "north"}, purpose="appeal",
    )  # fmt: skip
    [entry] = store.audit_log(action="explain").to_dict("records")
    assert abs(entry.pop("at") - pd.Timestamp.now("UTC")) < timedelta(hours=1)
    assert entry == {
        "id": entry["id"],
        "login": masked.name,
        "acting_role": masked.name,
        "action": "explain",
        "case_set": "loans",
        "space": explainer.space,
        "case_keys": [case.index + 1 for case in found.neighbors + found.opposing],
        "columns": [c.name for c in masked.store()["loans"].schema.columns],
        "details": None,
        "claims": {"end_user": "u-7", "purpose": "appeal"},
    }


def test_every_kind_of_action_is_recorded_without_case_data(store, loans, frame, granted):
    login = granted(where={"note": ["confidential 1", "confidential 2"]})
    loans.save(loans.explainer().explain_case("L-1"), "decision")
    loans.saved("decision")
    loans.cases({"loan": "L-2"})
    store.load("loans", frame[:1].assign(age=99))
    loans.delete("L-3")
    loans.erase("L-4", purge=True)
    loans.delete_saved("decision")
    store.revoke(login.name)
    store.drop("loans")
    log = store.audit_log()
    assert [action for action in log.action if action != "bulk read"] == [
        "load", "grant", "explain", "save", "read saved", "browse", "update", "load", "delete",
        "erase", "purge", "delete saved", "revoke", "drop",
    ]  # fmt: skip
    assert "bulk read" in set(log.action)
    assert not any(text in log.to_csv() for text in ("confidential", "L-", "decision"))


def test_who_saw_spans_revisions_and_seen_by_gives_an_auditor_no_ids(store, frame, masked, auditor):
    loans = masked.store()["loans"]
    loans.cases({"loan": "L-0"})
    store.load("loans", frame[:1].assign(age=99))
    loans.explainer().explain_case("L-0", k=1)
    assert list(auditor.store().who_saw("loans", "L-0").action) == ["browse", "explain"]
    logins = rows(auditor.connect(), "SELECT DISTINCT login FROM casestore.who_saw('loans', 'L-0')")
    assert logins == [(masked.name,)]
    assert store.who_saw("loans", "unknown").empty
    assert list(store.seen_by(masked.name).case_id).count("L-0") == 2
    theirs = auditor.store().seen_by(masked.name)
    assert (len(theirs), theirs.case_id.isna().all()) == (3, True)


def test_who_saw_takes_ids_of_any_type(store, auditor):
    moments = pd.to_datetime(["2024-01-01 10:00:00.000000001", "2024-01-02 10:00:00.0"])
    for number, ids in enumerate([
        [7, 8], [2**60 + 1, 2**60], ["007", "7"], [1.5, 2.5], [Decimal("1.10"), Decimal(2)],
        [UUID(int=1), UUID(int=2)], [b"\x00\xff", b"a"], [date(2024, 1, 1), date(2024, 1, 2)],
        list(moments), list(moments.tz_localize("Asia/Tokyo")), [time(9, 30), time(10)],
        [timedelta(seconds=1.5), timedelta(1)], [1, "1a"], [("a", 1), ("a", 2)],
    ]):  # fmt: skip
        name = f"set {number}"
        data = pd.DataFrame({"key": pd.Series(ids), "x": [1.0, 2.0], "y": ["a", "b"]})
        [case] = store.load(name, data, label="y", id="key").cases(limit=1)
        assert [len(store.who_saw(name, id)) for id in (case.id, *ids)] == [1, 1, 0], ids
    assert len(rows(auditor.connect(), "SELECT casestore.who_saw('set 0', 7)")) == 1


def test_the_log_is_filtered_and_paged(store, masked):
    for _ in range(3):
        masked.connect().execute(EXPLAIN)
    ids = list(store.audit_log(login=masked.name, case_set="loans").id)
    assert list(store.audit_log(limit=2).id) == ids[1:]
    assert list(store.audit_log(after_id=ids[0], limit=1).id) == ids[1:2]
    assert store.audit_log(since="2999-01-01").empty


def test_nobody_rewrites_the_audit(loans, auditor, sql):
    for table, column in (("audit", "login"), ("column_lists", "names"), ("seals", "hash")):
        for change in ("DELETE FROM {}", "TRUNCATE {}", f"UPDATE {{}} SET {column} = {column}"):
            statement = change.format(f"casestore_data.{table}")
            assert refusal(sql, statement)["message_primary"] == "The audit is append-only."
            assert is_denied(auditor.connect(), statement)


def test_each_kind_of_tampering_fails_verification(store, masked, auditor, sql):
    theirs = auditor.store()
    for _ in range(3):
        masked.store()["loans"].explainer().explain_instance(ROW, predicted_class="good")
        kept = theirs.seal_audit()
    for table, change in [
        ("audit", "UPDATE {} SET login = 'other' WHERE id = 1"),
        ("audit", "UPDATE {} SET at = at + interval '1 microsecond' WHERE id = 2"),
        ("audit", "UPDATE {} SET case_keys = case_keys[2:] WHERE action = 'explain'"),
        ("audit", "UPDATE {} SET claims = '{{}}' WHERE action = 'explain'"),
        ("audit", "DELETE FROM {} WHERE id = 2"),
        ("audit", "DELETE FROM {0} WHERE id = (SELECT max(id) FROM {0})"),
        ("column_lists", "UPDATE {} SET names = names[2:]"),
        ("seals", "DELETE FROM {} WHERE id = 2"),
        ("seals", "DELETE FROM {} WHERE id = 3"),
    ]:
        assert theirs.verify_audit(kept).seals == 3
        name = f"casestore_data.{table}"
        sql.execute(f"{UNGUARDED} CREATE TEMP TABLE saved AS TABLE {name}; {change.format(name)}")
        with pytest.raises(AuditError):
            theirs.verify_audit(kept)
        sql.execute(
            f"""DELETE FROM {name}; INSERT INTO {name} OVERRIDING SYSTEM VALUE TABLE saved;
            DROP TABLE saved"""
        )


def test_a_row_that_commits_late_goes_into_the_next_seal(store, granted, sql):
    slow = granted(cases_per_day=None).connect(autocommit=False)
    slow.execute(f"SELECT {REQUEST}")
    sql.execute(EXPLAIN)
    first = store.seal_audit()
    slow.commit()
    assert store.verify_audit(first).unsealed_rows == 1
    second = store.seal_audit()
    assert store.seal_audit() == second != first
    checked = store.verify_audit(first)
    assert (checked.sealed_rows, checked.last_hash) == (len(store.audit_log()), second)


def test_an_empty_audit_can_be_sealed_but_an_empty_hash_proves_nothing(store):
    assert store.verify_audit(store.seal_audit()).sealed_rows == 0
    with pytest.raises(AuditError):
        store.verify_audit("")
