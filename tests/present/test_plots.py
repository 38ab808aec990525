import io

import numpy as np
import pytest
from matplotlib.text import Text

from casestore.errors import InputError
from casestore.present.plots.scene import MISSING_PLACE, build_scene
from tests.evidence.numpy_search import Cases
from tests.present.samples import SHAPES, embeddings_only, mixed, named, numeric

pytestmark = pytest.mark.filterwarnings("error")
every_type = pytest.mark.parametrize("plot_type", ["radar", "bar", "parallel"])


def texts(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=40)
    return [text.get_text() for text in figure.findobj(Text)]


@every_type
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_drawn_under_its_verdict(shape, plot_type):
    e = SHAPES[shape]()
    written = texts(e.plot(plot_type))
    assert e.verdict.capitalize() in written
    assert ("#2 (erased)" in written) == (shape == "erased")


@every_type
def test_dollars_are_not_mathematics(plot_type):
    assert r"$\nope{$" in texts(named(r"$\nope{$").plot(plot_type))


def test_each_feature_has_its_own_scale():
    places = build_scene(numeric(4), 30, True, True).places
    assert places.min(axis=0).tolist() == [0] * 4
    assert places.max(axis=0).tolist() == [1] * 4
    for axes in numeric(4).plot("bar").axes:
        assert max(abs(bar.get_width()) for bar in axes.patches) > 0.3 * np.ptp(axes.get_xlim())


def test_a_missing_number_is_off_the_scale_and_named():
    income = build_scene(mixed(), 30, True, True).scales[1]
    assert income.ticks == {MISSING_PLACE: "(missing)", 0: "-1.5", 1: "52000"}


def test_among_hundreds_the_telling_feature_is_drawn_and_highlighted():
    rows = np.random.default_rng(0).normal(size=(30, 300))
    query = rows[0] + 20 * (np.arange(300) == 217)
    e = Cases(rows, np.arange(30) % 2).explain(query, 0)
    first = build_scene(e, 10, True, True).scales[0]
    assert (first.name, first.highlighted) == ("217", True)
    assert not any(scale.highlighted for scale in build_scene(e, 10, False, True).scales)


def test_size_distances_and_file_are_honoured(tmp_path):
    figure = numeric(4).plot("radar", True, False, tmp_path / "plot.png", (7, 5))
    assert figure.get_size_inches().tolist() == [7, 5]
    assert not any("distance" in text.get_text() for text in figure.legends[0].get_texts())
    assert (tmp_path / "plot.png").read_bytes()[:4] == figure._repr_png_()[:4] == b"\x89PNG"


def test_bad_requests_are_refused(tmp_path):
    for e, arguments, message in [
        (numeric(2), {"plot_type": "pie"}, "radar, bar, parallel"),
        (numeric(2), {"max_features": 0}, "1 or more"),
        (numeric(2), {"save_path": tmp_path / "absent" / "plot.png"}, "folder that exists"),
        (embeddings_only(), {}, "no features"),
    ]:
        with pytest.raises(InputError, match=message):
            e.plot(**arguments)
