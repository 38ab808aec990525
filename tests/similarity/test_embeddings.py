import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from casestore.errors import InputError, InputTypeError
from casestore.limits import MAX_WIDTH
from casestore.similarity import Blend, Embeddings
from tests.similarity import oracles
from tests.similarity.fakes import FakeRows, FakeTensor

X = np.random.default_rng(0).normal(5, 3, (600, 2))
NOTES = np.array(["paid late", "paid early", "never paid"] * 200, dtype=object)
IMAGES = np.float32(np.hstack([X, -X]))
ROWS = FakeRows(X, metadata={"note": NOTES}, embeddings={"image": IMAGES})


def vectors(strategy, rows=ROWS):
    return strategy.transform(rows, strategy.fit([rows])).vectors


@pytest.mark.parametrize(
    "wrap", [np.array, np.ndarray.tolist, csr_array, FakeTensor, lambda X: [*map(FakeTensor, X)]]
)
def test_a_functions_output_is_used_as_it_is(wrap):
    sizes = []

    def embed(rows):
        sizes.append(len(rows))
        return wrap(rows * 2)

    assert_array_equal(vectors(Embeddings(embed)), X * 2)
    assert sizes == [256, 256, 88]


def test_a_reused_buffer_and_a_squeezed_row_are_understood():
    buffer = np.empty((256, 2))
    reusing = Embeddings(lambda rows: np.negative(rows, out=buffer[: len(rows)]))
    assert_array_equal(vectors(reusing), -X)
    assert_array_equal(vectors(Embeddings(np.squeeze), FakeRows(X[:1])), X[:1])


def test_inputs_choose_the_columns():
    words = TfidfVectorizer().fit(NOTES)
    for fn in (words, words.transform, lambda texts: words.transform(texts + texts[:0])):
        assert_allclose(vectors(Embeddings(fn, "note")), words.transform(NOTES).toarray())
    strategy = Embeddings(lambda t: t.feature_1 * t.note.str.len(), ["note", "feature_1"])
    assert_allclose(vectors(strategy)[:, 0], X[:, 1] * [len(note) for note in NOTES])
    assert strategy.inputs(ROWS.schema) == ["note", "feature_1"]
    assert Blend(strategy).inputs(ROWS.schema) == ["feature_0", "feature_1", "note"]


@pytest.mark.parametrize("strategy", [Embeddings(), Embeddings("image")])
def test_a_precomputed_column(strategy):
    assert strategy.inputs(ROWS.schema) == ["image"]
    assert_array_equal(vectors(strategy), IMAGES)
    expected = oracles.blend_vectors(oracles.standardised(X, X), np.float64(IMAGES), 0.3)
    assert_allclose(vectors(Blend(strategy)), expected)


def test_the_widest_vectors_that_can_be_stored():
    rows = FakeRows(X[:1])
    assert vectors(Embeddings(lambda _: np.ones(MAX_WIDTH)), rows).shape == (1, MAX_WIDTH)
    with pytest.raises(InputError, match="width 16,001"):
        vectors(Embeddings(lambda _: csr_array((1, MAX_WIDTH + 1))), rows)


@pytest.mark.parametrize(
    ("strategy", "rows", "message"),
    [
        (Embeddings(), FakeRows(X), "no embedding column"),
        (Embeddings(), FakeRows(X, embeddings={"a": X, "b": X}), r"one of .*\['a', 'b'\]"),
        (Embeddings("note"), ROWS, r"\['image'\], not 'note'"),
        (Embeddings(np.array, "notes"), ROWS, "no column 'notes'"),
        (Embeddings(np.array, "note"), ROWS, "must give numbers"),
        (Embeddings(lambda rows: np.eye(len(rows))), ROWS, r"widths \[88, 256\]"),
    ],
)
def test_unusable_columns_and_output_are_refused(strategy, rows, message):
    with pytest.raises(InputError, match=message):
        vectors(strategy, rows)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(InputTypeError, match="function or a fitted transformer"):
        Embeddings(X)
    with pytest.raises(InputTypeError, match="column name"):
        Embeddings(np.array, inputs=[])
    with pytest.raises(InputError, match="Pass a function"):
        Embeddings("image", inputs="note")
