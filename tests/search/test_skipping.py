"""What lets a search skip cells must stay true for every case, also those added later."""

import numpy as np
import pytest

from casestore.search import cells
from tests.search.oracle import assert_nearest, clustered, encode, pairs


@pytest.mark.parametrize("offset", [0, 1e4], ids=["centred", "far from the origin"])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_no_case_lies_before_its_cells_clearance(scale, offset):
    rng = np.random.default_rng(0)
    sketches = ((clustered(rng, 2000, 20) + offset) * scale).astype(np.float32)
    centres = np.vstack([sketches[:30], sketches[:1]])
    members, spans = sketches[100:400], cells.spans(centres)

    found = cells.clearances(centres, spans, 0, members)

    for home in range(1, 30):
        line = centres[0].astype(float) - centres[home]
        first = ((members.astype(float) - centres[home]) @ line).min() / np.linalg.norm(line)
        assert first - 0.05 * scale < found[home] <= first
    assert found[0] <= 0
    assert found[30] <= 0


@pytest.mark.parametrize("width", [6, 19, 130])
def test_cases_added_between_the_clusters_and_with_new_labels_are_found(store, width):
    rng = np.random.default_rng(width)
    first = clustered(rng, 3000, width)
    # Halfway between two cases: mostly where no cell had any, and in cells of another label.
    later = (first[:400] + first[400:800]) / 2
    queries = (later + rng.normal(0, 0.5, later.shape))[:150]
    labels = np.concatenate([first[:, 0] > np.median(first[:, 0]), rng.integers(0, 3, 400)])
    case_set = store.load("cases", first, labels[:3000])
    store.load("cases", later, labels[3000:])

    cases, points = encode(first, np.vstack([first, later]), queries)
    explainer = case_set.explainer()
    found = explainer.explain_batch(queries, predictions=[0] * 150, opposing=2)
    scoped = explainer.explain_batch(queries, predictions=[0] * 150, where={"label": 2})
    for e, of_new_label, point in zip(found, scoped, points, strict=True):
        assert_nearest(pairs(e.neighbors), cases, point, 5)
        assert_nearest(pairs(e.opposing), cases, point, 2, eligible=labels != 0)
        assert_nearest(pairs(of_new_label.neighbors), cases, point, 5, eligible=labels == 2)


def test_only_data_whose_cells_overlap_gets_smaller_ones():
    rng, cases = np.random.default_rng(0), 160_000
    rows = cells.sample_size(cases)
    noise, groups = rng.normal(size=(rows, 30)), clustered(rng, rows, 30)
    assert len(cells.fit_centres(noise.astype(np.float32), cases, rng)) == 1200
    assert len(cells.fit_centres(groups.astype(np.float32), cases, rng)) == 400
