"""Round trips of every format, and agreement with gensim."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_vectors, save_facebook_model
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import raywe
from raywe import InputError, Vectors
from raywe.text.subwords import NgramHasher
from raywe.text.tokenize import Tokenizer

AWKWARD = [
    "nan",
    "null",
    '"',
    "7",
    "1e5",
    "#",
    "\u00a0",
    "a\u2028b",
    "\u0085",
    "Brücke",
    "橋",
    "=1",
]
FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


def sample(words=AWKWARD, dim=5):
    return Vectors(words, np.random.default_rng(0).standard_normal((len(words), dim), np.float32))


def assert_same(found, expected):
    assert found.words == expected.words
    assert found.matrix.dtype == np.float32
    assert found.matrix.tobytes() == expected.matrix.tobytes()


@st.composite
def any_vectors(draw):
    words = st.text(st.characters(codec="utf-8"), max_size=6) | st.sampled_from(AWKWARD)
    words = draw(st.lists(words, min_size=1, max_size=5, unique=True))
    matrix = draw(arrays(np.float32, (len(words), draw(st.integers(1, 4))), elements=FLOATS))
    return Vectors(words, matrix)


@pytest.mark.parametrize("name", ["v.vec", "v.txt", "v.bin", "v.parquet", "artifact"])
@given(vectors=any_vectors())
def test_what_is_written_is_read_back_exactly(tmp_path_factory, name, vectors):
    path = tmp_path_factory.mktemp("trip") / name
    try:
        vectors.save(path)
    except InputError:
        assert path.suffix in (".vec", ".txt", ".bin")
        assert not list(path.parent.iterdir())
    else:
        assert_same(raywe.load(path), vectors)


@pytest.mark.parametrize("ending", ["vec", "txt", "bin", "vec.gz", "bin.bz2", "txt.xz", "vec.zst"])
def test_awkward_words_survive(tmp_path, ending):
    sample().save(tmp_path / f"v.{ending}")
    assert_same(raywe.load(tmp_path / f"v.{ending}"), sample())


@pytest.mark.parametrize("ending", ["vec", "txt", "bin", "parquet"])
def test_files_of_many_blocks_and_limits(tmp_path, ending):
    vectors = sample([f"w{n}" for n in range(9000)], dim=40)
    vectors.save(tmp_path / f"v.{ending}")
    assert_same(raywe.load(tmp_path / f"v.{ending}"), vectors)
    for limit in (1, 8500):
        raywe.convert(tmp_path / f"v.{ending}", tmp_path / "head", limit=limit)
        assert_same(raywe.load(tmp_path / "head"), vectors.head(limit))


@pytest.mark.parametrize(
    ("name", "options"),
    [("v.vec", {}), ("v.vec.gz", {}), ("v.txt", {"no_header": True}), ("v.bin", {"binary": True})],
)
def test_gensim_reads_ours_and_we_read_gensims(tmp_path, name, options):
    sample().save(tmp_path / name)
    theirs = KeyedVectors.load_word2vec_format(tmp_path / name, **options)
    assert_same(Vectors(theirs.index_to_key, theirs.vectors), sample())
    theirs.save_word2vec_format(
        str(tmp_path / name), binary="binary" in options, write_header="no_header" not in options
    )
    assert_same(raywe.load(tmp_path / name), sample())


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("name", ["v.bin", "v.w2v"])
def test_any_byte_may_stand_inside_a_float(tmp_path, name, ending):
    rows = [bytes([n, n, n, 0x3F, 10, 32, 0, n & 0xBF]) for n in range(256)]
    records = (b"w%d %b%b" % (n, row, ending) for n, row in enumerate(rows))
    (tmp_path / name).write_bytes(b"256 2\n" + b"".join(records))
    assert raywe.load(tmp_path / name).matrix.tobytes() == b"".join(rows)


@pytest.mark.parametrize(
    "content",
    [
        b"2 2\r\nle 1 0.5\r\nla -2 3e0\r\n\r\n",
        b"\xef\xbb\xbfle 1 0.5\nla -2 3",
        b"\n2 2\n\nle 1 0.5 \n\nla -2 +3 \n",
        b"2\t2\t\nle\t1\t0,5\nla\t-2\t3\n",
        b"le\t1 .5\n  la  -2   3.\n",
    ],
)
@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_text_as_editors_and_other_programs_save_it(tmp_path, content, name):
    (tmp_path / name).write_bytes(content)
    assert_same(raywe.load(tmp_path / name), Vectors(["le", "la"], np.float32([[1, 0.5], [-2, 3]])))


def test_named_encodings(tmp_path):
    (tmp_path / "v.vec").write_text("1 2\ncafé 1 2\n", "utf-16")
    assert raywe.load(tmp_path / "v.vec", "utf-16").words == ["café"]
    (tmp_path / "v.bin").write_bytes(b"1 2\ncaf\xe9 " + np.float32([1, 2]).tobytes())
    assert raywe.load(tmp_path / "v.bin", "latin-1").words == ["café"]


def test_parquet_keeps_counts_and_tokenizer(tmp_path):
    vectors = Vectors(["A b"], np.ones((1, 2), np.float32), np.array([7]), Tokenizer("whitespace"))
    vectors.save(tmp_path / "v.parquet")
    loaded = raywe.load(tmp_path / "v.parquet")
    assert (loaded.counts.tolist(), loaded.tokenizer) == ([7], vectors.tokenizer)


@pytest.mark.parametrize(
    "columns",
    [
        {"token": pa.array(["a", "b"]).dictionary_encode(), "embedding": [[1.0, 2], [3, 4]]},
        {"0": [1.0, 3], "1": [2.0, 4], "word": ["a", "b"], "note": ["x", "y"], "rank": [1, 2]},
    ],
)
def test_parquet_from_other_programs(tmp_path, columns):
    pq.write_table(pa.table(columns), tmp_path / "v.parquet")
    expected = Vectors(["a", "b"], np.float32([[1, 2], [3, 4]]))
    assert_same(raywe.load(tmp_path / "v.parquet"), expected)


@given(st.text(st.characters(codec="utf-8"), max_size=9), st.integers(1, 4), st.integers(0, 3))
def test_ngram_buckets_agree_with_gensim(word, shortest, more):
    buckets, _ = NgramHasher(shortest, shortest + more, 2_000_000)([word])
    assert sorted(buckets) == sorted(ft_ngram_hashes(word, shortest, shortest + more, 2_000_000))


@pytest.mark.parametrize("max_n", [5, 0])
def test_fasttext_models_agree_with_gensim(tmp_path, max_n):
    sentences = [["the", "miller", "walks", "über", "die", "brücke", "橋"]] * 20
    model = FastText(sentences, vector_size=6, bucket=97, min_n=2, max_n=max_n, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    theirs = load_facebook_vectors(str(tmp_path / "model.bin"))
    ours = raywe.convert(tmp_path / "model.bin", tmp_path / "artifact")
    assert ours.words == theirs.index_to_key
    assert ours.counts.tolist() == [20] * 7
    for word in ours.words + ["millers", "brücken"] * bool(max_n):
        np.testing.assert_allclose(raywe.load(tmp_path / "artifact")[word], theirs[word], atol=1e-6)


@pytest.mark.parametrize("max_n", [5, 0])
def test_fasttext_ngrams_of_another_encoding_are_refused(tmp_path, max_n):
    model = FastText([["über", "die"]] * 20, vector_size=6, bucket=97, max_n=max_n, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"), encoding="cp1252")
    if max_n:
        with pytest.raises(InputError, match="n-grams are not of UTF-8"):
            raywe.load(tmp_path / "model.bin", "cp1252")
    else:
        assert set(raywe.load(tmp_path / "model.bin", "cp1252").words) == {"über", "die"}
