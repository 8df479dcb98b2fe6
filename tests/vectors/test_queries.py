import numpy as np
import pytest
from gensim.models import KeyedVectors

from raywe import InputError, Vectors

WORDS = [f"w{n}" for n in range(300)]
RNG = np.random.default_rng(0)
MATRIX = (RNG.normal(size=(300, 12)) * RNG.uniform(0.1, 9, (300, 1))).astype(np.float32)
OURS = Vectors(WORDS, MATRIX)
THEIRS = KeyedVectors(12)
THEIRS.add_vectors(WORDS, MATRIX)


def assert_agree(ours, theirs):
    assert [word for word, _ in ours] == [word for word, _ in theirs]
    np.testing.assert_allclose([s for _, s in ours], [s for _, s in theirs], rtol=1e-4)


def test_queries_agree_with_gensim():
    assert_agree(OURS.most_similar("w3"), THEIRS.most_similar("w3"))
    assert_agree(OURS.most_similar(["W3", "w9"], 4), THEIRS.most_similar(["w3", "w9"], topn=4))
    assert_agree(OURS.most_similar(MATRIX[5]), THEIRS.most_similar([MATRIX[5]]))
    assert_agree(OURS.analogy("w1", "w2", "w3"), THEIRS.most_similar(["w2", "w3"], ["w1"]))
    assert_agree(
        OURS.analogy("w1", "w2", "w3", rule="3cosmul"),
        THEIRS.most_similar_cosmul(["w2", "w3"], ["w1"]),
    )
    assert OURS.similarity("w1", "w2") == pytest.approx(THEIRS.similarity("w1", "w2"), abs=1e-6)


def test_small_vocabularies_and_zero_vectors():
    vectors = Vectors(["a", "b", "zero"], np.float32([[1, 0], [3, 4], [0, 0]]))
    assert vectors.most_similar("a", top=50) == [("b", pytest.approx(0.6)), ("zero", 0)]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("absent", {}, "'absent' is not in the vocabulary"),
        ([], {}, "needs words"),
        (np.ones(3), {}, "vectors of 12"),
        ("w1", {"top": 0}, "at least 1"),
        ("w1", {"rule": "sum"}, "3cosadd or 3cosmul"),
    ],
)
def test_bad_queries(query, options, message):
    with pytest.raises(InputError, match=message):
        OURS.most_similar(query, **options)
