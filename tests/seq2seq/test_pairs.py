from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.config.seq2seq import Seq2SeqSettings
from raywe.seq2seq import pairs
from raywe.seq2seq.languages import Languages
from raywe.storage.artifact import Artifact, write_artifact
from raywe.text.batching import BatchSize
from raywe.text.parallel import ParallelText
from raywe.text.sentence_codes import END, PieceCode, WordCode, tidy

PIECES = PieceCode.learn(["a small text", "and some more"], 1000)
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\ufffd▁"))


@given(TEXTS)
def test_pieces_spell_any_text(text):
    assert PIECES.decode(PIECES.encode([text])[0]) == tidy(text)


@given(TEXTS | st.text("ab_ ,.'("))
def test_words_keep_their_spacing(text):
    code = WordCode.learn(Counter(WordCode.split(text)), 1000)
    assert code.decode(code.encode([text])[0]) == tidy(text)


def test_unknown_words_are_copied_in_order():
    code, text = WordCode.learn(Counter(WordCode.split("x sees x.")), 7), "Ann sees Bob."
    assert code.decode(code.encode([text])[0], code.unknown_words(text)) == text


@pytest.fixture
def numbered(tmp_path, monkeypatch):
    """205 pairs that each name their line, in many pools, of which one pair is too long."""
    for name, value in {"GROUP_PAIRS": 7, "HELD_OUT_FROM": 100, "SAMPLE_PAIRS": 50}.items():
        monkeypatch.setattr(pairs, name, value)
    lines = [f"s{n}{' a' * (n % 9)}\tt{n}{' b' * (n % 5)}" for n in range(204)]
    (tmp_path / "a.tsv").write_text("\n".join([*lines, "a\t" + "b " * 30]))
    settings = Seq2SeqSettings(tokens="words", max_length=20)
    with write_artifact(tmp_path / "pairs", pairs.KIND) as writer:
        text = ParallelText([str(tmp_path / "a.tsv")])
        pairs.write_pairs(text, None, ("en", "de"), settings, writer)
    return Artifact(tmp_path / "pairs")


@pytest.mark.parametrize("pool_groups", [4, 50])
@pytest.mark.parametrize("ranks", [1, 3, 40])
@pytest.mark.parametrize("few_shapes", [False, True])
def test_the_ranks_see_each_pair_once_an_epoch(
    numbered, monkeypatch, pool_groups, ranks, few_shapes
):
    monkeypatch.setattr(pairs, "POOL_GROUPS", pool_groups)
    languages, size = Languages.read(numbered), BatchSize(48, few_shapes=few_shapes)

    def lines(batches):
        for (source, target), examples, tokens in batches:
            assert max(source.numel(), target.numel()) <= 48
            assert (tokens, examples) == ((target != 0).sum(), (target == END).sum())
            for row in range(examples):
                number = int(languages.source.tokens[source[row, 0]][1:])
                assert languages.target.tokens[target[row, 0]] == f"t{number}"
                yield number

    def epoch(number):
        whole = pairs.pair_stream(numbered, size, 1)
        streams = [replace(whole, rank=rank, ranks=ranks) for rank in range(ranks)]
        return [line for stream in streams for line in lines(stream(number))]

    held_out = list(lines(pairs.to_batches(numbered.table("valid"), size)))
    assert (len(held_out), numbered.meta["pairs"]) == (4, 200)
    assert sorted(epoch(0) + held_out) == list(range(204))
    assert epoch(0) == epoch(0) != epoch(1)
