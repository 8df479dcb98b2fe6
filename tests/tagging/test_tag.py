import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raywe
from raywe import InputError
from raywe.evaluation.tagging import span_figures, spans
from raywe.tagging.features import fold
from raywe.tagging.words import split_words

CONLLU = """\
# text = Bo didn't fished her.
1|Bo|Bo|{}|NNP|_|4|nsubj|_|_
2-3|didn't|_|_|_|_|_|_|_|_
2|did|do|{}|VBD|_|4|aux|_|_
3|n't|not|{}|RB|_|4|advmod|_|_
4|fished|fish|{}|VB|_|0|root|_|_
4.1|fished|fish|X|VB|_|_|_|4:conj|_
5|her|she|{}|PRP|_|4|obj|_|SpaceAfter=No
6|.|.|{}|.|_|4|punct|_|_

# The end
""".replace("|", "\t")
WORDS, TAGS = (
    ["Bo", "did", "n't", "fished", "her", "."],
    ["PROPN", "AUX", "PART", "VERB", "PRON", "PUNCT"],
)
KNOWN = {"n't", "'s", "do", "ca", "l'", "dr.", "no.", "e-mail", "o'clock", "-", ":)"}


@pytest.mark.parametrize(
    "wanted",
    [
        "I do|n't know|, and ca|n’t say|.",
        "Dr. Zoë|'s e-mail (|a.b@example.org|) said no|.",
        "L'|eau d'or at 9:30 o'clock|?! :)",
        '"|A well|-|known U.S. firm|" pays $|1,000.50|... see https://a.org/b?c=1|, 👍🏽',
    ],
)
def test_text_is_split_as_the_known_words_are(wanted):
    words = split_words(wanted.replace("|", ""), lambda word: fold(word) in KNOWN)
    assert words == wanted.replace("|", " ").split()


@given(st.text("an't’.-1 é\u0301@:/😀\u00a0"))
def test_splitting_loses_no_character(text):
    words = split_words(text, KNOWN.__contains__)
    assert all(words) and "".join(words) == "".join(text.split())


def test_plain_text(stored):
    tagger = raywe.load(stored)
    assert tagger.tag("Bo didn't fished her.") == list(zip(WORDS, TAGS, strict=True))
    assert tagger.predict([[], WORDS, ["."]]) == [[], TAGS, ["PUNCT"]]
    assert tagger.tag("") == []
    assert raywe.tag(tagger, ["", "# Bo."]).split()[::2] == ["#", "Bo", "."]
    assert raywe.tag(tagger, "Bo.", tokenizer="whitespace").split()[::2] == ["Bo."]
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        raywe.tag(tagger, ["Bo", "Bo " * 10_001])


def test_conllu_comes_back_whole(stored):
    text = "\ufeff" + CONLLU.format(*"__X___").replace("\n", "\r\n")
    assert raywe.tag(stored, text) == CONLLU.format(*TAGS)


def test_the_commands(command, toy, tmp_path):
    model, flags = tmp_path / "model", ("--dim", 24, "--epochs", 9, "--threads", 1, "--json")
    trained = json.loads(command("train", "tagger", toy / "names.bio", "--out", model, *flags).out)
    assert trained["tags"] == ["B-LOC", "B-PER", "I-LOC", "O"]
    text = "Bo saw New Delhi\n\n"
    assert command("tag", model, stdin=text).out == (
        "Bo\tB-PER\nsaw\tO\nNew\tB-LOC\nDelhi\tI-LOC\n\n\n"
    )
    first, second = json.loads(command("tag", model, "--json", stdin=text).out)["sentences"]
    assert (first["tags"][0], second) == ("B-PER", {"words": [], "tags": []})
    (tmp_path / "gold").write_text("Bo B-PER\nsaw O\nNew B-LOC\nDelhi O\n")
    score = json.loads(command("evaluate", "tagging", model, tmp_path / "gold", "--json").out)
    assert [score[key] for key in ("metric", "score", "accuracy", "coverage")] == [
        "f1",
        50,
        75,
        100,
    ]
    assert "a word and a tag" in command("tag", model, tmp_path / "gold", status=2).err
    assert "kind: tagger" in command("info", model).out
    wrong = command("evaluate", "tagging", model, toy / "test.conllu", status=2)
    assert "none of the tagger's" in wrong.err


def test_a_file_is_tagged_and_its_faults_are_named(command, stored, tmp_path):
    (tmp_path / "in").write_text(CONLLU.format(*"______"))
    assert command("tag", stored, tmp_path / "in").out == CONLLU.format(*TAGS)
    broken = CONLLU.format(*TAGS).replace("\tnot", "")
    assert "standard input, line 5: " in command("tag", stored, stdin=broken, status=2).err


def test_zero_coverage_is_an_error(stored, tmp_path):
    (tmp_path / "gold").write_text("el DET\npuente NOUN\n")
    with pytest.raises(InputError, match="coverage is zero"):
        raywe.evaluate("tagging", stored, tmp_path / "gold")


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC B-ORG-X",
        "I-PER I-PER B-PER O I-LOC I-ORG-X",
        "B-PER E-PER S-PER O S-LOC S-ORG-X",
        "B-PER L-PER U-PER O U-LOC U-ORG-X",
    ],
)
def test_every_scheme_gives_the_same_spans(tags):
    wanted = [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC"), (5, 6, "ORG-X")]
    assert list(spans(tags.split())) == wanted


def test_a_span_needs_both_ends_and_its_type():
    gold = [["B-A", "I-A", "O", "B-B"], ["B-A", "B-B"]]
    figures = span_figures(gold, [["B-A", "O", "B-A", "B-B"], ["B-A", "B-A"]])
    assert (figures["precision"], figures["recall"]) == (40, 50)
    assert figures["f1"] == pytest.approx(400 / 9)
    assert figures["types"]["B"] == pytest.approx(
        {"f1": 200 / 3, "precision": 100, "recall": 50, "spans": 2}
    )
