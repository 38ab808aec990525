import numpy as np
import pytest
from numpy.testing import assert_allclose

from casestore.errors import InputError
from casestore.similarity.standardise import Moments, standardisation, standardise


def moments_of(values, pieces=1):
    moments = Moments()
    for chunk in np.array_split(values, pieces):
        moments.add(chunk)
    return moments


@pytest.mark.parametrize("pieces", [1, 7, 400])
@pytest.mark.parametrize("unit", [1, 1e200, 1e-200, 1e307])
def test_moments_hold_at_any_magnitude_and_chunking(pieces, unit):
    values = np.random.default_rng(0).normal(1, 2, (300, 3))
    values[::4, 1] = np.nan
    values[:150, 2] = 0
    moments = moments_of(values * unit, pieces)
    assert_allclose(moments.mean, np.nanmean(values, axis=0) * unit, rtol=1e-12)
    assert_allclose(moments.scale, np.nanstd(values, axis=0) * unit, rtol=1e-12)
    assert moments.has_missing.tolist() == [False, True, False]


@pytest.mark.parametrize("pieces", [1, 7])
def test_constant_and_empty_columns_have_scale_one(pieces):
    row = [14.62, 0, 1e200, 1e-200, np.nan]
    moments = moments_of(np.tile(row, (1000, 1)), pieces)
    assert moments.mean.tolist() == [*row[:-1], 0]
    assert moments.scale.tolist() == [1] * 5


def test_a_small_spread_far_from_zero_is_kept_but_rounding_noise_is_not():
    steps = np.arange(1000)[:, None] % 2
    moments = moments_of(np.hstack([1.7e9 + steps, 1 + steps * 2.0**-52]), 3)
    assert_allclose(moments.scale, [0.5, 1], rtol=1e-9)


def test_input_is_converted_and_left_alone():
    values = np.array([[0.0], [np.nan], [254.0]])
    assert moments_of(values).scale == moments_of(np.uint8([[0], [254]])).scale == 127
    assert_allclose(values.ravel(), [0, np.nan, 254])


def test_nan_stays_visible():
    values = np.array([[1.0], [np.nan], [3.0]])
    assert_allclose(standardise(values, standardisation([values])).ravel(), [-1, np.nan, 1])


def test_infinity_and_a_changing_width_are_refused():
    with pytest.raises(InputError, match="Column 1 holds an infinite"):
        Moments().add([[0, -np.inf]])
    with pytest.raises(InputError, match="from 2 to 1"):
        standardisation([np.ones((3, 2)), np.ones((3, 1))])
    with pytest.raises(InputError, match="from 1 to 2"):
        standardise(np.ones((1, 2)), {"mean": [0], "scale": [1]})
