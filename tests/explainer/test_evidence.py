"""Verdicts, ties, comparisons, regression and calibration on stored cases."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from casestore import ForestProximity, HiddenActivations, InputError, TreeLeaf
from tests.explainer import support
from tests.explainer.support import distances, load, positions
from tests.similarity import oracles
from tests.similarity.fakes import network

X, y, HELD_OUT, TRUTHS = support.numeric(1000, queries=700)
CALIBRATION, QUERIES = (HELD_OUT[:400], TRUTHS[:400]), HELD_OUT[400:]
MODEL = LogisticRegression().fit(X, y)


@pytest.fixture(scope="module")
def cases(shared_store):
    return load(shared_store, X, y)


def test_far_queries_have_no_precedent_and_ordinary_ones_do(cases):
    explainer = cases.explainer(model=MODEL)
    far = explainer.explain_instance(X[0] + 3e8)
    assert far.verdict == "no close precedent"
    assert far.summary().startswith("NO CLOSE PRECEDENT: The nearest case is at distance")
    verdicts = [e.verdict for e in explainer.explain_batch(QUERIES)]
    assert verdicts.count("no close precedent") <= 0.03 * len(verdicts)
    assert {"supported", "contested", "contradicted"} <= set(verdicts)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_identical_rows_with_both_labels_are_contested(shared_store, order):
    explainer = load(shared_store, np.ones((100, 2)), np.repeat(order, 50)).explainer()
    e = explainer.explain_instance([1, 1], predicted_class=1)
    assert e.verdict == "contested"
    assert (e.tie.size, e.tie.shown, e.tie.labels) == (100, 5, {0: 50, 1: 50})
    assert e.tie.score_range == (0, 1)


def test_a_stored_case_is_left_out_but_its_duplicate_stays(shared_store):
    rows, labels = np.vstack([X[:50], X[:1]]), [*y[:50], y[0]]
    cases = load(shared_store, rows, labels, id=[f"L-{i}" for i in range(51)])
    e = cases.explainer().explain_case("L-0")
    assert "L-0" not in [case.id for case in e.neighbors]
    assert [case.id for case in e.neighbors if case.identical] == ["L-50"]
    assert e.predicted_class == e.true_class == y[0]
    assert "[identical]" in e.summary()


def test_the_base_rate_stands_beside_the_score(shared_store):
    cases = load(shared_store, X, (np.arange(1000) < 20).astype(int))
    explainer = cases.explainer()
    e = explainer.explain_instance(QUERIES[0], predicted_class=0)
    assert "against a base rate of 98%" in e.summary()
    cases.delete(range(10))
    assert explainer.explain_instance(X[0], predicted_class=1).base_rate == pytest.approx(10 / 990)


def test_a_small_leaf_shows_its_size_and_outsiders(cases):
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    found = cases.explainer(similarity=TreeLeaf(tree, "nearest")).explain_batch(QUERIES[:60])
    summary = next(e for e in found if e.leaf_size == 1).summary()
    assert "Only 1 of the 5 cases asked for is in the query's leaf" in summary
    assert summary.count("[outside the leaf]") == 4


def test_bands_move_the_verdict(cases):
    found = cases.explainer(model=MODEL).explain_batch(QUERIES[:60])
    row = next(e.test_sample for e in found if e.correspondence_interpretation == "medium")
    e = cases.explainer(model=MODEL, bands=(0.7, 0.6)).explain_instance(row)
    assert (e.correspondence_interpretation, e.verdict) == ("high", "supported")


@pytest.mark.parametrize(("metric", "power"), [("euclidean", 2), ("manhattan", 1)])
def test_feature_shares_make_up_the_distance(cases, metric, power):
    e = cases.explainer(model=MODEL, metric=metric).explain_instance(QUERIES[0], opposing=1)
    for case in (*e.neighbors, *e.opposing):
        gaps = np.abs((X[case.index] - QUERIES[0]) / X.std(axis=0)) ** power
        assert gaps.sum() == pytest.approx(case.distance**power, rel=1e-4)
        shares = dict(zip(e.feature_names, gaps / gaps.sum(), strict=True))
        assert {part.name: part.share for part in e.compare(case)} == pytest.approx(shares)


def test_shares_are_not_called_parts_of_a_cosine_distance(cases):
    e = cases.explainer(model=MODEL, metric="cosine").explain_instance(QUERIES[0])
    assert "not parts of the distance" in " ".join(e.summary().split())


def test_an_unseen_category_is_a_reported_mismatch(shared_store):
    frame = pd.DataFrame({"size": [1.0, 2.0, 3.0, 4.0], "town": ["Ayr", "Ayr", "Ely", "Ely"]})
    explainer = load(shared_store, frame, [0, 0, 1, 1]).explainer()
    e = explainer.explain_instance({"size": 1.0, "town": "Rye"}, predicted_class=0)
    assert e.unseen == {"town": "Rye"}
    assert e.neighbors[0].distance == pytest.approx(2**0.5)


TARGETS = X[:, 0] * 10 + X[:, 1]


def test_regression(shared_store):
    explainer = load(shared_store, X, TARGETS).explainer(model=LinearRegression().fit(X, TARGETS))
    found = explainer.explain_batch(QUERIES[:9], QUERIES[:9, 0])
    for e, row in zip(found, support.feature_distances(QUERIES[:9], X), strict=True):
        nearest = oracles.nearest(row, 5)
        weights = (1 + row[nearest]) ** -3
        mean = np.average(TARGETS[nearest], weights=weights)
        spread = np.average((TARGETS[nearest] - mean) ** 2, weights=weights) ** 0.5
        assert positions(e.neighbors) == nearest.tolist()
        assert (e.neighbor_mean, e.neighbor_spread) == pytest.approx((mean, spread), abs=1e-4)
        assert e.prediction_gap == pytest.approx(e.predicted_class - mean, abs=1e-4)
        assert (e.correspondence, e.base_rate, e.is_correct()) == (None, None, None)
    assert explainer.explain_instance(X[0], predicted_class=1e4).verdict == "contradicted"
    assert explainer.explain_case(3).true_class == TARGETS[3]
    for options in ({"opposing": 1}, {"model": MODEL}, {"predicted_class": "high"}):
        with pytest.raises(InputError, match="numeric target"):
            explainer.explain_instance(X[0], **options)
    with pytest.raises(InputError, match="needs classes"):
        explainer.calibrate(QUERIES, QUERIES[:, 0])


def test_regression_on_whole_numbers_takes_fractional_predictions(shared_store):
    targets = TARGETS.round().astype(int)
    forest = RandomForestRegressor(7, random_state=0).fit(X, targets)
    cases = load(shared_store, X, targets, task="regression")
    found = cases.explainer(similarity=ForestProximity(forest)).explain_batch(QUERIES[:5])
    assert [e.predicted_class for e in found] == forest.predict(QUERIES[:5]).tolist()
    leaves = oracles.leaf_distances(forest.apply(QUERIES[:1]), forest.apply(X))[0]
    assert distances(found[0].neighbors) == pytest.approx(np.sort(leaves)[:5])


@pytest.fixture(scope="module")
def calibrated(shared_store):
    cases = load(shared_store, X, y, metadata={"site": np.arange(1000) % 2})
    explainer, earlier = (cases.explainer(model=MODEL) for _ in range(2))
    assert explainer.explain_instance(QUERIES[0]).reliability is None
    return cases, explainer, earlier, explainer.calibrate(*CALIBRATION)


def test_reliability_finds_errors_on_other_rows(calibrated):
    _, explainer, _, report = calibrated
    assert (report.rows, report.errors) == (400, (MODEL.predict(HELD_OUT) != TRUTHS)[:400].sum())
    found = explainer.explain_batch(QUERIES, TRUTHS[400:])
    right, reliability = [e.is_correct() for e in found], [e.reliability for e in found]
    probability = MODEL.predict_proba(QUERIES).max(axis=1)
    assert [e.probability for e in found] == pytest.approx(probability)
    assert roc_auc_score(right, reliability) > roc_auc_score(right, probability) + 0.05
    assert np.mean(reliability) == pytest.approx(np.mean(right), abs=0.06)
    for e, row in zip(found[:9], support.feature_distances(QUERIES, X), strict=False):
        wide = oracles.nearest(row, 50)
        score = oracles.correspondence(row[wide], y[wide], e.predicted_class)
        assert e.findings.wide_correspondence == pytest.approx(score, abs=1e-5)


def test_other_explainers_find_the_calibration(calibrated):
    cases, explainer, earlier, _ = calibrated
    expected = explainer.explain_instance(QUERIES[0]).reliability
    earlier.explain_instance(QUERIES[0])  # this search tells it that the space has changed
    twin = LogisticRegression().fit(X, y)
    for other in (cases.explainer(model=twin), cases.explainer(model=twin.predict), earlier):
        assert other.explain_instance(QUERIES[0], model=twin).reliability == expected
    assert 0 < explainer.explain_instance(QUERIES[0], predicted_class=1).reliability < 1


@pytest.mark.parametrize(
    "options",
    [
        {"model": LogisticRegression(C=0.01).fit(X, y)},
        {"model": lambda rows: MODEL.predict(rows)},
        {"k": 6},
        {"distance_weighted": False},
        {"where": {"site": 1}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_calibration_holds_only_for_what_it_was_made_with(calibrated, options):
    assert calibrated[1].explain_instance(QUERIES[0], **options).reliability is None


class TwoRules:
    def usual(self, rows):
        return MODEL.predict(rows)

    def cautious(self, rows):
        return np.zeros(len(rows), int)


def test_methods_of_one_object_are_different_models(cases):
    rules, explainer = TwoRules(), cases.explainer(k=3)
    explainer.calibrate(*CALIBRATION, model=rules.usual)
    assert explainer.explain_instance(QUERIES[0], model=rules.usual).reliability is not None
    assert explainer.explain_instance(QUERIES[0], model=rules.cautious).reliability is None


def test_a_calibration_covers_each_class_space_and_goes_with_a_refit(cases):
    strategy = HiddenActivations(network().fit(X, y), output_weighting="predicted_class")
    explainer = cases.explainer(similarity=strategy)
    explainer.calibrate(*CALIBRATION)
    found = cases.explainer(similarity=strategy).explain_batch(QUERIES[:30])
    assert {e.predicted_class for e in found if e.reliability is not None} == {0, 1, 2}
    explainer.refit()
    assert explainer.explain_instance(QUERIES[0]).reliability is None


def test_calibrating_on_the_stored_cases_is_refused(cases):
    with pytest.raises(InputError, match="are stored cases"):
        cases.explainer(model=MODEL).calibrate(X[:200], y[:200])


def test_new_rows_may_have_many_stored_copies(shared_store):
    coarse = np.sign(X[:, :2]), np.sign(HELD_OUT[:200, :2])
    explainer = load(shared_store, coarse[0], y).explainer()
    assert explainer.calibrate(coarse[1], TRUTHS[:200], [0] * 200).rows == 200
