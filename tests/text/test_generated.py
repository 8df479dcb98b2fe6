import re
from collections import Counter

import pytest

from raywe.text.generated import generate_sentences, generated_dictionary
from raywe.text.tokenize import Tokenizer


@pytest.fixture(scope="module")
def sample():
    return {lang: generate_sentences(lang, 20_000, seed=3) for lang in ("en", "fr")}


def test_a_seed_repeats_and_the_languages_are_drawn_apart(sample):
    assert generate_sentences("fr", 50, seed=3) == sample["fr"][:50]
    assert generate_sentences("fr", 50, seed=4) != sample["fr"][:50]
    lengths = {lang: [len(Tokenizer()(line)) for line in lines] for lang, lines in sample.items()}
    assert sum(map(int.__eq__, lengths["en"], lengths["fr"])) < 20_000 / 5


def test_the_dictionary_holds_exactly_the_words_of_the_sample(sample):
    for lang, entries in zip(sample, zip(*generated_dictionary(), strict=True), strict=True):
        assert set(Tokenizer()(" ".join(sample[lang]))) == set(entries)
    senses = Counter(french for english, french in generated_dictionary() if english != "an")
    assert max(senses.values()) == 1


def test_articles_agreement_and_word_order(sample):
    english, french = (" ".join(sample[lang]).lower() for lang in sample)
    assert not re.search(r"\ba [aeio]|\ban [^aeiouh]|\ban use", english)
    assert not re.search(r"\bl[ea] [aeiouéâœh]|\bl'[^aeiouéâœh]", french)
    assert not re.search(r"\b(un|le) (vache|petite)|\b(beau|vieux) [aeiouéâœh]|noire? chat", french)
    assert all(phrase in french for phrase in ("la petite maison", "un vieil ", "vache noire"))
