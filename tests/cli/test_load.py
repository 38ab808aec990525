from pathlib import Path

import openpyxl
import psycopg
import pytest

from casestore.cli.failures import with_flags


def test_loading_twice_changes_nothing_and_an_edit_updates(cli, store, table):
    table.to_csv("loans.csv", index=False)
    first = cli(
        "load", "loans", "loans.csv", "--label", "outcome", "--id", "loan", "--metadata", "branch",
        "--ignore", "day", "--type", "age=category", "--weight", "income=2", "--source", "ledger",
    )  # fmt: skip
    assert "120 added" in first.stdout
    assert "income (weight 2)" in first.stdout
    assert [c.categorical for c in store["loans"].schema.features] == [True, False]
    assert store["loans"].loads()["source"].tolist() == ["ledger"]
    assert "120 unchanged" in cli("load", "loans", "loans.csv").stdout
    table.assign(income=table.income.mask(table.index == 3, 1.0)).to_csv("loans.csv", index=False)
    assert "1 updated" in cli("load", "loans", "loans.csv").stdout


def test_file_options_reach_the_reader(cli, store):
    Path("t.txt").write_bytes("1.234:01/02/2024:é\nnone:03/04/2024:b\n".encode("cp1252"))
    cli(
        "load", "t", "t.txt", "--names", "x,day,y", "--label", "y", "--separator", ":",
        "--decimal", ",", "--date-format", "%d/%m/%Y", "--missing", "none", "--encoding", "cp1252",
    )  # fmt: skip
    case = store["t"].cases()[0]
    assert (case.features[0], str(case.features[1]), case.label) == (1234, "2024-02-01", "é")


def test_a_dry_run_creates_nothing(run, table, empty_url):
    table.to_csv("loans.csv", index=False)
    for place in ([], ["--store", "cases"], ["--store", empty_url]):
        result = run("load", "loans", "loans.csv", "--label", "outcome", "--dry-run", *place)
        assert "120 rows from loans.csv; nothing stored" in result.stdout
    assert not Path("cases").exists()
    with psycopg.connect(empty_url) as connection:
        assert connection.execute("SELECT to_regnamespace('casestore')").fetchone() == (None,)


def test_a_dry_run_is_checked_against_the_case_set(cli, loans, table):
    table.drop(columns="age").to_csv("less.csv", index=False)
    assert "age" in cli("load", "loans", "less.csv", "--dry-run", code=1).stderr
    table.assign(loan=table.loan + "x").to_csv("more.csv", index=False)
    cli("load", "loans", "more.csv", "--dry-run")
    assert len(loans) == 120


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "info a",
        "explain a --case 1",
        "check a",
        "audit",
        "psql",
        "upgrade",
        "load a no.csv",
    ],
)
def test_a_mistake_creates_no_store(run, command):
    assert "error:" in run(*command.split(), "--store", "mistyped", code=1).stderr
    assert not Path("mistyped").exists()


@pytest.mark.parametrize(
    ("content", "flags", "advice"),
    [
        (b"x,y\n1,a\n", [], "--label"),
        (b"1,a\n2,b\n", ["--label", "y"], "--names"),
        (b"x,y\n01/02/2024,a\n03/04/2024,b\n", ["--label", "y"], "--date-format"),
        (b"x;y\n1.234;a\n2.345;b\n", ["--label", "y"], "--decimal"),
        (b"x,y\n1,\xe9\n", ["--label", "y"], "--encoding"),
        (b"x,y\n" + b"1,a\n2,b\n" * 20 + b"oops,a\n", ["--label", "y"], "--type 'x=category'"),
    ],
)
def test_advice_names_flags(run, content, flags, advice):
    Path("t.csv").write_bytes(content)
    assert advice in run("load", "t", "t.csv", "--dry-run", *flags, code=1).stderr


def test_quoted_values_are_not_reworded():
    assert with_flags("the value 'label=' is odd") == "the value 'label=' is odd"


def test_a_spreadsheet_error_is_not_a_missing_value(run):
    book = openpyxl.Workbook()
    for row in [("x", "y"), (1.5, "a"), ("#DIV/0!", "b"), (2.5, "a"), (3.5, "b")]:
        book.active.append(row)
    book.save("t.xlsx")
    message = run("load", "t", "t.xlsx", "--label", "y", "--dry-run", code=1).stderr
    assert "row 3" in message
    assert "#DIV/0!" in message


def test_classes_that_look_alike_are_pointed_out(cli, loans, table):
    table.assign(loan=table.loan + "x", outcome="paid.").to_csv("more.csv", index=False)
    assert "'paid' and 'paid.' look alike" in cli("load", "loans", "more.csv").stdout


def test_user_text_is_neither_markup_nor_control_codes(cli):
    text = "[red]:smile:\x1b]0;x\x07[/x]"
    Path("t.csv").write_text(f'x,"{text}"\n1,"{text}"\n2,b\n')
    outputs = [
        cli("load", "t", "t.csv", "--label", text),
        cli("list"),
        cli("info", "t"),
        cli("explain", "t", "--case", "1", "--purpose", text),
        cli("audit"),
        cli("explain", "t", text, "--prediction", "b", code=1),
    ]
    for result in outputs:
        assert "[red]:smile:\\x1b" in result.output
        assert "\x1b" not in result.output
