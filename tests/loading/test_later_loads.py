import numpy as np
import pandas as pd
import pytest

from casestore import CaseStoreError, InputError, NotFoundError


@pytest.fixture
def frame():
    return pd.DataFrame(
        {"id": ["a", "b", "c"], "x": [0.0, 1.0, 2.0], "y": [0, 1, 1], "by": ["p", "q", "r"]}
    )


def contents(case_set):
    return [(c.id, c.index, *c.features, c.label, *c.metadata.values()) for c in case_set.cases()]


def test_with_ids_a_load_adds_and_updates(store, frame):
    store.load("cases", frame, "y", "id", ["by"])
    later = pd.DataFrame({"by": "q", "y": 1, "x": [9.0, 1.0, 3.0], "id": ["a", "b", "d"]})
    cases = store.load("cases", later)
    assert (cases.report.added, cases.report.updated, cases.report.unchanged) == (1, 1, 1)
    assert contents(cases) == [
        ("a", 0, 9, 1, "q"), ("b", 1, 1, 1, "q"), ("c", 2, 2, 1, "r"), ("d", 3, 3, 1, "q"),
    ]  # fmt: skip
    assert cases.version == 2


def test_an_update_keeps_the_metadata_that_it_does_not_supply(store, frame):
    store.load("cases", frame, "y", "id", ["by"])
    assert store.load("cases", frame.drop(columns="by")).report.unchanged == 3
    later = frame.drop(columns="by").assign(x=5.0, id=["a", "b", "d"], extra=[1, 2, 3])
    assert contents(store.load("cases", later, metadata=["extra"])) == [
        ("a", 0, 5, 0, "p", 1), ("b", 1, 5, 1, "q", 2), ("c", 2, 2, 1, "r", None),
        ("d", 3, 5, 1, None, 3),
    ]  # fmt: skip


def test_without_ids_a_load_appends_and_never_overwrites(store, frame):
    table = frame[["x", "y"]]
    store.load("cases", table, "y")
    cases = store.load("cases", table[:2])
    assert contents(cases) == [(0, 0, 0, 0), (1, 1, 1, 1), (2, 2, 2, 1), (3, 3, 0, 0), (4, 4, 1, 1)]
    assert cases.delete([0, 4, 99]) == 2
    assert [case.id for case in store.load("cases", table[:1]).cases()] == [1, 2, 3, 5]


@pytest.mark.parametrize("id_column", ["id", None])
def test_the_same_file_twice_changes_nothing(store, frame, tmp_path, id_column):
    file = tmp_path / "cases.csv"
    frame.to_csv(file, index=False)
    first = store.load("cases", file, "y", id_column)
    before = contents(first)
    again = store.load("cases", file, "y", id_column)
    assert (again.report.added, again.report.updated, again.report.unchanged) == (0, 0, 3)
    assert (contents(again), again.version, len(again.loads())) == (before, 1, 1)


def test_each_load_records_its_provenance(store, frame, tmp_path, sql):
    file = tmp_path / "march.csv"
    frame.to_csv(file, index=False)
    store.load("cases", file, "y", "id")
    loads = store.load("cases", frame.assign(x=7.0)).loads()
    assert "march.csv" in loads["source"][0]
    assert loads["content_hash"].nunique() == 2
    assert set(loads["login"]) == {sql.info.user}
    assert loads["loaded_at"].is_monotonic_increasing
    assert loads[["added", "updated"]].to_numpy().tolist() == [[3, 0], [0, 3]]


def test_the_same_id_in_two_case_sets_is_two_cases(store, frame):
    one = store.load("one", frame, "y", "id", ignore="by")
    two = store.load("two", frame.assign(x=8.0), "y", "id", ignore="by")
    two.delete("a")
    assert contents(one)[0] == ("a", 0, 0, 0)
    assert contents(two)[0] == ("b", 1, 8, 1)
    store.drop("two")
    assert (list(store), len(one)) == (["one"], 3)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_load_that_fails_late_leaves_nothing(store, sql, tmp_path, is_first):
    rows = 150_000
    table = pd.DataFrame({"x": np.arange(rows, dtype=float), "y": np.arange(rows) % 2})
    if not is_first:
        store.load("cases", table[:10], "y")
    table.loc[rows - 2, "x"] = np.inf
    table.to_csv(file := tmp_path / "late.csv", index=False)
    with pytest.raises(InputError, match=r"late\.csv.*150,?000.*'x'"):
        store.load("cases", file, "y")
    kept = 0 if is_first else 10
    assert sql.execute("SELECT count(*) FROM casestore_data.cases").fetchone() == (kept,)
    assert [len(store[name]) for name in store] == ([] if is_first else [10])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, 4]], [0], r"1 .*2 rows|2 rows.* 1"),
        ([[1, 2], [3, np.inf]], [0, 1], "infinite"),
        ([[1, 2], [3]], [0, 1], "row 1"),
        ([[1, 2, 3]], [0], "column"),
    ],
)
def test_bad_arrays_get_one_clear_error_and_change_nothing(store, X, y, message):
    cases = store.load("cases", [[0, 0], [1, 1]], [0, 1])
    with pytest.raises(InputError, match=message):
        store.load("cases", X, y)
    assert (len(cases), cases.version) == (2, 1)


def test_parameters_stay_frozen_until_a_refit(store):
    cases = store.load("cases", [[0.0], [2.0]], [0, 1])
    explainer = cases.explainer(k=1)
    store.load("cases", [[10.0], [12.0]], [0, 2])
    assert explainer.explain_instance([13], predicted_class=2).neighbors[0].distance == 1
    cases.refit()
    e = explainer.explain_instance([13], predicted_class=2)
    assert e.neighbors[0].distance == pytest.approx(1 / np.std([0, 2, 10, 12]))


def test_an_emptied_case_set_explains_with_no_precedent_and_fills_again(store, frame):
    cases = store.load("cases", frame, "y", "id", ["by"])
    explainer = cases.explainer()
    cases.delete(frame["id"])
    e = explainer.explain_instance([1], predicted_class=1)
    assert (e.neighbors, e.verdict, len(cases)) == ([], "no close precedent", 0)
    store.load("cases", frame)
    assert explainer.explain_instance([1], predicted_class=1).neighbors[0].id == "b"


@pytest.mark.parametrize("name", ['a "b"; --', "x'y\\z%s", "ünï 🙂", "n" * 63])
def test_any_printable_name_will_do(store, frame, name):
    assert store.load(name, frame, "y", "id").explainer().explain_case("a").neighbors[0].id == "b"
    store.drop(name)
    with pytest.raises(NotFoundError, match="no case set"):
        store[name]


@pytest.mark.parametrize("name", ["", " padded", "n" * 64, "a\0b"])
def test_other_names_are_refused(store, frame, name):
    with pytest.raises(InputError, match="cannot name a case set"):
        store.load(name, frame, "y")


def test_the_report_names_values_that_differ_only_in_spelling(store):
    table = pd.DataFrame({"sex": ["Male", "male", "Female"], "y": ["paid", "late", "paid"]})
    [note] = store.load("cases", table, "y").report.notes
    assert "'sex', 'Male' and 'male' look alike" in note
    later = pd.DataFrame({"sex": ["FEMALE"], "y": ["paid."]})
    notes = " ".join(store.load("cases", later).report.notes)
    assert "'paid' and 'paid.'" in notes
    assert "'FEMALE' and 'Female'" in notes


def test_without_ids_a_repeated_table_accounts_for_its_deleted_rows(store, frame):
    table = frame[["x", "y"]]
    cases = store.load("cases", table, "y")
    cases.delete([0])
    report = store.load("cases", table).report
    assert (report.added, report.unchanged, len(cases)) == (0, 2, 2)
    assert "1 of its rows have been deleted" in report.notes[0]
    cases.delete([1, 2])
    assert (store.load("cases", table).report.added, len(cases)) == (3, 3)
    report = store.load("cases", table).report
    assert (report.added, report.unchanged, report.notes) == (0, 3, [])


def test_the_report_names_other_unicode_forms_of_a_value(store):
    table = pd.DataFrame({"city": ["Z\u00fcrich", "Zu\u0308rich"], "y": ["no", "\uff4e\uff4f"]})
    assert len(store.load("cases", table, "y").report.notes) == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, t: s.load("new", t, lable="y"), "no option lable=. The options are label, id"),
        (lambda s, t: s.preview("new", t, "y", sep=";"), "no option sep="),
        (lambda s, t: s["cases"].check(t, sep=";"), "no option sep="),
        (lambda s, t: s.load("new", t, "y", weights={"x": 1e30}), "from 0 to 1,000,000,000"),
        (lambda s, t: s.drop(5), "name must be text"),
        (lambda s, t: s["cases"].drop_space(3), "has no space '3'"),
        (lambda s, t: s.audit_log(limit=2.5), "limit must be"),
        (
            lambda s, t: s.load("cases", t.assign(day=pd.Timestamp("2024-01-31 10:00"))),
            "2024-01-31 10:00:00 has a time of day",
        ),
    ],
)
def test_a_mistaken_call_is_told_what_is_wrong(store, frame, mistake, message):
    table = frame.assign(day=pd.Timestamp("2024-01-31").date())
    store.load("cases", table, "y", "id")
    with pytest.raises(CaseStoreError, match=message):
        mistake(store, table)


def test_the_report_says_when_a_number_outgrows_its_scale(store):
    random = np.random.default_rng(0)

    def table(rows):
        return (
            pd.DataFrame(random.normal(50, [10, 900, 900], (rows, 3))).add_prefix("x").assign(y=0)
        )

    cases = store.load("cases", table(20).assign(x1=50.0, x2=50.0), "y", weights={"x2": 0})
    [note] = store.load("cases", table(200)).report.notes
    assert "as widely in 'x1' as" in note
    cases.refit()
    assert store.load("cases", table(200)).report.notes == []
    assert store.load("cases", table(1).assign(x0=250.0)).report.notes == []


def test_a_mask_is_not_taken_for_the_ids_0_and_1(store, frame):
    cases = store.load("cases", frame.assign(id=[0, 1, 2]), "y", "id", ["by"])
    with pytest.raises(CaseStoreError, match="not ids"):
        cases.delete(np.array([False, False, True]))
    assert len(cases) == 3


def test_skipping_past_every_case_opens_none(store, frame):
    assert store.load("cases", frame, "y", "id", ["by"]).cases(skip=10**12) == []
