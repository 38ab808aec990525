import numpy as np
import pytest

from scripts.evaluate_reliability import generated, sampling_floor, trials


def test_the_floor_is_the_mean_error_of_a_share():
    expected = np.sqrt(2 / np.pi * 0.75 * 0.25 / 1000)
    assert sampling_floor(np.full(1000, 0.75)) == pytest.approx(expected, rel=0.15)


def test_a_small_trial(store):
    _, data = next(generated())
    trial = next(trials(store, data, rows=600, seed=0))
    assert trial["reliability"] > 0.6
    assert trial["planted flagged"] >= 0.95 > trial["ordinary flagged"]
