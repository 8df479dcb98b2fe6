"""Translating running text with a dictionary: words change, and all else stays as it was typed."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import regex

from raywe.text.tokenize import PHRASE_JOINER, Span, Tokenizer
from raywe.text.verbatim import VERBATIM, match_case
from raywe.vectors.vectors import Vectors

if TYPE_CHECKING:
    from raywe.alignment.alignment import Alignment, Candidate

_FIRST_TO_LAST_LETTER = regex.compile(r"\w(?:.*\w)?", regex.DOTALL)


class _Word(NamedTuple):
    typed: str
    entry: str
    """As the source vocabulary spells it."""


def translate_text(alignment: "Alignment", text: str) -> str:
    """`text` with each known word replaced by its best translation, in the same case."""
    return translate_texts(alignment, [text])[0][0]


def translate_texts(alignment: "Alignment", texts: Sequence[str], top: int = 1) -> list[list[str]]:
    """Up to `top` translations of each text, best first.

    Each runner-up differs from the best in one word, where the change costs the least score.
    """
    draft = Draft(alignment, texts)
    found = alignment.candidates(draft.entries, top)
    return draft.compose(dict(zip(draft.entries, found, strict=True)), top)


class Draft:
    """Texts that wait for the candidates of their `entries`, so that a server can batch those."""

    def __init__(self, alignment: "Alignment", texts: Sequence[str]) -> None:
        self._has_phrases = bool(alignment.target.tokenizer.phrases)
        self._texts = [list(_split(alignment.source, text)) for text in texts]
        words = (piece for text in self._texts for piece in text if isinstance(piece, _Word))
        self.entries = list({word.entry: None for word in words})

    def compose(self, found: dict[str, list["Candidate"]], top: int) -> list[list[str]]:
        return [_compose(text, found, top, self._has_phrases) for text in self._texts]


def _split(source: Vectors, text: str) -> Iterator[str | _Word]:
    """All of `text`, as known words and the strings between them."""
    for position, part in enumerate(VERBATIM.split(text)):
        if position % 2:
            yield part
            continue
        done = 0
        for start, end, entry in _known_spans(source, part):
            yield part[done:start]
            yield _Word(part[start:end], entry)
            done = end
        yield part[done:]


def _known_spans(source: Vectors, text: str) -> Iterator[Span]:
    for span in source.tokenizer.spans(text):
        start, end, _ = span
        words = [span]
        if source.tokenizer.phrases:
            parts = Tokenizer(source.tokenizer.rule).spans(text[start:end])
            words = [(start + first, start + last, word) for first, last, word in parts]
        is_phrase = len(words) > 1 and not any(word[0].isdigit() for _, _, word in words)
        if is_phrase and (phrase := _look_up(source, text, span)):
            yield phrase
        else:  # A phrase that holds a number, or has no vector, goes word by word too.
            yield from filter(None, (_look_up(source, text, word) for word in words))


def _look_up(source: Vectors, text: str, span: Span) -> Span | None:
    """Where the token's letters lie, and its entry in the vocabulary. Numbers have none."""
    start, end, token = span
    # The whitespace tokenizer leaves punctuation on its tokens.
    typed, spelt = (
        _FIRST_TO_LAST_LETTER.search(text, start, end),
        _FIRST_TO_LAST_LETTER.search(token),
    )
    if typed and spelt and not typed[0][0].isdigit():
        for spelling in (typed[0], spelt[0], spelt[0].lower()):
            if (row := source.find(spelling)) is not None:
                return typed.start(), typed.end(), source.words[row]
    return None


def _compose(
    pieces: list[str | _Word], found: dict[str, list["Candidate"]], top: int, has_phrases: bool
) -> list[str]:
    words = {i: p for i, p in enumerate(pieces) if isinstance(p, _Word) and found[p.entry]}
    shouting = len(words) > 1 and all(word.typed.isupper() for word in words.values())

    def spell(word: _Word, candidate: "Candidate") -> str:
        text = candidate.word.replace(PHRASE_JOINER, " ") if has_phrases else candidate.word
        return text.upper() if shouting else match_case(word.typed, text)

    best = [piece if isinstance(piece, str) else piece.typed for piece in pieces]
    changes = []
    for position, word in words.items():
        first, *others = found[word.entry]
        best[position] = spell(word, first)
        changes += [(first.score - other.score, position, other) for other in others]
    translations = {"".join(best): None}
    for _, position, candidate in sorted(changes, key=lambda change: change[0])[: top - 1]:
        changed = best.copy()
        changed[position] = spell(words[position], candidate)
        translations["".join(changed)] = None
    return list(translations)
