import numpy as np


def test_a_rare_scattered_class_is_judged_against_its_own_spacing(store):
    rng = np.random.default_rng(0)
    usual, rare = rng.normal(size=(10_200, 5)), rng.normal(12, 3, (260, 5))
    labels = ["usual"] * 10_000 + ["rare"] * 60
    explainer = store.load("cases", np.vstack([usual[200:], rare[200:]]), labels).explainer()

    def flagged(rows, label):
        found = explainer.explain_batch(rows, predictions=[label] * len(rows))
        return np.mean([e.verdict == "no close precedent" for e in found])

    assert flagged(rare[:200], "rare") <= 0.05
    assert flagged(usual[:200], "usual") <= 0.03
    assert flagged(rare[:200] + 20, "rare") == 1
    assert flagged(usual[:200] - 5, "usual") == 1
