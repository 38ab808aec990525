import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from casestore import AccessError


@pytest.fixture
def clusters():
    X, y = datasets.make_blobs(300, 3, centers=[[0, 0, 0], [9, 9, 9]], random_state=0)
    return pd.DataFrame(X, columns=list("abc")).assign(y=y)


def test_planted_faults_are_found_and_nothing_else(store, clusters):
    faulty = pd.concat([clusters, clusters.iloc[[20, 30]]], ignore_index=True)
    faulty.loc[[5, 6, 300], "y"] ^= 1
    faulty.loc[9, "a"] += 60 if faulty.y[9] else -60
    test = clusters.iloc[[50, 51, 52]].assign(a=lambda rows: rows.a.add([0, 0.01, 0]))
    report = store.load("t", faulty, label="y").check(test)
    assert set(report.suspect_labels.id) == {5, 6, 300}
    assert report.conflicting_duplicates.id.tolist() == [20, 300]
    assert report.isolated.id.tolist() == [9]
    assert report.overlap[["test_index", "id"]].to_numpy().tolist() == [[0, 50], [2, 52]]
    assert "row 2 equals case 52" in str(report)


def test_a_group_larger_than_k_is_one_group_and_no_suspect(store, clusters):
    copies = clusters.iloc[[0] * 40].assign(y=[0] * 20 + [1] * 20)
    report = store.load("t", pd.concat([clusters[1:], copies]), label="y").check()
    assert report.conflicting_duplicates.group.tolist() == [1] * 40
    assert report.suspect_labels.empty


def test_a_scattered_class_is_noted_rather_than_listed(store, clusters):
    clusters.loc[::30, "y"] = 2
    report = store.load("t", clusters, label="y").check()
    assert report.is_clean
    assert "not judged for 2" in report.notes[0]


def test_regression(store):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(0, 10, 300)})
    table["y"] = table.x * 3 + random.normal(0, 1, 300)
    table = pd.concat([table, table.iloc[[1, 2]].assign(y=lambda t: t.y.add([0.2, 25]))])
    table.iloc[7, 1] *= 1000
    report = store.load("t", table, label="y").check(table.head(2))
    assert report.suspect_labels.id.tolist() == [7, 301]
    assert report.conflicting_duplicates.id.tolist() == [2, 301]
    assert len(report.overlap) == 2
    assert "neighbours are around" in str(report)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes"])
def test_real_data_gives_few_findings(shared_store, name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    report = shared_store.load(name, X, label=y).check()
    findings = (
        len(report.suspect_labels) + len(report.conflicting_duplicates) + len(report.isolated)
    )
    assert findings <= 0.02 * len(X)


def test_a_reader_checks_what_it_may_see_and_is_audited(store, clusters, new_login):
    clusters.loc[5, "y"] ^= 1
    clusters.loc[9, "c"] = 1e6
    store.load("t", clusters.assign(site=[0] * 200 + [1] * 100), label="y", metadata="site")
    reader = new_login()
    store.grant(reader.name, "t", ["a", "b"], where={"site": 0}, pseudonyms="id", max_k=8)
    report = reader.store()["t"].check()
    assert (report.cases, report.k) == (200, 8)
    assert len(report.suspect_labels) == 1
    assert report.suspect_labels.id[0] not in (5, "5")
    assert (report.isolated.distance < 5).all()
    assert len(store.seen_by(reader.name)) == 200


def test_a_check_past_the_daily_limit_spends_nothing(store, clusters, new_login):
    store.load("t", clusters, label="y")
    reader = new_login()
    store.grant(reader.name, "t", cases_per_day=1000)
    with pytest.raises(AccessError, match="3,300 cases"):
        reader.store()["t"].check()
    assert store.seen_by(reader.name).empty


def test_the_command(cli, loans):
    report = json.loads(cli("check", "loans", "--against", "new.csv", "--format", "json").stdout)
    assert [row["id"] for row in report["overlap"]] == [f"L-{number}" for number in range(7)]
    text = cli("check", "loans", "--against", "new.csv", "--strict", code=3).stdout
    assert "Overlap with the 7 test rows: 7 rows" in text


@pytest.mark.parametrize("id_column", ["day", None])
def test_the_owner_lists_the_ids_in_one_audited_read(store, table, id_column):
    cases = store.load("t", table.head(6), label="outcome", id=id_column)
    cases.delete([cases.cases()[0].id])
    last = int(store.audit_log().id.max())
    report = cases.check()
    assert (report.cases, report.k) == (5, 4)
    assert store.audit_log(after_id=last).action.tolist() == ["bulk read", *["explain"] * 5]


def test_equal_cases_cost_the_owner_one_search_and_are_judged_as_for_a_reader(
    store, clusters, new_login
):
    copies = clusters.iloc[[0] * 40 + [1] * 3 + [2]].copy()
    copies.iloc[[7, 41], 3] ^= 1
    cases = store.load("t", pd.concat([clusters, copies], ignore_index=True), label="y")
    report = cases.check()
    assert len(store.audit_log(action="explain")) == 302
    reader = new_login()
    store.grant(reader.name, "t")
    expected = reader.store()["t"].check()
    assert set(report.suspect_labels.id) == set(expected.suspect_labels.id) == {307, 341}
    assert sorted(report.conflicting_duplicates.values.tolist()) == sorted(
        expected.conflicting_duplicates.values.tolist()
    )
