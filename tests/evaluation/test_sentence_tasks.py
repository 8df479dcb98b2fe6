import numpy as np
import pytest
import sacrebleu

import raywe
from raywe import Alignment, InputError, Vectors
from raywe.vectors.neighbours import unit

RNG = np.random.default_rng(0)
SOURCE = unit(RNG.normal(size=(40, 8)))
TARGET = unit(SOURCE + RNG.normal(size=(40, 8)) * 0.3)
ALIGNMENT = Alignment(
    Vectors([f"s{n}" for n in range(40)], SOURCE), Vectors([f"t{n}" for n in range(40)], TARGET)
)
SENTENCES = [RNG.zipf(1.3, 7) % 40 for _ in range(120)]


def write(tmp_path, source, target):
    (tmp_path / "s").write_text("\n".join(source))
    (tmp_path / "t").write_text("\n".join(target))
    return [tmp_path / "s", tmp_path / "t"]


def spell(prefix):
    return [" ".join(f"{prefix}{n}" for n in sentence) for sentence in SENTENCES]


@pytest.mark.parametrize("retrieval", ["csls", "nearest"])
def test_retrieval_agrees_with_brute_force(tmp_path, retrieval):
    holds = np.array([np.isin(np.arange(40), sentence) for sentence in SENTENCES])
    weights = holds * np.log(121 / np.maximum(holds.sum(axis=0), 1))
    scores = unit(weights @ SOURCE) @ unit(weights @ TARGET).T
    if retrieval == "csls":
        scores = 2 * scores - np.sort(scores, axis=0)[-10:].mean(axis=0)
    ranks = (scores > scores.diagonal()[:, None]).sum(axis=1)
    files = write(tmp_path, spell("s"), spell("t"))
    score = raywe.evaluate("retrieval", ALIGNMENT, files, retrieval=retrieval)
    assert score.details["hits"] == {str(k): (ranks < k).sum() for k in (1, 5, 10)}
    assert 10 < score.score < 95


def test_a_query_without_known_words_is_wrong(tmp_path):
    files = write(tmp_path, ["s1", "S1!", "unknown"], ["t1", "t1", "other"])
    score = raywe.evaluate("retrieval", ALIGNMENT, files)
    assert (score.details["hits"]["1"], score.details["total"], score.coverage) == (2, 3, 60)


def test_bleu_is_sacrebleus_for_any_translator(tmp_path):
    class Upper:
        def translate(self, lines):
            return [line.replace("s", "t").replace("t1", "T1") for line in lines]

    files = write(tmp_path, spell("s"), spell("t"))
    for model in (Upper(), ALIGNMENT):
        score, output = raywe.evaluate("bleu", model, files), model.translate(spell("s"))
        assert 0 < score.score == sacrebleu.corpus_bleu(output, [spell("t")]).score < 100
        assert score.details["chrf"] == sacrebleu.corpus_chrf(output, [spell("t")]).score
        assert "case:mixed" in score.details["signature"]
    assert raywe.evaluate("bleu", Upper(), files, lowercase=True).score == pytest.approx(100)


@pytest.mark.parametrize("task", ["bleu", "retrieval"])
def test_swapped_sides_and_wrong_models_are_errors(tmp_path, task):
    files = write(tmp_path, spell("t"), spell("s"))
    with pytest.raises(InputError, match="coverage is zero"):
        raywe.evaluate(task, ALIGNMENT, files)
    with pytest.raises(InputError, match=f"the {task} task needs"):
        raywe.evaluate(task, ALIGNMENT.source, files)
