import html
import re

import pytest

from casestore.present.html import html_report, least_reliable_first
from tests.evidence.numpy_search import explain_given
from tests.present.samples import SHAPES, embeddings_only, named, numeric


@pytest.mark.parametrize("build", [*SHAPES.values(), embeddings_only])
def test_every_shape_gives_a_page_that_needs_nothing_else(build):
    e = build()
    page = e.to_html()
    assert page.startswith("<!DOCTYPE html>")
    assert e.reason in html.unescape(page)
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page)


def test_the_notebook_view_escapes_text_and_scopes_its_styles():
    fragment = named("<i>x</i>")._repr_html_()
    assert "<i>" not in fragment
    assert "&lt;i&gt;x" in fragment
    selectors = re.findall(r"^\s*([^@\s][^{\n]*)\{", fragment, re.MULTILINE)
    assert {part.split()[0] for rule in selectors for part in rule.split(",")} == {".casestore"}


def test_order_is_by_verdict_or_else_by_reliability():
    good, mixed, bad, alone = batch = [
        explain_given([(1, label) for label in labels], "a") for labels in ("aa", "ab", "bb", "")
    ]
    assert least_reliable_first(batch) == [alone, bad, mixed, good]
    for e, reliability in ((good, 0.2), (mixed, 0.9), (bad, 0.5)):
        e.restore({"reliability": reliability})
    assert least_reliable_first(batch) == [alone, good, bad, mixed]


def test_a_thousand_wide_explanations_stay_small_and_folded():
    page = html_report([numeric(784)] * 1000)
    assert (page.count("<details"), page.count(" open>")) == (1000, 3)
    assert len(page) < 5_000_000


def test_an_empty_batch_says_so():
    assert "0 predictions" in html_report([])


def test_an_erased_case_is_shown_as_erased():
    page = SHAPES["erased"]().to_html()
    assert "(erased)" in page
    assert "L-1" not in page
