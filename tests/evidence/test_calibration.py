import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from casestore.errors import InputError
from casestore.evidence.assess import assess
from casestore.evidence.calibration import fit_calibration
from casestore.evidence.calibration_report import calibration_error, suggest_thresholds
from casestore.evidence.reliability import Calibration
from tests.evidence.numpy_search import Cases, explain_given


def trial(model):
    """Explain a model's predictions on labels that follow both features, with noise."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(2600, 2))
    labels = (random.random(2600) < 1 / (1 + np.exp(-2.5 * rows.sum(axis=1)))).astype(int)
    chances = 1 / (1 + np.exp(-2.5 * rows @ model))
    cases = Cases(rows[:600], labels[:600])
    return [
        cases.explain(rows[i], int(chances[i] > 0.5), labels[i], probability=max(p, 1 - p))
        for i, p in enumerate(chances)
        if i >= 600
    ]


@pytest.fixture(scope="module")
def explanations():
    return trial([1, 0])


@pytest.fixture(scope="module")
def report(explanations):
    return fit_calibration(explanations[:1000])


def rescored(e, calibration, probability=None, **findings):
    scoring = replace(e.scoring, calibration=calibration)
    found = replace(e.findings, **findings)
    return assess(found, scoring, e.test_sample, 0, e.predicted_class, e.true_class, probability)


def gain_over_probability(calibration, unseen):
    right = [e.is_correct() for e in unseen]
    own = roc_auc_score(right, [e.probability for e in unseen])
    return roc_auc_score(right, [calibration.reliability(e) for e in unseen]) - own


def test_neighbours_find_the_errors_of_a_model_that_misses_a_feature(explanations, report):
    unseen = explanations[1000:]
    assert gain_over_probability(report.calibration, unseen) > 0.1
    reliability = np.array([report.calibration.reliability(e) for e in unseen])
    assert calibration_error(reliability, np.array([e.is_correct() for e in unseen])) < 0.05


def test_neighbours_do_not_spoil_a_perfect_probability():
    explanations = trial([1, 1])
    calibration = fit_calibration(explanations[:300]).calibration
    assert gain_over_probability(calibration, explanations[300:]) > -0.002


def test_a_prediction_without_probability_uses_the_other_variant(explanations, report):
    e = explanations[0]
    with_probability = rescored(e, report.calibration, e.probability).reliability
    without = rescored(e, report.calibration).reliability
    assert 0 < without < 1
    assert without != with_probability


@pytest.mark.parametrize("change", [{"k": 9}, {"wide_correspondence": None}])
def test_no_reliability_is_guessed_under_other_settings(explanations, report, change):
    e = rescored(explanations[0], report.calibration, **change)
    assert e.reliability is None
    assert "There is no reliability" in e.summary()


def test_json_round_trip(report):
    stored = json.loads(json.dumps(report.calibration.to_json(), allow_nan=False))
    assert Calibration.from_json(stored) == report.calibration
    for damaged in (stored | {"format": 99}, {}):
        with pytest.raises(InputError, match="Calibrate again"):
            Calibration.from_json(damaged)


def test_the_report_ranks_every_signal(report):
    assert report.auroc["reliability"] > report.auroc["model_probability"] > 0.5
    assert all(name.replace("_", " ") in str(report) for name in report.auroc)


def test_thresholds_and_calibration_error_by_hand():
    reliability, right = np.array([0.15, 0.15, 0.75, 1.0]), np.array([False, True, False, True])
    first, second = suggest_thresholds(reliability, right)
    assert (first.reliability, first.reviewed, first.errors_caught) == (0.15, 0.5, 0.5)
    assert (second.errors_caught, second.accuracy_of_rest) == (1, 1)
    assert calibration_error(reliability, right) == pytest.approx((0.7 + 0.75) / 4)


def test_the_fewest_errors_allowed_are_enough(explanations):
    rows = [e for e in explanations if e.is_correct()][:45]
    rows += [e for e in explanations if not e.is_correct()][:5]
    assert "figures are rough" in str(fit_calibration(rows))


def test_unusable_rows_are_refused(explanations):
    for rows, message in [
        (explanations[:10], "at least 50 rows"),
        ([e for e in explanations if e.is_correct()], "at least 5 errors"),
        ([e for e in explanations if not e.is_correct()], "predictions are right"),
        ([explain_given([(1, "a")], "a")], "no true label"),
        ([explain_given([(1, 2.0)], 2.0, {"task": "regression"})], "needs classes"),
        ([explanations[0], rescored(explanations[1], None, k=3)], "same settings"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_calibration(rows)
