import json
from pathlib import Path

import pandas as pd
import pytest

from casestore.cli import audit, tables


def test_list_and_info(cli, records, loans, table):
    assert [(e["name"], e["cases"]) for e in records("list")] == [("loans", 120)]
    [info] = records("info", "loans")
    assert {c["label"]: c["cases"] for c in info["classes"]} == dict(table.outcome.value_counts())
    assert (len(info["spaces"]), info["loads"][0]["added"]) == (1, 120)
    assert "age, income" in cli("info", "loans").stdout
    assert "nope" in cli("info", "nope", code=1).stderr


def test_a_reader_sees_its_policy_only(cli, records, loans, table, new_login):
    reader = new_login()
    cli(
        "grant", reader.name, "loans", "--features", "age", "--pseudonyms", "id", "--where",
        "branch=north", "--max-k", 7, "--cases-per-day", "unlimited",
    )  # fmt: skip
    [grant] = records("grants")
    assert (grant["max_k"], grant["cases_per_day"], grant["pseudonymous_ids"]) == (7, None, True)
    assert reader.name in cli("grants").stdout
    for as_reader in (("--store", reader.conninfo), ("--role", reader.name)):
        [info] = records("info", "loans", *as_reader)
        assert (info["cases"], info["loads"]) == ((table.branch == "north").sum(), None)
        assert "income" not in json.dumps(info) + cli("info", "loans", *as_reader).stdout
    cli("revoke", reader.name)
    cli("info", "loans", "--store", reader.conninfo, code=1)


def test_loader_auditor_and_aggregate(cli, records, loans, table, new_login):
    loader, auditor, counter = new_login(), new_login(), new_login()
    cli("grant", loader.name, "loans", "--as", "loader")
    cli("grant", auditor.name, "--as", "auditor")
    cli(
        "grant", counter.name, "loans", "--as", "aggregate", "--classes", "late,paid",
        "--budget", 3, "--range", "age=18..90",
    )  # fmt: skip
    table.assign(loan=table.loan + "x").to_csv("more.csv", index=False)
    assert "120 added" in cli("load", "loans", "more.csv", "--store", loader.conninfo).stdout
    assert "access loader" in cli("info", "loans", "--store", loader.conninfo).stdout
    cli("explain", "loans", "--case", "L-1", "--store", loader.conninfo, code=1)
    assert records("audit", "--store", auditor.conninfo)[-1]["login"] == loader.name
    assert "budget_left 3" in cli("info", "loans", "--store", counter.conninfo).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "a loans --as loader --where branch=north",
        "a loans --as auditor",
        "a loans --budget 1",
        "a loans --as aggregate",
        "a",
    ],
)
def test_a_term_that_cannot_apply_is_refused(run, arguments):
    assert "Error" in run("grant", *arguments.split(), code=2).stderr


def test_an_empty_feature_list_does_not_grant_everything(cli, store, loans, new_login):
    cli("grant", new_login().name, "loans", "--features", "", code=1)
    assert store.grants().empty


def test_delete_erase_and_upkeep(cli, loans, table):
    result = cli("delete", "loans", "L-0", "nope")
    assert "Deleted 1 case " in result.stdout
    assert "1 of the 2 ids" in result.stderr
    Path("ids.txt").write_text("\ufeffL-1\r\n\r\nL-2\r\n")
    assert "--yes" in cli("erase", "loans", "--ids-from", "ids.txt", code=1).stderr
    assert len(loans) == 119
    assert "Erased 2" in cli("erase", "loans", "--ids-from", "ids.txt", "--purge", "-y").stdout
    table.to_csv("all.csv", index=False)
    assert "1 added, 117 unchanged, 2 skipped" in cli("load", "loans", "all.csv").stdout
    cli("reindex", "loans")
    cli("refit", "loans")
    assert "up to date" in cli("upgrade").stdout


def test_drop(cli, store, loans):
    explainer = loans.explainer(metric="cosine")
    loans.save(explainer.explain_case("L-1"), "D-1")
    cli("drop", "loans", "--space", explainer.space, "--yes")
    assert len(loans.spaces()) == 1
    cli("drop", "loans", "--discard-saved", code=1)
    assert "pass --discard-saved" in cli("drop", "loans", "--yes", code=1).stderr
    cli("drop", "loans", "--yes", "--discard-saved")
    assert list(store) == []


def test_audit_queries(cli, records, loans):
    [found] = records("explain", "loans", "--case", "L-1")
    [entry] = records("audit", "list", "--action", "explain", "--since", "2020-01-01")
    assert [seen["id"] for seen in records("audit", "who-saw", "loans", "L-1")] == [entry["id"]]
    shown = {"L-1", *(case["id"] for case in found["neighbors"] + found["opposing"])}
    assert {seen["case_id"] for seen in records("audit", "seen-by", entry["login"])} == shown
    assert "explain" in cli("audit", "who-saw", "loans", "L-1").stdout
    assert "No audit row" in cli("audit", "--since", "2999-01-01").stdout


def test_export_pages_through_every_row(cli, records, store, loans, monkeypatch):
    cli("explain", "loans", "new.csv", "--predicted", "guess")
    monkeypatch.setattr(audit, "PAGE_ROWS", 2)
    cli("audit", "export", "-o", "audit.csv")
    ids = store.audit_log()["id"].tolist()
    assert pd.read_csv("audit.csv")["id"].tolist() == ids
    assert [entry["id"] for entry in records("audit", "export")] == ids


def test_options_before_an_audit_subcommand_count(run, url, loans, monkeypatch):
    monkeypatch.setenv("CASESTORE_URL", "elsewhere")
    assert len(run("audit", "--store", url, "seal").stdout.strip()) == 64
    run("audit", "--login", "a", "seal", code=2)


def test_verify_notices_an_edit(cli, loans, sql):
    kept = cli("audit", "seal").stdout.strip()
    assert "Verified 1 seal" in cli("audit", "verify", "--hash", kept).stdout
    cli("audit", "verify", "--hash", "0" * 64, code=1)
    sql.execute("ALTER TABLE casestore_data.audit DISABLE TRIGGER USER")
    sql.execute("UPDATE casestore_data.audit SET login = 'other'")
    assert "does not hold" in cli("audit", "verify", code=1).stderr


def test_a_narrow_terminal_gets_a_row_at_a_time(cli, loans, monkeypatch):
    monkeypatch.setattr(tables, "terminal_width", lambda: 40)
    lines = cli("list").stdout.splitlines()
    assert lines[0].split() == ["name", "loans"]
    assert max(map(len, lines)) <= 40


def test_an_emptied_case_set(cli, loans, table):
    cli("delete", "loans", *table.loan)
    assert "0 cases" in cli("info", "loans").stdout
    assert "fewer than two" in cli("check", "loans", code=1).stderr
