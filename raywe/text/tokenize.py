"""The one rule that splits text into words, for training and for queries alike."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import regex

_RULES = {
    # A word starts with a letter or digit; \w then takes in combining marks and joiners too.
    # Apostrophes and hyphens of every form split alike, so l'eau and l’eau agree.
    "words": regex.compile(r"[\p{L}\p{Nd}]\w*"),
    "whitespace": regex.compile(r"[^ \t\n\r\f\v]+"),
}


@dataclass(frozen=True)
class Tokenizer:
    """`words`: lower-cased NFC words of any script. `whitespace`: what lies between ASCII spaces.

    No token spans an ASCII space, which lets `text.encode` split at those first, in bulk.
    """

    rule: Literal["words", "whitespace"] = "words"

    def __call__(self, text: str) -> list[str]:
        """The tokens of `text`, as the vocabulary spells them."""
        return [self.normalize(token) for token in _RULES[self.rule].findall(text)]

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each token with its start and end in `text`."""
        for match in _RULES[self.rule].finditer(text):
            yield *match.span(), self.normalize(match[0])

    def normalize(self, word: str) -> str:
        """One word, as the vocabulary spells it."""
        return unicodedata.normalize("NFC", word.lower()) if self.rule == "words" else word

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.rule}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Tokenizer":
        return cls(values["rule"])
