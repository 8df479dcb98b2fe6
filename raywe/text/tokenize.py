"""The one rule that splits text into words, for training and for queries alike."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import regex

_RULES = {
    # A word starts with a letter or digit; \w then takes in combining marks and joiners too.
    # Apostrophes and hyphens of every form split alike, so l'eau and l’eau agree.
    "words": regex.compile(r"[\p{L}\p{Nd}][\w\xad]*"),
    "whitespace": regex.compile(r"[^ \t\n\r\f\v]+"),
}
_WITHIN_PHRASE = regex.compile(r"[\p{Zs}\t'’-]*")
PHRASE_JOINER = "_"
BREAK = ""
"""Stands for punctuation, which no phrase may span. It is no token."""

Span = tuple[int, int, str]
Pairs = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Tokenizer:
    """`words`: lower-cased NFC words of any script. `whitespace`: what lies between ASCII spaces.

    No single word spans an ASCII space, which lets `text.draft` split at those first, in bulk.
    """

    rule: Literal["words", "whitespace"] = "words"
    phrases: tuple[Pairs, ...] = ()
    """For each pass, the pairs that it joins."""

    def __call__(self, text: str) -> list[str]:
        """The tokens of `text`, as the vocabulary spells them."""
        if self.phrases:
            return [token for _, _, token in self.spans(text)]
        return [self.normalize(word) for word in _RULES[self.rule].findall(text)]

    def spans(self, text: str) -> Iterator[Span]:
        """Each token with its start and end in `text`. No phrase swallows punctuation."""
        matches = _RULES[self.rule].finditer(text)
        spans = [(match.start(), match.end(), self.normalize(match[0])) for match in matches]
        for pairs in self.phrases:
            spans = list(_join_pairs(text, spans, pairs))
        return iter(spans)

    def with_breaks(self, text: str) -> list[str]:
        """The tokens of `text`, with a `BREAK` wherever there is punctuation."""
        marked, position = [], 0
        for start, end, token in [*self.spans(text), (len(text), 0, BREAK)]:
            marked += [token] if _WITHIN_PHRASE.fullmatch(text, position, start) else [BREAK, token]
            position = end
        return marked[:-1]

    def normalize(self, word: str) -> str:
        """One word or phrase, as the vocabulary spells it."""
        if self.phrases:
            word = word.replace(" ", PHRASE_JOINER)
        if self.rule == "whitespace":
            return word
        return unicodedata.normalize("NFC", word.lower().replace("\xad", ""))  # A soft hyphen.

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.rule, "phrases": [sorted(map(" ".join, p)) for p in self.phrases]}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Tokenizer":
        passes = values.get("phrases", ())
        return cls(
            values["rule"],
            tuple(frozenset(pair.partition(" ")[::2] for pair in pairs) for pairs in passes),
        )


def _join_pairs(text: str, spans: list[Span], pairs: Pairs) -> Iterator[Span]:
    held = None
    for start, end, token in spans:
        if held and (held[2], token) in pairs and _WITHIN_PHRASE.fullmatch(text, held[1], start):
            yield held[0], end, held[2] + PHRASE_JOINER + token
            held = None
        else:
            if held:
                yield held
            held = start, end, token
    if held:
        yield held
