"""What a translator knows of its two languages, apart from its network."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import regex

from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.text.sentence_codes import Code, code_from_bytes
from raywe.text.sentences import Abilities

_SENTENCES_PER_CALL = 100_000
_FACTS = ("source_lang", "target_lang", "tokens", "alphabet", "longest", "rewrites_numbers")
_LOOK_ALIKES = ("'’‘‚´`", '"“”„«»', "-–—‐‑")
_INVISIBLE = "\0\xad\u200b\u200e\u200f\u2060\ufeff"


@dataclass(frozen=True)
class Languages:
    source_lang: str
    target_lang: str
    tokens: str
    """`pieces`, which both sides share, or `words`."""
    source: Code
    target: Code
    alphabet: str
    """The characters of the source text that it was trained on."""
    longest: int
    """The most characters that it is given at once."""
    rewrites_numbers: bool

    @property
    def sizes(self) -> tuple[int, int, bool]:
        """The source's and the target's number of tokens, and whether they are the same tokens."""
        return len(self.source.tokens), len(self.target.tokens), self.source is self.target

    @cached_property
    def abilities(self) -> Abilities:
        # A new letter in a word of known ones, or a new quote, dash or stop, is no reason to split.
        seen = "".join(f"\\U{ord(c):08x}" for c in self.alphabet + self.alphabet.swapcase())
        in_sentences = r"\p{Quotation_Mark}\p{Pd}\p{Terminal_Punctuation}…¿¡`´"
        symbols = rf"[[\p{{S}}\p{{P}}\p{{Co}}\p{{Cs}}\p{{No}}]--[{in_sentences}{seen}]]"
        words = rf"(?<![\p{{L}}\p{{M}}])(?:[\p{{L}}--[{seen}]]\p{{M}}*+)++(?!\p{{L}})"
        unknown = regex.compile(rf"((?:{symbols}\p{{M}}*+)++|{words})", regex.V1)
        respellings = _respellings(self.alphabet)
        return Abilities(
            self.longest, unknown, self.rewrites_numbers, _SENTENCES_PER_CALL, respellings
        )

    def write(self, writer: ArtifactWriter) -> None:
        writer.meta |= {name: getattr(self, name) for name in _FACTS}
        for name, code in zip(_file_names(self.tokens), (self.source, self.target), strict=False):
            with writer.open(name) as file:
                file.write(code.to_bytes())

    @classmethod
    def read(cls, artifact: Artifact) -> "Languages":
        facts = {name: artifact.meta[name] for name in _FACTS}
        codes = [
            code_from_bytes(facts["tokens"], Path(artifact.local_path(name)).read_bytes())
            for name in _file_names(facts["tokens"])
        ]
        return cls(source=codes[0], target=codes[-1], **facts)


def _respellings(alphabet: str) -> dict[int, str]:
    """The bytes of a character that training never saw would derail the whole sentence."""
    plain = dict.fromkeys(_INVISIBLE, "") | {"…": "..."}
    for marks in _LOOK_ALIKES:
        plain |= dict.fromkeys(marks, next((mark for mark in marks if mark in alphabet), marks[0]))
    return {ord(typed): known for typed, known in plain.items() if typed not in alphabet}


def _file_names(tokens: str) -> list[str]:
    return ["tokenizer.model"] if tokens == "pieces" else ["source-words.json", "target-words.json"]
