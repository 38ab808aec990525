import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from casestore.errors import InputError, InputTypeError
from casestore.evidence.correspondence import (
    Bands,
    check_class_weights,
    compute_correspondence,
    euclidean_distance,
)

magnitudes = st.floats(0, 1e300)


@given(
    st.lists(st.tuples(magnitudes, st.integers(0, 2)), min_size=1, max_size=8),
    st.dictionaries(st.integers(0, 2), st.just(0.0) | st.floats(1e-100, 1e100)),
    st.booleans(),
)
def test_score_equals_exact_arithmetic_at_any_magnitude(cases, weights, weighted):
    exact = [
        Fraction(weights.get(label, 1)) / (1 + Fraction(d)) ** (3 * weighted) for d, label in cases
    ]
    score, band = compute_correspondence([(0, *case) for case in cases], 0, weighted, weights)
    if sum(exact):
        agreeing = sum(w for w, (_, label) in zip(exact, cases, strict=True) if label == 0)
        assert score == pytest.approx(float(agreeing / sum(exact)), abs=1e-9)
    else:
        assert (score, band) == (0.0, "undefined")


def test_float32_distances_do_not_underflow():
    cases = [(0, np.float32(1e18), "a"), (1, np.float32(2e18), "b")]
    assert compute_correspondence(cases, "a")[0] == pytest.approx(8 / 9)


@pytest.mark.parametrize(("agreeing", "band"), [(17, "high"), (14, "medium"), (13, "low")])
@pytest.mark.parametrize("distance", [0.0, 0.1, 0.7, 3.3])
def test_band_edges_survive_rounding(agreeing, band, distance):
    cases = [(i, distance, i < agreeing) for i in range(20)]
    assert compute_correspondence(cases, True)[1] == band


def test_labels_are_compared_by_python_equality():
    assert compute_correspondence([(0, 0, 1), (1, 0, 1.0), (2, 0, True), (3, 0, "1")], 1)[0] == 0.75


@pytest.mark.parametrize("cases", [[], [(0, math.inf, 1)]])
def test_no_weight_is_undefined(cases):
    assert compute_correspondence(cases, 1) == (0.0, "undefined")


@pytest.mark.parametrize("distance", [-1, math.nan])
def test_impossible_distances_are_refused(distance):
    with pytest.raises(InputError, match="0 or more"):
        compute_correspondence([(0, distance, 1)], 1)


@pytest.mark.parametrize("weight", [-1, math.nan, math.inf, "2", None])
def test_bad_class_weights_are_refused_by_class(weight):
    with pytest.raises(InputError, match="'rare'"):
        check_class_weights({"rare": weight})


def test_class_weights_must_be_a_mapping():
    with pytest.raises(InputTypeError, match="map labels"):
        check_class_weights([1, 2])


@pytest.mark.parametrize(("high", "medium"), [(0.5, 0.7), (85, 70), (0.9, 0), (math.nan, 0.5)])
def test_bad_bands_are_refused(high, medium):
    with pytest.raises(InputError, match="medium <= high"):
        Bands(high, medium)


def test_euclidean_distance_neither_wraps_nor_overflows():
    assert euclidean_distance(np.uint8([0, 0]), np.uint8([3, 4])) == 5
    assert euclidean_distance([0, 0], [3e200, 4e200]) == pytest.approx(5e200)
    with pytest.raises(InputError, match="2 and 1"):
        euclidean_distance([0, 0], [1])
