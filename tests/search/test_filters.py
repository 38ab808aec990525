from datetime import date

import numpy as np
import pandas as pd
import pytest

from casestore import InputError, InputTypeError, NotFoundError
from tests.search.oracle import assert_nearest, clustered, encode, pairs

ROWS = 12_000
FEATURES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(clustered(rng, ROWS + 12, 4), columns=FEATURES)
    return frame.assign(
        case=[f"C-{number}" for number in range(len(frame))],
        outcome=rng.choice(["paid", "late", "fraud"], len(frame), p=[0.9, 0.098, 0.002]),
        lot=rng.integers(-5000, 5000, len(frame)),
        side=frame["a"].rank(pct=True),
        region=np.where(frame["b"] > frame["b"].quantile(0.9), "o'north", "south"),
        day=[date.fromordinal(738_000 + int(days)) for days in rng.integers(0, 900, len(frame))],
        note=rng.choice(np.array(["x" * 70 + "a", "x" * 70 + "b", "", None]), len(frame)),
    )


@pytest.fixture(scope="module")
def case_set(shared_store, frame):
    metadata = ["lot", "side", "region", "day", "note"]
    return shared_store.load("filtered", frame[:ROWS], "outcome", "case", metadata)


FILTERS = {
    "one value": ({"lot": 17}, lambda f: f.lot == 17),
    "nothing": ({"lot": 99_999}, lambda f: f.lot > 1e9),
    "empty list": ({"lot": []}, lambda f: f.lot > 1e9),
    "list": ({"lot": [-3, 0, 4000, 4001]}, lambda f: f.lot.isin([-3, 0, 4000, 4001])),
    "half a percent": ({"lot": {"<": -4950}}, lambda f: f.lot < -4950),
    "range across zero": ({"lot": {">=": -300, "<=": 250.5}}, lambda f: f.lot.between(-300, 250)),
    "most": ({"lot": {">": -4000}}, lambda f: f.lot > -4000),
    "a far corner": ({"side": {"<": 0.02}}, lambda f: f.side < 0.02),
    "a far side": ({"side": {"gt": 0.75}}, lambda f: f.side > 0.75),
    "a region": ({"region": "o'north"}, lambda f: f.region == "o'north"),
    "not": ({"region": {"!=": "south"}}, lambda f: f.region != "south"),
    "not in": ({"lot": {"not in": range(4000)}}, lambda f: ~f.lot.between(0, 3999)),
    "before": ({"day": {"<": "2021-09-01"}}, lambda f: f.day < date(2021, 9, 1)),
    "missing": ({"note": None}, lambda f: f.note.isna()),
    "not keeps missing": ({"note": {"!=": ""}}, lambda f: f.note != ""),
    "long text": ({"note": "x" * 70 + "b"}, lambda f: f.note == "x" * 70 + "b"),
    "rare label": ({"label": "fraud"}, lambda f: f.outcome == "fraud"),
    "labels": ({"outcome": ["late", "other"]}, lambda f: f.outcome == "late"),
    "feature": ({"c": {">": 9.5}}, lambda f: f.c > 9.5),
    "all at once": (
        {"label": {"!=": "paid"}, "side": {">": 0.5}, "lot": {"<": 0}},
        lambda f: (f.outcome != "paid") & (f.side > 0.5) & (f.lot < 0),
    ),
}


@pytest.mark.parametrize("k", [5, 100])
@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_gives_the_nearest_eligible_cases(case_set, frame, name, k):
    where, passes = FILTERS[name]
    stored, rows = frame[:ROWS], frame[ROWS:]
    cases, queries = encode(stored[FEATURES], stored[FEATURES], rows[FEATURES])
    explainer = case_set.explainer(k=k)
    batch = explainer.explain_batch(rows, predictions=["paid"] * len(rows), where=where)
    for number, (e, query) in enumerate(zip(batch, queries, strict=True)):
        assert_nearest(pairs(e.neighbors), cases, query, k, eligible=passes(stored))
        alone = explainer.explain_instance(rows.iloc[number], predicted_class="paid", where=where)
        assert pairs(alone.neighbors) == pairs(e.neighbors)
    scanned = case_set.explainer(k=k, algorithm="brute").explain_instance(
        rows.iloc[0], predicted_class="paid", where=where
    )
    assert pairs(scanned.neighbors) == pairs(batch[0].neighbors)


def test_opposing_cases_obey_the_filter(case_set, frame):
    stored, row = frame[:ROWS], frame[ROWS : ROWS + 1]
    cases, [query] = encode(stored[FEATURES], stored[FEATURES], row[FEATURES])
    where = {"side": {">": 0.8}}
    e = case_set.explainer().explain_instance(row, predicted_class="paid", where=where, opposing=4)
    eligible = (stored.side > 0.8) & (stored.outcome != "paid")
    assert_nearest(pairs(e.opposing), cases, query, 4, eligible=eligible)


def test_excluded_ids_give_way_to_the_next_nearest(case_set, frame):
    explainer, row = case_set.explainer(), frame.iloc[ROWS]
    ids = [n.id for n in explainer.explain_instance(row, predicted_class="paid", k=205).neighbors]
    for exclude, rest in (([*ids[:200], "unknown"], ids[200:]), (ids[0], ids[1:6]), ([], ids[:5])):
        e = explainer.explain_instance(row, predicted_class="paid", exclude=exclude)
        assert [neighbor.id for neighbor in e.neighbors] == rest


def test_a_stored_case_is_left_out_of_its_own_neighbours(case_set, frame):
    [cases] = encode(frame[:ROWS][FEATURES], frame[:ROWS][FEATURES])
    e = case_set.explainer().explain_case("C-17", where={"lot": {">": 0}})
    eligible = (frame.lot[:ROWS] > 0) & (frame.index[:ROWS] != 17)
    assert_nearest(pairs(e.neighbors), cases, cases[17], 5, eligible=eligible)


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ({"lott": 1}, NotFoundError, "no column 'lott'"),
        ({"lot": "many"}, InputError, "'lot'.*not a number"),
        ({"lot": {"about": 3}}, InputError, "unknown operator 'about'"),
        ({"lot": {"<": [1, 2]}}, InputError, "one value per side"),
        ({"day": {"<": "01/02/2024"}}, InputError, "'day'.*2024-01-31"),
        ("lot = 1", InputTypeError, "where must map"),
    ],
)
def test_a_bad_filter_is_refused_by_name(case_set, frame, where, error, message):
    with pytest.raises(error, match=message):
        case_set.explainer().explain_instance(frame.iloc[0], predicted_class="paid", where=where)


def test_filter_values_stay_text(case_set, frame):
    hostile = ["') OR true --", '"}\\', "%s $1 %L", "NULL"]
    for where in ({"region": hostile}, {"region": {"<": "') OR true --"}}):
        e = case_set.explainer().explain_instance(
            frame.iloc[0], predicted_class="paid", where=where
        )
        assert e.neighbors == []
