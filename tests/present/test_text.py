import io

import pytest
from rich.console import Console

from casestore import html_report
from tests.evidence.numpy_search import explain_given
from tests.present.samples import SHAPES, embeddings_only, mixed, named, numeric


def terminal(e, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(e)
    return console.file.getvalue()


def summary(e):
    return e.summary()


both = pytest.mark.parametrize("render", [summary, terminal])


@both
@pytest.mark.parametrize("build", [*SHAPES.values(), embeddings_only])
def test_the_verdict_leads_and_the_text_stays_short(render, build):
    e = build()
    lines = render(e).splitlines()
    assert lines[0].startswith(f"{e.verdict.upper()}: ")
    assert max(map(len, lines[1:])) <= 100
    assert len(lines) < 20 + 9 * len(e.neighbors)


@both
def test_control_characters_are_spelled_out(render):
    text = render(named("a\x1b[2J\r\nb\u202e\x9b"))
    assert not set(text) & set("\x1b\r\u202e\x9b")
    assert r"a\x1b[2J\r\nb" in text


def test_user_text_is_not_rich_markup():
    assert terminal(named("[/b]:smile:"), 200).count("[/b]:smile:") >= 10


def test_a_narrow_terminal_splits_the_cases_instead_of_their_values():
    e = numeric(4)
    narrow = terminal(e, 50)
    assert narrow.count("distance  ") > 1
    assert set(terminal(e, 200).split()) - set(narrow.split()) <= {
        word for word in terminal(e, 200).split() if "─" in word
    }


@both
def test_caveats_are_shown(render):
    text = " ".join(render(mixed()).split())
    assert "No case has town = Ayr" in text
    assert "approximate" in text
    assert "(missing)" in text


@both
def test_an_erased_case_is_shown_as_erased(render):
    text = render(SHAPES["erased"]())
    assert "(erased)" in text
    assert "L-1" not in text


def test_a_models_space_is_worded_honestly():
    e = explain_given([(0.0, "a"), (0.0, "a")], "a", {"feature_distance": False})
    e.neighbors[1].features = [9.0]
    first, second = (line for line in e.summary().splitlines() if "distance 0" in line)
    assert first.endswith("[identical]")
    assert second.endswith("[same in this space]")
    assert "not parts of the distance" in e.summary()


def test_values_that_differ_are_never_rounded_to_the_same_text():
    e = explain_given([(1.00001, "a")], "a")
    e.test_sample = [1.0]
    assert "x: 1.00001 vs 1" in e.summary()


def test_an_opposing_case_is_listed_once():
    e = numeric(4)
    assert e.opposing[0].id in [neighbor.id for neighbor in e.neighbors]
    assert e.summary().count(f"case {e.opposing[0].id}:") == 1
    assert "opp. 1 case z" in named("x").summary()


def test_a_score_without_neighbours_is_not_shown_as_zero():
    e = explain_given([], "a")
    assert "Correspondence: undefined" in e.summary()
    assert "correspondence 0%" not in html_report([e, e])
