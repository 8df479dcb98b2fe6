import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raywe
from raywe.alignment.word_by_word import translate_text, translate_texts, translate_word
from raywe.errors import InputError
from raywe.text.tokenize import Tokenizer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the cat sees a dog", "le chat voit un chien"),
        ("  The\tCAT,\r\n\n(a dog)…\u00a0", "  Le\tCHAT,\r\n\n(un chien)…\u00a0"),
        ("A RED HOUSE", "UN ROUGE MAISON"),
        ("A cat. Summer, SUMMER", "Un chat. Été, ÉTÉ"),
        ("the Zyzzyva eats xYz", "le Zyzzyva mange xYz"),
        ("42 cat, 1,042.42 and 42nd", "42 chat, 1,042.42 et 42nd"),
        ("(http://cat.com/dog?a=the), cat", "(http://cat.com/dog?a=the), chat"),
        ("www.cat.fr the.cat@dog.com cat.com/dog.", "www.cat.fr the.cat@dog.com cat.com/dog."),
        ("red.cat.org.uk cat.dog", "red.cat.org.uk chat.chien"),
        ("cat👩‍👩‍👧dog❤️a🇫🇷cat🅰️", "chat👩‍👩‍👧chien❤️un🇫🇷chat🅰️"),
        ("cat/dog-house cat’s", "chat/chien-maison chat’s"),
        ("", ""),
    ],
)
def test_only_words_change(planted, text, expected):
    assert translate_text(planted(), text) == expected


def test_decomposed_accents_are_found(planted):
    assert translate_text(planted().reverse(), "E\u0301te\u0301") == "Summer"


def test_whitespace_vocabularies_keep_punctuation_and_their_own_case(planted):
    words = (["cat", "cat,", "Polish", "polish"], ["chat", "félin", "polonais", "cirage"])
    alignment = planted(words=words, tokenizer=Tokenizer("whitespace"))
    text = '"Cat, cat" Polish polish'
    assert translate_text(alignment, text) == '"Chat, chat" Polonais cirage'


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="aAiIbBİ")))
def test_text_without_known_words_is_unchanged(planted, text):
    alignment = planted(words=(["cat", "fish"], ["chat", "poisson"]))
    assert translate_text(alignment, text) == text


@given(st.lists(st.sampled_from(["cat", "Dog", "HOUSE", "zz", " ", "\n", "\t", ", ", "7 ", "🙂"])))
def test_there_and_back_is_the_identity(planted, parts):
    alignment, text = planted(), " ".join(parts)
    assert translate_text(alignment.reverse(), translate_text(alignment, text)) == text


_TRICKY = ["cat", "Dog", "ÉTÉ", "i", "İ", "ℹ", "com", "www", "http://", *" .@-\n7\xad\u0301🙂"]


@given(st.lists(st.sampled_from(_TRICKY)), st.sampled_from(["words", "whitespace"]))
def test_the_shortcuts_for_plain_words_change_nothing(planted, parts, rule):
    words = (["cat", "dog", "été", "ℹ", "i", "com"], ["chat", "chien", "summer", "x", "je", "y"])
    text = " ".join(["".join(parts), *parts])
    never_met = (frozenset({("no", "phrase")}),)  # With phrases, the whole text is scanned.
    quick, scanned = (planted(words=words, tokenizer=Tokenizer(rule, p)) for p in ((), never_met))
    assert translate_texts(quick, [text], 3) == translate_texts(scanned, [text], 3)
    assert translate_word(quick, "dog") == "chien"
    for part in (text, *parts):
        assert translate_word(quick, part) in (None, translate_text(scanned, part))


def test_runners_up_follow_the_candidates(planted):
    alignment = planted()
    candidates = [candidate.word for candidate in alignment.candidates(["cat"], 3)[0]]
    single, (best, *others), unknown = translate_texts(alignment, ["cat", "red cat", "zz"], 3)
    assert single == candidates and unknown == ["zz"] and len(others) == 2
    for other in others:
        assert sum(a != b for a, b in zip(best.split(), other.split(), strict=True)) == 1


def test_command_gives_a_line_for_each_line(cli, models):
    done = cli("translate", models[0], stdin="\ufeffThe cat\r\n\n dog\u2028red\x0ca\nzz")
    assert done.stdout == "Le chat\n\n chien\u2028rouge\x0cun\nzz\n"


def test_command_in_reverse_with_alternatives(cli, models):
    done = cli("translate", models[0], "--reverse", "--top", 3, stdin="chat\n")
    first, *others = done.stdout.removesuffix("\n").split("\t")
    assert first == "cat" and len(others) == 2


def test_command_prints_json(cli, models):
    done = cli("translate", models[0], "--json", stdin="cat\ndog\n")
    assert json.loads(done.stdout) == {"translations": ["chat", "chien"]}


def test_command_answers_before_its_input_ends(models):
    command = [sys.executable, "-m", "raywe", "translate", models[0]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for word, expected in ((b"cat\n", b"chat\n"), (b"dog\n", b"chien\n")):
            run.stdin.write(word)
            assert run.stdout.readline() == expected
    assert run.returncode == 0


def test_command_names_the_line_that_is_not_utf8(cli, models):
    done = cli("translate", models[0], stdin="chat\nété\n", encoding="latin-1", status=2)
    assert "line 2" in done.stderr and "--encoding" in done.stderr
    flags = ("--reverse", "--encoding", "latin-1")
    assert cli("translate", models[0], *flags, stdin="été", encoding="latin-1").stdout == "summer\n"


def test_python_verb(planted, models):
    assert raywe.translate(models[1], "the cat") == "der katze"
    assert raywe.translate(planted(), ["chat", "eau"], reverse=True) == ["cat", "water"]
    assert len(raywe.translate(planted(), "cat", top=4)) == 4


def test_models_that_cannot_translate_are_refused(planted, models, tmp_path):
    planted().source.save(tmp_path / "vectors")
    planted(verdict="failed").save(tmp_path / "failed")
    with pytest.raises(InputError, match="raywe align"):
        raywe.translate(tmp_path / "vectors", "cat")
    with pytest.raises(raywe.AlignmentFailedError):
        raywe.translate(tmp_path / "failed", "cat")
    with pytest.raises(InputError, match="one alignment"):
        raywe.translate(models, "cat")


def test_phrases_are_translated_whole_and_written_with_spaces(planted):
    pairs = frozenset({("ice", "cream"), ("red", "ice"), ("cream", "7")})
    words = (
        ["ice_cream", "ice", "cream", "red", "cream_7"],
        ["crème_glacée", "glace", "crème", "rouge", "8"],
    )
    alignment = planted(words=words, tokenizer=Tokenizer(phrases=(pairs,)))
    text = "Ice cream, ice\ncream, red ice, cream 7"
    assert translate_text(alignment, text) == "Crème glacée, glace\ncrème, rouge glace, crème 7"


def test_command_with_an_ensemble(cli, translator, models):
    lines = ["der hund", "", "katze und wasser"]
    done = cli("translate", translator, translator, "--beam", 2, stdin="\n".join(lines))
    assert done.stdout.splitlines() == raywe.translate(translator, lines, beam=2)
    with pytest.raises(InputError, match="one way"):
        raywe.translate(translator, "hund", reverse=True)
    with pytest.raises(InputError, match="one alignment"):
        raywe.translate([translator, models[0]], "hund")
