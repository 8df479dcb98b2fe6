"""A language model's tokens: how text is split into them, numbered, and spelt out again."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from raywe.config.lm import Rule
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.text.batching import Sequences
from raywe.text.draft import Draft
from raywe.text.sentence_codes import END, RESERVED, UNKNOWN
from raywe.text.tokenize import PHRASE_JOINER, Tokenizer

GLUE = "￭"
"""On a token's side, where no space parts it from its neighbour."""

_CLITIC = r"'(?i:s|t|d|m|re|ve|ll)\b"
# An apostrophe goes with the shortened word: the second in "Union's", the first in "l'Union".
_TOKEN = regex.compile(rf"<unk>|(?<=\w){_CLITIC}|\w+(?:(?!{_CLITIC})'(?=\w))?|\S")
_LETTER = regex.compile(r"\w")
_GLUED = regex.compile(f" ?{GLUE} ?")


@dataclass(frozen=True)
class _AsTyped(Tokenizer):
    """Words in their own case, and marks that remember their spacing."""

    def __call__(self, text: str) -> list[str]:
        text = unicodedata.normalize("NFC", text).replace("’", "'").replace("\xad", "")
        return list(map(_with_glue, _TOKEN.finditer(f" {text} ")))


def _with_glue(found: regex.Match[str]) -> str:
    token, before, after = found[0], found.string[found.start() - 1], found.string[found.end()]
    if token == RESERVED[UNKNOWN]:
        return token
    left = not (_LETTER.match(token[0]) or before.isspace())
    right = bool(not _LETTER.match(token[-1]) and _LETTER.match(after))
    return GLUE * left + token + GLUE * right


@dataclass(frozen=True)
class _Characters(Tokenizer):
    def __call__(self, text: str) -> list[str]:
        return list(" " + unicodedata.normalize("NFC", text)) if text else []


@dataclass(frozen=True)
class Splitter:
    rule: Rule
    phrases: Tokenizer | None = None
    """A prepared corpus's tokenizer, if it joins phrases."""

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.rule == "words" or self.rule == "whitespace":
            return self.phrases or Tokenizer(self.rule)
        return _AsTyped() if self.rule == "text" else _Characters()

    def __call__(self, lines: pa.Array) -> Draft:
        if self.phrases:  # They span spaces, at which a draft would split first.
            joined = [" ".join(self.phrases(line)) for line in lines.to_pylist()]
            return Draft.tokenize(pa.array(joined, pa.string()), Tokenizer("whitespace"))
        draft = Draft.tokenize(lines, self.tokenizer)
        if self.rule != "characters":
            return draft
        # One stands before each line's first word.
        spaces = draft.offsets[:-1][np.diff(draft.offsets) > 0]
        offsets = draft.offsets - np.searchsorted(spaces, draft.offsets)
        return Draft(draft.words, np.delete(draft.ids, spaces), offsets)

    def join(self, tokens: Iterable[str]) -> str:
        text = ("" if self.rule == "characters" else " ").join(tokens)
        if self.rule == "text":
            return _GLUED.sub("", text)
        return text.replace(PHRASE_JOINER, " ") if self.phrases else text


@dataclass(frozen=True, eq=False)
class Tokens:
    """The vocabulary: `RESERVED`, and then the most frequent token first."""

    splitter: Splitter
    words: pa.Array
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def spellings(self) -> list[str]:
        return self.words.to_pylist()

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Each token's share of the text, smoothed; zero for the two that never occur."""
        counts = self.counts + 0.5
        counts[[n for n in range(len(RESERVED)) if n not in (UNKNOWN, END)]] = 0
        return counts / counts.sum()

    def encode(self, lines: Sequence[str]) -> Sequences:
        return self.number(self.splitter(pa.array(lines, pa.large_string())))

    def number(self, draft: Draft) -> Sequences:
        # From the first real token on: a text's own "</s>" is an unknown word, and ends no line.
        places = pc.index_in(draft.words.cast(self.words.type), self.words[len(RESERVED) :])
        ids = places.fill_null(UNKNOWN - len(RESERVED)).to_numpy() + np.int32(len(RESERVED))
        return Sequences(ids[draft.ids], draft.offsets)

    def write(self, writer: ArtifactWriter) -> None:
        rule, phrases = self.splitter.rule, self.splitter.phrases
        writer.table("vocab", pa.table({"word": self.words, "count": self.counts}))
        writer.meta |= {
            "words": len(self),
            "tokenizer": rule,
            "phrases": phrases and phrases.to_json(),
        }

    @classmethod
    def read(cls, artifact: Artifact) -> "Tokens":
        table, phrases = artifact.table("vocab"), artifact.meta["phrases"]
        splitter = Splitter(artifact.meta["tokenizer"], phrases and Tokenizer.from_json(phrases))
        return cls(splitter, table["word"].combine_chunks(), table["count"].to_numpy())


def closed(lines: Sequences) -> np.ndarray:
    """All the lines in a row, each followed by the end token."""
    first, last = lines.offsets[[0, -1]]
    return np.insert(lines.ids[first:last], lines.offsets[1:] - first, END)
