"""Analogies, similarity and dictionaries, against gensim and against counts worked out by hand."""

import numpy as np
import pytest
from gensim.models import KeyedVectors

import raywe
from raywe import Alignment, InputError, Vectors
from raywe.evaluation.similarity import read_ratings
from raywe.vectors.neighbours import unit


def as_gensim(vectors):
    theirs = KeyedVectors(vectors.dim)
    theirs.add_vectors(vectors.words, vectors.matrix)
    return theirs


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Pairs that differ by a noisy offset, among more words than one block holds."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(5000, 16)).astype(np.float32)
    matrix[4500:4512] = matrix[:12] + rng.normal(size=16) * 0.7 + rng.normal(size=(12, 16)) * 0.5
    words = [f"w{n}" for n in range(5000)]
    words[4900], matrix[4900] = "W4501", matrix[4501] + 0.1
    asked = [f"W{a} w{4500 + a} w{b} w{4500 + b}" for a in range(12) for b in range(12) if a != b]
    lines = [": city", *asked[:50], "w1 w2 absent w3", ": gram1-plural", *asked[50:]]
    path = tmp_path_factory.mktemp("analogy") / "questions.txt"
    path.write_text("\n".join(lines))
    return Vectors(words, matrix), path, [line.lower().split() for line in asked]


def test_analogies_agree_with_gensim_by_section(planted):
    vectors, path, _ = planted
    ours = raywe.evaluate("analogy", vectors, path).to_json()
    score, (city, plural, _) = as_gensim(vectors).evaluate_word_analogies(str(path))
    assert 10 < ours["score"] < 90
    assert ours["score"] == pytest.approx(100 * score)
    assert ours["semantic"]["hits"] == ours["sections"]["city"]["hits"] == len(city["correct"])
    assert ours["syntactic"]["hits"] == len(plural["correct"])
    assert (ours["covered"], ours["total"]) == (132, 133)
    assert ours["score_all"] == pytest.approx(100 * ours["hits"] / 133)


def test_3cosmul_agrees_with_single_queries(planted):
    vectors, path, asked = planted
    score = raywe.evaluate("analogy", vectors, path, rule="3cosmul", words=4800)
    answers = [vectors.head(4800).analogy(*q[:3], 1, rule="3cosmul")[0].word for q in asked]
    assert score.details["hits"] == sum(a == q[3] for a, q in zip(answers, asked, strict=True)) > 0


def test_phrase_analogies(tmp_path):
    words = ["boston", "boston_globe", "new_york", "new_york_times", "other"]
    matrix = np.float32([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [1, 1, -1]])
    (tmp_path / "q").write_text(": papers\nBoston Boston_Globe New_York New_York_Times\n")
    assert raywe.evaluate("analogy", Vectors(words, matrix), tmp_path / "q").score == 100


def test_similarity_agrees_with_gensim(planted, tmp_path):
    vectors = planted[0]
    lines = [f"W{n}\tw{n + 1}\t{n * 7 % 10}" for n in range(39)] + ["absent\tw1\t3"]
    (tmp_path / "s.tsv").write_text("# rated\n" + "\n".join(lines))
    pearson, spearman, missing = as_gensim(vectors).evaluate_word_pairs(str(tmp_path / "s.tsv"))
    ours = raywe.evaluate("similarity", vectors, tmp_path / "s.tsv")
    assert ours.score == pytest.approx(100 * spearman[0])
    assert ours.details["pearson"] == pytest.approx(100 * pearson[0], abs=1e-3)
    assert ours.coverage == 100 - missing


@pytest.mark.parametrize(
    "text",
    [
        "cat dog 7.5\ncup tea 3",
        "cat\tdog\t\t7.5\ncup\ttea\t3",
        "score,w1,w2\r7.5,cat,dog\r3,cup,tea",
        "cat dog 7,5\r\ncup tea 3,0\r\n",
        "Ratings of 2020;;\nWord 1;Word 2;Human (mean)\ncat;dog;7,5\n;;\ncup;tea;3",
        'Word 1,Word 2,Score\ncat,dog,"7,5"\ncup,tea,3',
        ",word1,word2,similarity\n0,cat,dog,7.5\n1,cup,tea,3",
        "word1\tword2\tPOS\tSimLex\tSD\ncat\tdog\tN\t7.5\t1\ncup\ttea\tN\t3\t2",
    ],
)
def test_ratings_as_people_save_them(tmp_path, text):
    (tmp_path / "s").write_bytes(text.encode())
    assert read_ratings(str(tmp_path / "s")) == [("cat", "dog", 7.5), ("cup", "tea", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b 1\nc d 2\nice cream tea 3", "line 3: expected two words and a rating"),
        ("a b 1\nc d nan", "line 2: expected"),
        ("a,b,1\nc,d,3,5", "line 2: 3,5 may be one rating or two columns"),
        ("w1,w2,score\na,b,\nc,d,2", "line 2: expected"),
        ("a b NaN\nc d 2", "line 1: expected"),
        ("a b\n", "no ratings"),
    ],
)
def test_bad_ratings(tmp_path, text, message):
    (tmp_path / "s").write_text(text)
    with pytest.raises(InputError, match=message):
        read_ratings(str(tmp_path / "s"))


@pytest.fixture(scope="module")
def alignment():
    source = Vectors(["bank", "lake", "hill", "ice_cream"], np.eye(4, dtype=np.float32))
    rows = np.float32([[1, 0, 0, 0], [0, 1, 0.2, 0], [0, 0.1, 1, 0], [0, 0.5, 0, 1]])
    return Alignment(source, Vectors(["ufer", "See", "berg", "eis"], unit(rows)), "en", "de")


def test_bli_says_what_it_counts(alignment, tmp_path):
    gold = ["bank\tBank", "bank\tUfer", "Lake\tsee", "hill\tsee", "ice cream\tEis"]
    (tmp_path / "d").write_text("\n".join([*gold, "absent\tberg", "Bank\tabsent"]))
    score = raywe.evaluate("bli", alignment, tmp_path / "d").to_json()
    assert (score["covered"], score["total"], score["hits"]) == (4, 6, {"1": 3, "5": 4, "10": 4})
    assert (score["score"], score["p@5"], score["score_all"]) == (75, 100, 50)
    assert score["coverage"] == pytest.approx(400 / 6)
    (tmp_path / "back").write_text("berg hill")
    assert raywe.evaluate("bli", alignment, tmp_path / "back", reverse=True).score == 100


def test_cross_lingual_similarity(alignment, tmp_path):
    (tmp_path / "s").write_text("bank ufer 9\nlake eis 5\nhill See 2\nbank berg 0\nufer bank 1")
    score = raywe.evaluate("similarity", alignment, tmp_path / "s")
    assert (score.score, score.coverage) == (pytest.approx(100), 80)


@pytest.mark.parametrize(
    ("task", "line"), [("bli", "x y"), ("similarity", "x y 1"), ("analogy", "w x y z")]
)
def test_zero_coverage_is_an_error(alignment, tmp_path, task, line):
    (tmp_path / "gold").write_text(line)
    with pytest.raises(InputError, match="gold: coverage is zero"):
        raywe.evaluate(task, alignment if task == "bli" else alignment.source, tmp_path / "gold")


def test_every_shared_set_is_read_whole(shared):
    paths = [path for path in (shared / "data/eval").rglob("*.t*") if "questions" not in path.name]
    assert paths
    for path in paths:
        lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
        assert len(read_ratings(str(path))) == len(lines), path
