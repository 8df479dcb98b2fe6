"""A sentence as slots for the search, and a path through them as text again."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raywe.alignment.alignment import Alignment, Candidate
from raywe.alignment.word_by_word import Word
from raywe.lm.tokens import GLUE, RESERVED, Tokens
from raywe.text.sentence_codes import END, UNKNOWN
from raywe.text.tokenize import PHRASE_JOINER
from raywe.text.verbatim import match_case
from raywe.translation.search import NOTHING, Choices, Lattice, Path

CHOICES = 12
"""For a word: its candidates, each in the forms that the language model knows."""
FILLERS, DROPPED = 12, 7
"""Only short words among so many of a language's most frequent may be inserted, or dropped."""

# Chosen on Europarl's English-French validation pairs, in nats of the model's log-probability.
RARITY = 0.5
"""A word gains this times its unigram cost: the dictionary has ranked it whatever its frequency."""
INSERT, DROP, SWAP = -1.5, -1.0, -2.0


class Form(NamedTuple):
    """One way to fill a slot."""

    text: str
    token: int
    gain: float


class Slot(NamedTuple):
    before: str
    """Spaces, and marks for which the language model has no token. They stay in their place."""
    forms: Sequence[Form]
    word: Word | None = None
    """None for text that is kept as it was typed."""


@dataclass(frozen=True)
class Sentence:
    slots: list[Slot]
    lattice: Lattice


class Speller:
    """Matches the alignment's words with the model's tokens, which may have case and spacing."""

    def __init__(self, alignment: Alignment, tokens: Tokens, weight: float) -> None:
        self._tokens, self._weight = tokens, weight
        self._has_phrases = bool(alignment.target.tokenizer.phrases)
        self._has_case = any(spelling[0].istitle() for spelling in tokens.spellings)
        self._frequencies = tokens.frequencies.tolist()
        self._ids: dict[str, list[int]] = {}
        for token, spelling in enumerate(tokens.spellings[len(RESERVED) :], len(RESERVED)):
            self._ids.setdefault(bare(spelling), []).append(token)
        self._droppable = set(_function_words(alignment.source.words, DROPPED))
        words = _function_words(alignment.target.words, FILLERS)
        forms = (form for word in words for form in self._forms(word, 0) if form.token != UNKNOWN)
        self._fillers = list(forms)
        self.fillers = Choices(
            np.array([form.token for form in self._fillers], np.int64),
            np.array([form.gain for form in self._fillers]),
        )

    def forms(self, candidates: Sequence[Candidate]) -> list[Form]:
        """A word's choices, from its candidates."""
        best = candidates[0].score
        forms = (form for one in candidates for form in self._forms(one.word, one.score - best))
        return list(itertools.islice(forms, CHOICES))

    def lay_out(self, pieces: Sequence[str | Word], forms: dict[str, list[Form]]) -> Sentence:
        """`forms` has those of each entry that can be translated."""
        slots = list(self._slots(pieces, forms))
        shape = len(slots), CHOICES
        ids, gains = np.zeros(shape, np.int64), np.full(shape, -np.inf)
        for row, slot in enumerate(slots):
            used = row, slice(len(slot.forms))
            _, ids[used], gains[used] = zip(*slot.forms, strict=True)
        if len(slots) == 2:  # A word alone has no context, so the dictionary's order stands.
            gains[0] -= 20 * self._weight * np.arange(CHOICES)
        words = np.array([slot.word is not None for slot in slots])
        spaced = np.array([slot.before.endswith(" ") for slot in slots])
        spaced[0] = words.sum() > 1
        touches_word = [bool(slot.word) and slot.before == " " for slot in slots[1:]] + [False]
        is_small = [bool(slot.word and slot.word.entry in self._droppable) for slot in slots]
        moves = (
            np.where(words & spaced, self._weight * INSERT, -np.inf),
            np.where(words & touches_word & is_small, self._weight * DROP, -np.inf),
            np.where(words & touches_word, self._weight * SWAP, -np.inf),
        )
        return Sentence(slots, Lattice(ids, gains, *moves))

    def spell(self, slots: Sequence[Slot], path: Path) -> str:
        """The path's text. The first word's capital goes to whichever word comes first now."""
        words = (slot.word for slot in slots if slot.word or slot.forms[0].text[:1].isalpha())
        first = next(words, None)
        capital = bool(first and first.typed[0].istitle())
        text, joins = "", False
        for before, form, word in self._route(slots, path):
            text += "" if joins and before == " " else before
            joins = form is None or (word is not None and form.text.endswith(GLUE))
            if form is None or word is None:
                text += form.text if form else ""
                continue
            spelt, typed = form.text.strip(GLUE), word.typed
            is_name = self._tokens.spellings[form.token][0].istitle()
            # Languages differ in what they capitalise, so the model decides for words it knows.
            decides = word is first or (self._has_case and form.token != UNKNOWN)
            if decides and typed.istitle() and not is_name:
                typed = typed.lower()
            spelt = match_case(typed, spelt)
            if capital:
                spelt, capital = spelt[0].title() + spelt[1:], False
            text = (text.removesuffix(" ") if form.text.startswith(GLUE) else text) + spelt
        return text

    def _route(
        self, slots: Sequence[Slot], path: Path
    ) -> Iterator[tuple[str, Form | None, Word | None]]:
        """In the path's order: what stands before, the form unless it is dropped, and its word."""
        for place, (filler, number, choice) in enumerate(path.steps):
            before = slots[place].before
            if filler != NOTHING:
                yield before, self._fillers[filler], Word("", "")
                before = " "
            if number == NOTHING:
                yield before, None, None
            else:
                yield before, slots[number].forms[choice], slots[number].word

    def _slots(self, pieces: Sequence[str | Word], forms: dict[str, list[Form]]) -> Iterator[Slot]:
        kept, follows_word = "", False
        for piece in [*pieces, None]:
            if isinstance(piece, str) or (piece and piece.entry not in forms):
                kept += piece if isinstance(piece, str) else piece.typed
                continue
            if piece and follows_word and kept in ("'", "’"):
                kept = " "  # The apostrophe belonged to a shortened word, which is translated.
            if tokens := kept.strip() and self._tokens.splitter.tokenizer(kept):
                before, text, kept = kept.partition(kept.strip())
                for token in tokens:  # The first holds the text. The model picks their spacing.
                    ids = self._ids.get(bare(token), [UNKNOWN])[:CHOICES]
                    yield Slot(before, [Form(text, one, 0.0) for one in ids])
                    before = text = ""
            yield Slot(kept, forms[piece.entry] if piece else [Form("", END, 0.0)], piece)
            kept, follows_word = "", True

    def _forms(self, word: str, gain: float) -> Iterator[Form]:
        text = word.replace(PHRASE_JOINER, " ") if self._has_phrases else word
        # A model without phrases judges one by its first word.
        ids = self._ids.get(bare(word)) or self._ids.get(bare(text.partition(" ")[0]))
        frequencies = self._frequencies
        if not ids:  # It is one of the many words that <unk> stands for, and as rare as the rarest.
            share = min(1, frequencies[-1] / frequencies[UNKNOWN])
            cost = RARITY * math.log(frequencies[-1]) - math.log(share)
            yield Form(text, UNKNOWN, gain - self._weight * cost)
            return
        total = sum(frequencies[token] for token in ids)
        for token in ids:
            if frequencies[token] > total / 200:
                spelling = self._tokens.spellings[token]
                left, right = GLUE + "'", "'" + GLUE
                elided = left * spelling.startswith(left) + text + right * spelling.endswith(right)
                yield Form(elided, token, gain - self._weight * RARITY * math.log(total))


def bare(token: str) -> str:
    """Without case, spacing or the apostrophe of an elision."""
    return (token.strip(GLUE + "'") or token.strip(GLUE)).lower()


def _function_words(words: Sequence[str], among: int) -> list[str]:
    # In a narrow text nouns are frequent too, but they are longer.
    return [word for word in itertools.islice(filter(str.isalpha, words), among) if len(word) <= 3]
