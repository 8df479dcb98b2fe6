"""A generated English and French sample, from which a dictionary can be learnt with no download.

Both languages draw clauses from one model of which words go together, each with its own random
numbers. No sentence is a translation of one in the other sample.
"""

import random
import tomllib
from bisect import bisect
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Literal, NamedTuple

import numpy as np

from raywe.errors import InputError

GeneratedLanguage = Literal["en", "fr"]

_MODEL_SEED = 7
_TRAITS = 48
_AFFINITY = 14.0
"""How strongly words with like traits attract each other."""
_VOWELS = tuple("aeiouâéèêîœh")  # The grammar has no aspirated h.


@dataclass(eq=False)
class _Word:
    english: str
    french: list[str]
    """A noun and its gender; an adjective's forms; otherwise the one form."""
    kinds: list[str]
    """A noun's kind, the nouns that an adjective fits, or a verb's objects."""
    subjects: list[str]
    precedes: bool
    weight: float
    traits: np.ndarray
    partners: dict[str, "_Choice"] = field(default_factory=dict)


class _Choice(NamedTuple):
    words: list[_Word]
    bounds: list[float]

    def draw(self, rng: random.Random) -> _Word:
        return self.words[bisect(self.bounds, rng.random())]


def generate_sentences(lang: GeneratedLanguage, count: int, seed: int = 1) -> list[str]:
    """`count` sentences of about 11 words. The two languages differ even for one seed."""
    if lang not in ("en", "fr"):
        raise InputError(f"the generated sample is in en and fr, not {lang!r}")
    rng = random.Random(f"{lang} {seed}")
    words = _vocabulary()
    subjects = _choice([noun for noun in words["nouns"] if "verb" in noun.partners])
    conjunctions = _choice(words["conjunctions"])
    sentences = []
    for _ in range(count):
        subject = subjects.draw(rng)
        text = _clause(subject, lang, rng)
        if rng.random() < 0.25:
            joint = _plain(conjunctions.draw(rng), lang)
            text += f" {joint} {_clause(subject.partners['next'].draw(rng), lang, rng)}"
        sentences.append(f"{text[0].upper()}{text[1:]}.")
    return sentences


def generated_dictionary() -> list[tuple[str, str]]:
    """Every English word of the sample with each of its French forms."""
    pairs = [("the", "le"), ("the", "la"), ("the", "l")]
    pairs += [(english, french) for english in ("a", "an") for french in ("un", "une")]
    for part, words in _vocabulary().items():
        for word in words:
            forms = word.french[:1] if part == "nouns" else word.french
            pairs += [(word.english, form) for form in dict.fromkeys(forms)]
    return pairs


def _clause(subject: _Word, lang: GeneratedLanguage, rng: random.Random) -> str:
    verb = subject.partners["verb"].draw(rng)
    thing = verb.partners["object"].draw(rng)
    action = [_plain(verb, lang)]
    if rng.random() < 0.25:
        action.insert(lang == "fr", _plain(verb.partners["adverb"].draw(rng), lang))
    parts = [_noun_phrase(subject, lang, rng), *action, _noun_phrase(thing, lang, rng)]
    if rng.random() < 0.4:
        place = thing.partners["place"].draw(rng)
        preposition = place.partners["preposition"].draw(rng)
        parts += [_plain(preposition, lang), _noun_phrase(place, lang, rng)]
    elif rng.random() < 0.4:
        companion = thing.partners["like"].draw(rng)
        parts += ["and" if lang == "en" else "et", _noun_phrase(companion, lang, rng)]
    return " ".join(parts)


def _plain(word: _Word, lang: GeneratedLanguage) -> str:
    return word.english if lang == "en" else word.french[0]


def _noun_phrase(noun: _Word, lang: GeneratedLanguage, rng: random.Random) -> str:
    adjective = noun.partners["adjective"].draw(rng) if rng.random() < 0.5 else None
    definite = rng.random() < 0.65
    if lang == "fr":
        return _french_noun_phrase(noun, adjective, definite)
    text = f"{adjective.english} {noun.english}" if adjective else noun.english
    vowel = text.startswith((*"aeio", "un", "um", "honest"))  # But "a useful".
    return f"{'the' if definite else 'an' if vowel else 'a'} {text}"


def _french_noun_phrase(noun: _Word, adjective: _Word | None, definite: bool) -> str:
    text, feminine = noun.french[0], noun.french[1] == "f"
    if adjective:
        form = adjective.french[feminine and len(adjective.french) > 1]
        if not feminine and len(adjective.french) == 3 and text.startswith(_VOWELS):
            form = adjective.french[2]
        text = f"{form} {text}" if adjective.precedes else f"{text} {form}"
    if definite and text.startswith(_VOWELS):
        return f"l'{text}"
    return f"{(('un', 'une'), ('le', 'la'))[definite][feminine]} {text}"


def _choice(words: list[_Word], beside: _Word | None = None) -> _Choice:
    """A distribution over `words`: by their weights, and by their affinity with `beside`."""
    words = [word for word in words if word is not beside]
    weights = np.array([word.weight for word in words])
    if beside:
        affinity = np.exp(_AFFINITY * np.array([word.traits for word in words]) @ beside.traits)
        weights *= affinity
    bounds = np.cumsum(weights) / weights.sum()
    return _Choice(words, bounds[:-1].tolist())


@cache
def _vocabulary() -> dict[str, list[_Word]]:
    """The words by part of speech, each with the distributions of its partners."""
    words = _read_words()
    nouns, verbs = words["nouns"], words["verbs"]

    def of_kinds(*kinds: str) -> list[_Word]:
        return [noun for noun in nouns if noun.kinds[0] in kinds]

    for noun in nouns:
        (kind,) = noun.kinds
        options = {
            "adjective": [word for word in words["adjectives"] if kind in word.kinds],
            "verb": [verb for verb in verbs if kind in verb.subjects],
            "like": of_kinds(kind),
            "next": of_kinds("person", "animal"),
            "place": of_kinds("place"),
            "preposition": words["prepositions"],
        }
        noun.partners = {role: _choice(some, noun) for role, some in options.items() if some}
    for verb in verbs:
        verb.partners["object"] = _choice(of_kinds(*verb.kinds), verb)
        verb.partners["adverb"] = _choice(words["adverbs"], verb)
    return words


def _read_words() -> dict[str, list[_Word]]:
    grammar = tomllib.loads((resources.files(__package__) / "grammar.toml").read_text("utf-8"))
    parts = {name: {"": entries} for name, entries in grammar.pop("others").items()} | grammar
    rng = np.random.RandomState(_MODEL_SEED)  # Unlike Generator's, its stream never changes.
    words: dict[str, list[_Word]] = {part: [] for part in parts}
    for part, groups in parts.items():
        for heading, entries in groups.items():
            subjects, _, kinds = heading.rpartition(">")
            for rank, entry in enumerate(entries.split()):
                english, french = entry.split("=")
                traits = rng.exponential(size=_TRAITS) - 1  # Skewed, so that no reflection fits.
                word = _Word(
                    english,
                    french.lstrip("<").split("/"),
                    kinds.split(),
                    subjects.split(),
                    precedes=french.startswith("<"),
                    weight=(rank + 4) ** -0.5,
                    traits=traits / np.linalg.norm(traits),
                )
                words[part].append(word)
    return words
