from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import raywe
from raywe.alignment import retrieval
from raywe.alignment.alignment import Alignment
from raywe.alignment.solve import solve
from raywe.config.align import AlignSettings
from raywe.text.subwords import NgramHasher
from raywe.vectors.subword_table import SubwordTable

SUPERVISED = AlignSettings(method="supervised", dictionary="given as rows")


@pytest.fixture(scope="module")
def alignment(plant):
    pair = plant(noise=0.6)
    return solve(pair.source, pair.target, SUPERVISED, seeds=pair.pairs)[0]


def brute_scores(alignment):
    cosines = alignment.source.matrix.astype(float) @ alignment.target.matrix.T
    radii = np.sort(cosines)[:, -10:].mean(1)[:, None] + np.sort(cosines, 0)[-10:].mean(0)
    return {
        "nearest": cosines,
        "csls": 2 * cosines - radii,
        "inverted-softmax": 30 * cosines - logsumexp(30 * cosines, axis=0),
    }[alignment.retrieval]


@pytest.mark.parametrize("rule", ["csls", "nearest", "inverted-softmax"])
@pytest.mark.parametrize("top", [1, 10, 25, 5000])
def test_rankings_equal_brute_force_in_both_directions(alignment, rule, top):
    for one in (changed := alignment.with_retrieval(rule)), changed.reverse():
        scores, (ranking, _) = brute_scores(one), one.rank(one.source.words, top)
        np.testing.assert_allclose(ranking.scores, -np.sort(-scores)[:, :top], atol=1e-4)
        chosen = np.take_along_axis(scores, ranking.rows, 1)
        np.testing.assert_allclose(ranking.scores, chosen, atol=1e-4)


def test_words_beyond_the_table_are_searched(alignment, monkeypatch):
    monkeypatch.setattr(retrieval, "TABLE_WORDS", 100)
    short = alignment.with_retrieval("nearest")
    assert len(short.retriever.source.table_rows) == 100
    found = short.rank(short.source.words)[0].rows[:, 0]
    assert (found == brute_scores(short).argmax(axis=1)).all()


def test_unknown_words_get_no_candidates(alignment):
    assert [len(one) for one in alignment.candidates(["?", "S3", "", "s4"], 2)] == [0, 2, 0, 2]
    assert alignment.candidates([]) == []
    with pytest.raises(raywe.InputError, match="at least 1"):
        alignment.candidates(["s3"], 0)


def test_confidence_separates_right_from_wrong_and_ignores_top(alignment):
    words = alignment.source.words
    best = [found[0] for found in alignment.candidates(words)]
    right = np.array([a[1:] == b.word[1:] for a, b in zip(words, best, strict=True)])
    confidence = np.array([one.confidence for one in best])
    assert confidence[right].mean() > confidence[~right].mean() + 0.1
    wide = alignment.rank(words, 30)[0].confidence
    np.testing.assert_allclose(wide[:, 0], confidence, atol=1e-4)
    assert ((wide >= 0) & (wide <= 1)).all()


def test_an_unseen_word_is_mapped_like_a_known_one_before_and_after_saving(plant, tmp_path):
    pair = plant(dims=(30, 20))
    table = SubwordTable(NgramHasher(3, 3, 1), np.array([0]), pair.source.matrix[5:6])
    source = replace(pair.source, subwords=table)
    made = solve(source, pair.target, SUPERVISED.replace(normalize=3), seeds=pair.pairs)[0]
    made.save(tmp_path / "out")
    for one in made, raywe.load(tmp_path / "out").reverse().reverse():
        np.testing.assert_allclose(one.source["unseen"], one.source["s5"], atol=1e-6)
        (unseen,), (known,) = one.candidates(["unseen", "s5"])
        assert (unseen.word, unseen.score) == ("t5", pytest.approx(known.score, abs=1e-5))
    made.source.save(tmp_path / "mapped")
    np.testing.assert_array_equal(raywe.load(tmp_path / "mapped").matrix, made.source.matrix)
    assert not raywe.load(tmp_path / "mapped").lookup(["unseen"])[1].any()


def test_a_saved_alignment_answers_alike(alignment, tmp_path):
    replace(alignment, verdict="doubtful").save(tmp_path / "out")
    loaded = raywe.load(tmp_path / "out")
    assert isinstance(loaded, Alignment)
    assert (loaded.verdict, loaded.summary) == ("doubtful", alignment.summary)
    assert loaded.candidates(["s1", "s599"], 3) == alignment.candidates(["s1", "s599"], 3)


def test_an_alignment_of_format_1_still_loads():
    loaded = raywe.load(Path(__file__).parents[1] / "storage/format1/alignment")
    assert loaded.translate(["dog", "cat"]) == ["chien", "chat"]
    assert loaded.reverse().candidates(["pont"])[0][0].word == "bridge"
