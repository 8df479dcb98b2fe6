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
_EMOJI_LETTER = "\N{INFORMATION SOURCE}"
"""The only letter that is an emoji too."""


class Word(NamedTuple):
    typed: str
    entry: str
    """As the source vocabulary spells it."""


Pieces = list[str | Word]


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


def translate_word(alignment: "Alignment", text: str) -> str | None:
    """A shortcut to `translate_text` for one plain word that the table holds; otherwise None."""
    if not text.isalpha() or _EMOJI_LETTER in text:
        return None
    row, table = alignment.source.find(text), alignment.retriever.source.table_rows
    if row is None or row >= len(table):
        return None
    best = alignment.target.words[table.item(row, 0)]
    return None if PHRASE_JOINER in best else match_case(text, best)


class Draft:
    """Texts that wait for the candidates of their `entries`, so that a server can batch those."""

    def __init__(self, alignment: "Alignment", texts: Sequence[str]) -> None:
        self._has_phrases = bool(alignment.target.tokenizer.phrases)
        seen: dict[str, Pieces] = {}
        self._texts = [split_words(alignment.source, text, seen) for text in texts]
        self.entries = list(
            {piece.entry: None for text in self._texts for piece in text if type(piece) is Word}
        )

    def compose(self, found: dict[str, list["Candidate"]], top: int) -> list[list[str]]:
        return [_compose(text, found, top, self._has_phrases) for text in self._texts]


def split_words(source: Vectors, text: str, seen: dict[str, Pieces] | None = None) -> Pieces:
    """All of `text`, as known words and the strings between them. Calls may share `seen`."""
    pieces: Pieces = []
    seen = {} if seen is None else seen
    # Only a phrase spans a space, and most of what lies between spaces needs no regular expression.
    for stretch in [text] if source.tokenizer.phrases else text.split(" "):
        if stretch not in seen:
            if not stretch.isalpha() or _EMOJI_LETTER in stretch:
                seen[stretch] = [*_scan(source, stretch), " "]
            else:
                entry = _entry(source, stretch, stretch)
                seen[stretch] = [Word(stretch, entry) if entry else stretch, " "]
        pieces += seen[stretch]
    return pieces[:-1]


def _scan(source: Vectors, text: str) -> Iterator[str | Word]:
    for position, part in enumerate(VERBATIM.split(text)):
        if position % 2:
            yield part
            continue
        done = 0
        for start, end, entry in _known_spans(source, part):
            yield part[done:start]
            yield Word(part[start:end], entry)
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
    if not (typed and spelt) or typed[0][0].isdigit():
        return None
    entry = _entry(source, typed[0], spelt[0])
    return (typed.start(), typed.end(), entry) if entry else None


def _entry(source: Vectors, typed: str, spelt: str) -> str | None:
    for spelling in (typed, spelt, spelt.lower()):
        if (row := source.find(spelling)) is not None:
            return source.words[row]
    return None


def _compose(
    pieces: Pieces, found: dict[str, list["Candidate"]], top: int, has_phrases: bool
) -> list[str]:
    best, words, shouting = [], [], True
    for position, piece in enumerate(pieces):
        if isinstance(piece, str):
            best.append(piece)
            continue
        best.append(piece.typed)
        if candidates := found[piece.entry]:
            words.append((position, piece.typed, candidates))
            shouting = shouting and piece.typed.isupper()
    shouting = shouting and len(words) > 1

    def spell(typed: str, candidate: "Candidate") -> str:
        text = candidate.word.replace(PHRASE_JOINER, " ") if has_phrases else candidate.word
        return text.upper() if shouting else match_case(typed, text)

    for position, typed, candidates in words:
        best[position] = spell(typed, candidates[0])
    if top == 1:
        return ["".join(best)]
    changes = [
        (first.score - other.score, position, typed, other)
        for position, typed, (first, *others) in words
        for other in others
    ]
    translations = {"".join(best): None}
    for _, position, typed, candidate in sorted(changes, key=lambda change: change[0])[: top - 1]:
        changed = best.copy()
        changed[position] = spell(typed, candidate)
        translations["".join(changed)] = None
    return list(translations)
