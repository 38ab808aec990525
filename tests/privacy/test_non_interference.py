"""What a role may not see has no effect on anything that it can read."""

import numpy as np
import pytest

from tests.privacy.support import EXPLAIN, ROW, load_loans, loans_frame, rows, table, value

TERMS = {"features": ["age", "job"], "metadata": "patient", "where": {"branch": "north"}}


@pytest.fixture
def frame():
    """Large enough for a cell index within the row filter."""
    return loans_frame(600).astype({"job": "category"})


def everything_readable(login, own_case):
    connection, loans = login.connect(), login.store()["loans"]
    described = value(connection, "SELECT casestore.describe('loans', false)")
    [(space,)] = rows(
        connection, "SELECT casestore.open_space('loans', fingerprint) FROM casestore.spaces"
    )
    # Serial numbers count the owner's grants and spaces.
    del described["id"], described["column_list"], space["id"]
    seen = [described, space, len(loans), loans.version]
    seen += [rows(connection, f"TABLE casestore.{v}") for v in ("case_sets", "features", "spaces")]
    for call in (
        EXPLAIN,
        f"CALL casestore.explain_case('loans', '{own_case}', k => 20, opposing => 2)",
        f"""CALL casestore.explain_case('loans', '{own_case}', filters => '{{"patient": 3}}')""",
        "CALL casestore.open_cases('loans', skip => 10)",
    ):
        ticket = value(connection, call)
        seen.append(rows(connection, "SELECT * FROM casestore.read_ticket(%s)", ticket))
        seen.append(rows(connection, "SELECT * FROM casestore.results(%s)", ticket))
    explainer = loans.explainer(opposing=1)
    seen += [explainer.explain_instance(ROW, predicted_class="bad").to_dict()]
    seen += [
        explainer.get_training_info(),
        table(connection, "TABLE casestore_cases.loans").to_dict(),
    ]
    return seen


def hidden_columns_changed(frame):
    return frame.assign(income=np.where(frame.age > 40, np.nan, -frame.income), note="other")


def hidden_rows_changed(frame):
    changed = frame.astype({"job": str})
    changed.loc[frame.branch == "south", ["age", "job", "patient", "outcome"]] = (
        500,
        "spy",
        3,
        "odd",
    )
    return changed.astype({"job": "category"})


@pytest.mark.parametrize("change", [hidden_columns_changed, hidden_rows_changed])
@pytest.mark.parametrize("when", ["from the start", "by the owner", "by a loader"])
def test_hidden_values_change_nothing(store, frame, granted, new_login, change, when):
    login, own_case = granted(**TERMS), frame.loan[frame.branch == "north"].iloc[0]
    before = everything_readable(login, own_case)
    if when == "from the start":
        store.drop("loans")
        load_loans(store, change(frame))
        store.grant(login.name, "loans", **TERMS)
    else:
        loader = new_login()
        store.grant_loader(loader.name, "loans")
        writer = store if when == "by the owner" else loader.store()
        assert writer.load("loans", change(frame)).report.updated > 250
    assert everything_readable(login, own_case) == before


def test_adding_deleting_and_erasing_hidden_rows_changes_nothing(store, loans, frame, granted):
    login, own_case = granted(**TERMS), frame.loan[frame.branch == "north"].iloc[0]
    before, south = everything_readable(login, own_case), frame[frame.branch == "south"]
    store.load("loans", south.assign(loan=south.loan + "b", job="spy"))
    loans.delete(south.loan[:50])
    loans.erase(south.loan[50:], purge=True)
    assert everything_readable(login, own_case) == before
