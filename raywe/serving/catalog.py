"""The models that are served, by language pair."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from babel import Locale

from raywe.alignment.alignment import Alignment
from raywe.config.serve import ServeJob
from raywe.errors import InputError
from raywe.serving.lookup import Dictionary
from raywe.serving.models import Pair, open_translation_model, pair_of
from raywe.serving.schema import Refusal
from raywe.storage.artifact import Artifact
from raywe.text.tokenize import Tokenizer

Rank = Callable[[str], int | None]
"""A word's place in a language's frequency list."""

_WORDS = Tokenizer("words")
_OLD_CODES = {"pb": "pt-br", "zt": "zh-hant"}
"""LibreTranslate still takes these."""

DETECTION_CHARS = 500
UNSEEN_RANK = 1e7
"""Detection takes a word that a vocabulary lacks to be this far down its frequency list."""


@dataclass(frozen=True)
class Catalog:
    """Alignments are open here. Sentence translators are only named: other replicas run them."""

    dictionaries: dict[Pair, Dictionary] = field(default_factory=dict)
    """Both directions of each alignment."""
    forward: list[Pair] = field(default_factory=list)
    """The directions in which the alignments were trained."""
    sentence_pairs: list[Pair] = field(default_factory=list)
    """The directions that have a seq2seq model or a language model."""
    ranks: dict[str, Rank] = field(default_factory=dict)
    """For each language whose words are known."""

    @classmethod
    def open(cls, locations: Sequence[str], guided: Sequence[Pair] = ()) -> "Catalog":
        """`guided` are the directions in which a language model chooses the words."""
        catalog, alignments = cls(sentence_pairs=list(guided)), {}
        for artifact in map(open_translation_model, locations):
            pair = pair_of(artifact)
            if pair[0] == pair[1]:
                raise InputError(f"{artifact.location}: both its languages are named {pair[0]!r}")
            if artifact.manifest.kind == "seq2seq":
                catalog.sentence_pairs.append(pair)
                catalog.ranks.update(_frequent_words(artifact))
            elif pair in catalog.forward:
                raise InputError(f"{artifact.location}: a second alignment for {'-'.join(pair)}")
            else:
                alignment = Alignment.read(artifact)
                catalog.forward.append(pair)
                alignments[pair] = alignment
                alignments.setdefault((pair[1], pair[0]), alignment.reverse())
        for pair, alignment in alignments.items():
            catalog.dictionaries[pair] = Dictionary(alignment)
            catalog.ranks[pair[0]] = alignment.source.find
        return catalog

    @cached_property
    def pairs(self) -> list[Pair]:
        return sorted({*self.dictionaries, *self.sentence_pairs})

    @cached_property
    def codes(self) -> list[str]:
        return sorted({code for pair in self.pairs for code in pair})

    @cached_property
    def languages(self) -> list[dict[str, Any]]:
        """The reply to GET /languages."""
        names = Locale("en").languages
        return [
            {
                "code": code,
                "name": names.get(code.replace("-", "_"), code),
                "targets": [target for source, target in self.pairs if source == code],
            }
            for code in self.codes
        ]

    def spell(self, code: str) -> str:
        """The loaded language that `code` means. `EN` and `en-GB` find `en`; `pt` finds `pt-BR`."""
        if code in self.codes:
            return code
        known = {own.lower().replace("_", "-"): own for own in self.codes}
        wanted = code.lower().replace("_", "-")
        wanted = wanted if wanted in known else _OLD_CODES.get(wanted, wanted)
        if found := known.get(wanted) or known.get(wanted.partition("-")[0]):
            return found
        if len(kinds := [own for name, own in known.items() if name.startswith(f"{wanted}-")]) == 1:
            return kinds[0]
        raise Refusal(400, f"{code} is not supported; the languages are {', '.join(self.codes)}")

    def can_detect(self, among: Sequence[str]) -> bool:
        return len(among) == 1 or all(code in self.ranks for code in among)

    def detect(self, text: str, among: Sequence[str]) -> list[dict[str, Any]]:
        """The languages in `among` with their confidence from 0 to 100, the likeliest first.

        This is naive Bayes over words, with Zipf's law in place of counts, which vector files lack.
        """
        if not self.can_detect(among):
            raise Refusal(400, f"These models cannot tell {' from '.join(among)}; name the source")
        words = _WORDS(text[:DETECTION_CHARS])
        costs = {code: _cost(words, self.ranks.get(code, lambda _: None)) for code in among}
        odds = {code: math.exp(min(costs.values()) - cost) for code, cost in costs.items()}
        return [
            {"language": code, "confidence": round(100 * odds[code] / sum(odds.values()), 1)}
            for code in sorted(among, key=costs.__getitem__)
        ]


def guided_pairs(job: ServeJob) -> list[Pair]:
    """The directions that the job's language model guides. It raises if there are none."""
    if not job.lm:
        return []
    from raywe.serving.decoding import guided_translators

    return list(guided_translators(job.replace(device="cpu")))


def _cost(words: list[str], rank: Rank) -> float:
    return sum(math.log(UNSEEN_RANK if row is None else row + 3) for row in map(rank, words))


def _frequent_words(artifact: Artifact) -> dict[str, Rank]:
    if "frequent-words.parquet" not in artifact.manifest.files:
        return {}
    sides: dict[str, dict[str, int]] = {"source": {}, "target": {}}
    for row in artifact.table("frequent-words").to_pylist():
        sides[row["side"]][row["word"]] = len(sides[row["side"]])
    return {artifact.meta[f"{side}_lang"]: ranks.get for side, ranks in sides.items()}
