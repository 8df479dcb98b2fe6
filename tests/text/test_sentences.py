import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.text.sentences import SENTENCES_PER_CALL, translate_by_sentence


def run(text, model):
    async def decode(sentences):
        assert 0 < len(sentences) <= SENTENCES_PER_CALL
        assert all(0 < len(one) <= 400 and one == one.strip() for one in sentences)
        return [model(sentence) for sentence in sentences]

    return asyncio.run(translate_by_sentence(decode, [text]))[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Ready. Two!\r\n\n\tThree ", " [Ready.] [Two!]\r\n\n\t[Three] "),
        ("Dr. J. Smith left. He ran.", "[Dr. J. Smith left.] [He ran.]"),
        ("See http://a.b/c. Now 🙂 go", "[See] http://a.b/c. [Now] 🙂 [go]"),
        ("A man met Tom. It's Al's. Go", "[A man met Tom.] [It's Al's.] [Go]"),
        ("Prof. Li and Mrs. Ng of the U.S. Army", "[Prof. Li and Mrs. Ng of the U.S. Army]"),
        ("a dog. a cat! 3 men. 4 go", "[a dog.] [a cat!] [3 men.] [4 go]"),
        ("No. 5, Art. 3, tea etc. and e.g. this", "[No. 5, Art. 3, tea etc. and e.g. this]"),
        ("- one - two\n  * three", "- [one - two]\n  * [three]"),
        ("猫。犬。", "[猫。][犬。]"),
        ("--- 12 ---", "--- 12 ---"),
    ],
)
def test_the_model_sees_bare_sentences(text, expected):
    assert run(text, lambda sentence: [f"[{sentence}]"]) == [expected]


def test_numbers_survive_a_model_that_garbles_them():
    def garble(sentence):
        return ["<" + re.sub(r"\d", "9", sentence) + ">"]

    assert run("Pay 12.50 now. Take 9 more.", garble) == ["<Pay> 12.50 <now.> <Take 9 more.>"]


def test_half_a_sentence_gets_no_full_stop():
    text = "a dog 🐕 runs 🙂.\na cat \nends. Two"
    assert run(text, lambda s: [s.rstrip(".") + "."]) == ["a dog 🐕 runs 🙂.\na cat. \nends. Two."]


def test_a_long_sentence_is_divided_after_a_comma():
    first, second = "word " * 50 + "end,", "word " * 50 + "end."
    (text,) = run(f"{first} {second}", lambda sentence: [f"[{sentence[:-1]}]."])
    assert text == f"[{first[:-1]}], [{second[:-1]}]."
    assert run(f"{first} so", lambda sentence: [f"[{sentence}]"]) == [f"[{first} so]"]


def test_a_runner_up_with_the_right_number_wins():
    assert run("3 dogs", lambda _: ["8 chiens", "3 chiens", "3 toutous"]) == [
        "3 chiens",
        "3 toutous",
    ]


def test_capitals_are_hidden_from_the_model_and_restored():
    assert run("A DOG RUNS", {"A dog runs": ["Un chien court"]}.get) == ["UN CHIEN COURT"]


def test_text_is_not_lost_to_an_empty_translation():
    assert run("a dog", lambda _: [""]) == ["a dog"]


@given(st.text("ab .!\n\t1🙂@:/\u00a0", max_size=60), st.integers(1, 40))
def test_a_copying_model_gives_the_text_back(text, times):
    assert run(text * times, lambda sentence: [sentence]) == [text * times]
