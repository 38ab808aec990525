import csv
import io
from pathlib import Path

import joblib
import lightgbm
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from casestore import ForestProximity, HiddenActivations, TreeLeaf
from casestore.cli import explanations
from casestore.ingest import sources

FEATURES = ["age", "income"]
EXPLAIN = ("explain", "loans", "new.csv")


class FailingModel:
    def predict(self, rows):
        print("chatter")
        raise RuntimeError("out of order")


def test_json_equals_the_library(records, loans, table):
    expected = loans.explainer(k=3, opposing=1, metric="manhattan").explain_batch(
        table.head(7), table.outcome.head(7), ["paid"] * 7, exclude=["L-0", "L-1"]
    )
    found = records(
        *EXPLAIN, "--predicted", "guess", "--true", "outcome", "-k", 3, "--metric", "manhattan",
        "--exclude", "L-0,L-1",
    )  # fmt: skip
    assert found == [e.to_dict() for e in expected]


def test_rows_are_numbered_across_chunks(records, loans, table, monkeypatch):
    table.to_parquet("all.parquet")
    monkeypatch.setattr(sources, "CHUNK_ROWS", 16)
    found = records("explain", "loans", "all.parquet", "--predicted", "outcome", "--limit", 50)
    assert [e["test_index"] for e in found] == list(range(50))
    assert [e["neighbors"][0]["id"] for e in found] == table.loan[:50].tolist()


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["branch=north"], "branch == 'north'"),
        (['branch=north, "east, old"'], "branch != 'south'"),
        (["branch!=north", "branch != south"], "branch == 'east, old'"),
        (["age=30..40", "label=paid"], "30 <= age <= 40"),
        (["age>=30", "age<40"], "30 <= age < 40"),
        (["day=..2024-01-10"], "index < 10"),
        (["branch="], "index < 0"),
    ],
)
def test_where(records, loans, table, conditions, query):
    flags = [part for condition in conditions for part in ("--where", condition)]
    [found] = records(*EXPLAIN, "--prediction", "paid", "--limit", 1, "-k", 200, *flags)
    assert {n["id"] for n in found["neighbors"]} == set(table.query(query).loan)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("", 2, "--predicted COLUMN"),
        ("--case L-1", 2, "either a file"),
        ("--predicted nope", 1, "nope"),
        ("--prediction 0.7", 1, "'late', 'paid'"),
        ("--prediction paid --where age", 2, "COLUMN=VALUE"),
        ("--prediction paid --where age=old", 1, "not a number"),
        ("--prediction paid --where nope=1", 1, "nope"),
        ("--prediction paid --where age=1 --where age=2", 2, "age=A,B"),
        ("--prediction paid --similarity forest", 2, "needs --model"),
        ("--prediction paid -o new.csv", 1, "overwrite"),
        ("--model new.csv", 1, "Cannot read the model"),
        ("--model none.pkl", 1, "No such file"),
    ],
)
def test_mistakes(cli, loans, flags, code, message):
    assert message in cli(*EXPLAIN, *flags.split(), code=code).stderr


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "model", "strategy"),
    [
        ("forest", RandomForestClassifier(5, random_state=0), ForestProximity),
        ("leaf", DecisionTreeClassifier(random_state=0), TreeLeaf),
        ("activations", MLPClassifier((4,), max_iter=5, random_state=0), HiddenActivations),
    ],
)
def test_a_pickled_model_and_its_similarity(records, loans, table, name, model, strategy):
    joblib.dump(model.fit(table[FEATURES], table.outcome), "model.joblib")
    found = records(*EXPLAIN, "--model", "model.joblib", "--similarity", name)
    expected = loans.explainer(similarity=strategy(model), opposing=1).explain_batch(table.head(7))
    assert [e["neighbors"] for e in found] == [e.to_dict()["neighbors"] for e in expected]
    assert len(loans.spaces()) == 2


@pytest.mark.parametrize("file", ["model.json", "model.ubj", "model.txt"])
def test_native_boosters(cli, records, loans, table, file):
    X, y = table[FEATURES], (table.outcome == "paid").astype(int)
    if file == "model.txt":
        model = lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(X, y)
        model.booster_.save_model(file)
    else:
        model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, y)
        model.save_model(file)
    assert "--classes" in cli(*EXPLAIN, "--model", file, code=1).stderr
    flags = ("--model", file, "--classes", "late,paid", "--similarity", "forest")
    expected = [["late", "paid"][code] for code in model.predict(X.head(7))]
    assert [e["predicted_class"] for e in records(*EXPLAIN, *flags)] == expected
    stored = records("explain", "loans", "--case", "L-0,L-3", *flags)
    assert [e["predicted_class"] for e in stored] == [expected[0], expected[3]]


def test_a_failing_model_leaves_the_old_output(cli, loans):
    joblib.dump(FailingModel(), "model.pkl")
    Path("out.csv").write_text("before")
    result = cli(*EXPLAIN, "--model", "model.pkl", "-o", "out.csv", code=1)
    assert "The model model.pkl failed (RuntimeError: out of order)" in result.stderr
    assert result.stdout == ""
    assert Path("out.csv").read_text() == "before"
    assert not list(Path().glob(".casestore-*"))


def test_formats(cli, loans, monkeypatch):
    flags = (*EXPLAIN, "--predicted", "guess")
    assert cli(*flags).stdout.count("Correspondence:") == 7
    rows = list(csv.DictReader(io.StringIO(cli(*flags, "--format", "csv").stdout)))
    assert len(rows) == 7 * 6
    assert "metadata.branch" in rows[0]
    monkeypatch.setattr(explanations, "MOST_IN_REPORT", 2)
    monkeypatch.setattr(explanations, "_SORTED_AT_ONCE", 3)
    cli(*flags, "-o", "report.html")
    page = Path("report.html").read_text()
    assert "the 2 least reliable of 7" in page
    assert "None of the 5 nearest" in page
    assert "All 5 nearest" not in page


def test_labels_in_another_spelling_are_matched_aloud(cli, records, loans, table):
    table.head(7).assign(outcome=table.outcome.str.title() + ".").to_csv("new.csv", index=False)
    flags = (*EXPLAIN, "--predicted", "outcome", "--true", "outcome")
    assert [e["true_class"] for e in records(*flags)] == table.outcome[:7].tolist()
    assert "reading the label 'Paid.' as 'paid'" in cli(*flags).stderr


def test_an_unseen_category_is_reported_once_in_any_format(cli, store):
    store.load("t", pd.DataFrame({"job": ["cook", "nurse"], "y": ["a", "b"]}), label="y")
    Path("t.csv").write_text("job,y\nCOOK,a\nCOOK,a\n")
    result = cli("explain", "t", "t.csv", "--predicted", "y", "--format", "csv")
    assert result.stderr.count("no case has job = 'COOK'") == 1


def test_a_blank_prediction_names_its_row(cli, loans, table):
    table.head(3).assign(guess=["paid", None, "paid"]).to_csv("new.csv", index=False)
    assert "row 2 has no prediction" in cli(*EXPLAIN, "--predicted", "guess", code=1).stderr


def test_regression_has_no_opposing_case(records, store):
    store.load("n", pd.DataFrame({"x": range(30), "y": range(30)}), label="y", task="regression")
    [found] = records("explain", "n", "--case", 10, "--prediction", 10.5, "-k", 2)
    assert (found["neighbor_mean"], found["opposing"]) == (pytest.approx(10), [])
    Path("new.csv").write_text("x,guess,y\n10,10.5,11.25\n11,3,\n")
    rows = records("explain", "n", "new.csv", "--predicted", "guess", "--true", "y")
    assert [(e["predicted_class"], e["true_class"]) for e in rows] == [(10.5, 11.25), (3, None)]


@pytest.mark.parametrize(("max_k", "shown"), [(6, (5, 1)), (5, (5, 0)), (3, (3, 0))])
def test_defaults_fit_a_policy(records, store, loans, new_login, max_k, shown):
    reader = new_login()
    store.grant(reader.name, "loans", features=["age"], max_k=max_k)
    flags = ("--store", reader.conninfo, "--end-user", "desk 4", "--purpose", "review")
    found = records(*EXPLAIN, "--predicted", "guess", *flags)[0]
    assert (len(found["neighbors"]), len(found["opposing"])) == shown
    assert found["feature_names"] == ["age"]
    assert store.audit_log().claims.iloc[-1] == {"end_user": "desk 4", "purpose": "review"}


def test_a_row_that_is_its_own_precedent_is_warned_of_once(cli, loans, table):
    assert cli(*EXPLAIN, "--predicted", "guess").stderr.count("id L-0 is a stored case") == 1
    table.head(7).assign(loan=range(7)).to_csv("new.csv", index=False)
    assert cli(*EXPLAIN, "--prediction", "paid").stderr == ""


@pytest.mark.parametrize(
    "command",
    [
        "explain loans new.csv --predicted guess -o out.xlsx",
        "check loans -o out.csv",
        "audit export -o out.html",
    ],
)
def test_an_output_is_not_written_under_the_extension_of_another_format(cli, loans, command):
    assert "writes no" in cli(*command.split(), code=2).stderr
    assert not list(Path().glob("out.*"))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
def test_numpy_values_are_written_as_plain_numbers(cli, records, store, dtype):
    table = pd.DataFrame({"x": [1, 3, 9]}, dtype=dtype).assign(z=[0.5, None, 1], y=[0, 1, 1])
    store.load("t", table, "y")
    [e] = records("explain", "t", "--case", 0, "-k", 2)
    assert [case["features"] for case in e["neighbors"]] == [[3, None], [9, 1]]
    assert e["neighbors"][0]["differences"][-1]["difference"] == 2
    rows = csv.DictReader(io.StringIO(cli("explain", "t", "--case", 0, "--format", "csv").stdout))
    assert [(float(r["feature.x"]), r["feature.z"]) for r in rows][:2] == [(3, ""), (9, "1.0")]
