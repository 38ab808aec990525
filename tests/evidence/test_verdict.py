from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from casestore.evidence.correspondence import Bands, compute_correspondence
from tests.evidence.numpy_search import Cases, explain_given


def equally_near(labels):
    return [(1.0, label) for label in labels]


@pytest.mark.parametrize(
    ("labels", "verdict", "reason"),
    [
        ("aaaaa", "supported", "All 5 nearest cases have"),
        ("aaaab", "contested", "4 of the 5 nearest cases have"),
        ("aabbb", "contested", "carry 40% of the weight"),
        ("abbcc", "contradicted", "1 of the 5 nearest cases has"),
        ("bbbbb", "contradicted", "None of the 5"),
        ("b", "contradicted", "The nearest case does not have"),
        ("", "no close precedent", "No stored case"),
    ],
)
def test_verdict_follows_the_score(labels, verdict, reason):
    e = explain_given(equally_near(labels), "a")
    assert e.verdict == verdict
    assert reason in e.reason


def test_bands_move_the_verdict():
    e = explain_given(equally_near("aaaab"), "a", {"bands": Bands(0.8, 0.6)})
    assert (e.verdict, e.correspondence_interpretation) == ("supported", "high")


def test_weightless_neighbours_decide_nothing():
    e = explain_given(equally_near("aa"), "a", {"class_weights": {"a": 0.0}})
    assert (e.verdict, e.correspondence_interpretation) == ("contested", "undefined")


def test_a_far_query_has_no_precedent_whatever_its_score():
    cases = Cases(np.random.default_rng(0).normal(size=(200, 3)), [1] * 200)
    e = cases.explain([3e8, 0, 0], 1)
    assert (e.correspondence, e.verdict) == (1.0, "no close precedent")
    assert cases.explain([0, 0, 0], 1).verdict == "supported"


def test_sharing_no_leaf_is_no_precedent():
    e = explain_given(equally_near("aaa"), "a", {"max_distance": 1.0}, far_distance=1.0)
    assert e.verdict == "no close precedent"


@pytest.mark.parametrize("predicted", [0, 1])
def test_identical_rows_of_both_labels_are_contested_in_either_order(predicted):
    e = Cases(np.ones((100, 2)), [0] * 50 + [1] * 50).explain([1, 1], predicted)
    assert e.correspondence == 1 - predicted
    assert e.verdict == "contested"
    assert (e.tie.size, e.tie.labels, e.tie.score_range) == (100, {0: 50, 1: 50}, (0, 1))
    assert all(neighbor.identical for neighbor in e.neighbors)
    assert "100 cases tie for the last place (0: 50, 1: 50)" in e.summary()


def test_a_tie_that_cannot_change_the_band_is_only_reported():
    tie = {"tie_size": 9, "tie_shown": 1, "tie_labels": {"a": 4, "b": 5}}
    e = explain_given([(0, "a"), (0, "a"), (3, "a")], "a", **tie)
    assert (e.verdict, e.tie.size) == ("supported", 9)


@given(
    st.lists(st.sampled_from("abc"), min_size=4, max_size=7),
    st.integers(1, 3),
    st.dictionaries(st.sampled_from("abc"), st.sampled_from([0.0, 0.5, 4.0])),
)
def test_tie_range_covers_exactly_the_ways_to_break_it(tied, shown, weights):
    settled = [(0.2, "a"), (0.5, "b")]
    scores = [
        compute_correspondence([(0, *c) for c in settled + equally_near(pick)], "a", True, weights)[
            0
        ]
        for pick in combinations(tied, shown)
    ]
    e = explain_given(
        settled + equally_near(tied[:shown]),
        "a",
        {"class_weights": weights},
        tie_size=len(tied),
        tie_shown=shown,
        tie_labels={c: tied.count(c) for c in set(tied)},
    )
    assert e.tie.score_range == pytest.approx((min(scores), max(scores)))


def test_the_base_rate_stands_beside_the_score():
    e = Cases(np.arange(100.0)[:, None], [0] * 98 + [1] * 2).explain([10.2], 0)
    assert "100% (high), against a base rate of 98%" in e.summary()


def test_a_small_leaf_shows_its_size_shortfall_and_outsiders():
    e = explain_given(equally_near("aaaaa"), "a", leaf_size=2)
    for place, neighbor in enumerate(e.neighbors):
        neighbor.in_leaf = place < 2
    assert (e.leaf_size, e.shortfall) == (2, 3)
    assert "leaf holds only 2 cases" in e.reason
    assert e.summary().count("[outside the leaf]") == 3


REGRESSION = {"task": "regression", "target_spread": 20.0}


def test_regression_has_a_weighted_mean_and_no_class_score():
    e = explain_given([(0, 10.0), (1, 19.0)], 13.0, REGRESSION)
    assert (e.neighbor_mean, e.neighbor_spread, e.prediction_gap) == pytest.approx((11, 8**0.5, 2))
    assert e.correspondence is None
    assert "Correspondence" not in e.summary()


@pytest.mark.parametrize(
    ("targets", "predicted", "verdict"),
    [
        ([95, 105], 103, "supported"),
        ([95, 105], 110, "contested"),
        ([95, 105], 80, "contradicted"),
        ([100, 100], 101, "supported"),
        ([50, 150], 100, "contested"),
    ],
)
def test_regression_verdict_measures_the_gap_in_spreads(targets, predicted, verdict):
    assert explain_given(equally_near(targets), predicted, REGRESSION).verdict == verdict


def test_regression_resting_on_a_tie_is_contested():
    e = explain_given(equally_near([5, 5]), 5, REGRESSION, tie_size=40, tie_shown=2)
    assert e.verdict == "contested"
    assert "2 of 40" in e.reason
