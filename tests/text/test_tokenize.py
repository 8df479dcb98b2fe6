import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.text.draft import Draft, split_pair_keys
from raywe.text.tokenize import Tokenizer

lines = st.lists(
    st.text(st.sampled_from("ab É\u0301'’-\t\xa0語😀1_") | st.characters(codec="utf-8"))
)
few_words = st.lists(st.lists(st.sampled_from("abc"), max_size=8).map(" ".join), min_size=1)


def sentences_of(draft):
    words = draft.words.to_pylist()
    return [[words[i] for i in draft.ids[a:b]] for a, b in pairwise(draft.offsets)]


def draft_of(texts, rule="words"):
    return Draft.tokenize(pa.array(texts, pa.large_string()), Tokenizer(rule))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("L'Union, l’Union!", ["l", "union", "l", "union"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("می\u200cخواهم مُحَمَّد", ["می\u200cخواهم", unicodedata.normalize("NFC", "مُحَمَّد")]),
        (unicodedata.normalize("NFD", "Été 한국어"), ["été", "한국어"]),
        ("infor\xadmation", ["information"]),
        ("ΟΔΟΣ 12\xa0km ❤️", ["οδος", "12", "km"]),
    ],
)
def test_words_of_any_script(text, tokens):
    assert Tokenizer()(text) == tokens


def test_whitespace_changes_nothing():
    assert Tokenizer("whitespace")("New_York,\t12\xa0km  .") == ["New_York,", "12\xa0km", "."]


@given(lines, st.sampled_from(["words", "whitespace"]))
def test_a_batch_splits_as_each_line_does(texts, rule):
    assert sentences_of(draft_of(texts, rule)) == [Tokenizer(rule)(text) for text in texts]


@given(few_words)
def test_pairs_are_counted_within_sentences(texts):
    counts = draft_of(texts).count_pairs(pa.array(["b", "a"]))
    pairs = zip(*split_pair_keys(counts["key"].to_numpy()), strict=True)
    found = {
        ("ba"[a], "ba"[b]): n for (a, b), n in zip(pairs, counts["count"].to_pylist(), strict=True)
    }
    assert found == Counter(
        pair for text in texts for pair in pairwise(text.split()) if "c" not in pair
    )


@given(
    few_words,
    st.lists(st.frozensets(st.tuples(*[st.sampled_from(["a", "b", "a_a"])] * 2)), max_size=2),
)
def test_a_batch_joins_phrases_as_each_line_does(texts, passes):
    draft, tokenizer = draft_of(texts), Tokenizer("words", tuple(passes))
    for pairs in passes:
        draft = draft.join_pairs(pairs)
    assert sentences_of(draft) == [tokenizer(text) for text in texts]
    assert Tokenizer.from_json(tokenizer.to_json()) == tokenizer


@given(few_words)
def test_encoding_drops_unknown_words_and_empty_sentences(texts):
    expected = [["ca".index(word) for word in text.split() if word != "b"] for text in texts]
    encoded = draft_of(texts).encode(pa.array(["c", "a"]))
    assert encoded.to_pylist() == list(filter(None, expected))
    assert encoded.values.to_numpy().dtype == np.int32


@given(st.lists(st.text("ab ,.'-", max_size=12), min_size=1))
def test_no_phrase_spans_punctuation_in_training_or_in_queries(texts):
    pairs = frozenset([("a", "b"), ("b", "b")])
    draft = Draft.tokenize(pa.array(texts, pa.large_string()), Tokenizer(), True).join_pairs(pairs)
    found = [list(filter(None, sentence)) for sentence in sentences_of(draft)]
    assert found == [Tokenizer("words", (pairs,))(text) for text in texts]
    assert sum(draft.count_words()["count"].to_pylist()) == sum(map(len, found))
