"""`GuidedTranslator`: an alignment proposes words, and a language model chooses among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raywe.alignment.alignment import Alignment
from raywe.alignment.retrieval import TABLE_WIDTH
from raywe.alignment.word_by_word import Word, split_words
from raywe.config.lm import GuideSettings
from raywe.config.seq2seq import SearchSettings
from raywe.errors import InputError
from raywe.lm.model import LanguageModel
from raywe.lm.prefixes import Predictor
from raywe.lm.tokens import RESERVED
from raywe.text.batching import BatchSize
from raywe.text.sentences import Abilities
from raywe.text.translating import Hypothesis, SentenceTranslator
from raywe.translation.search import Search
from raywe.translation.slots import Speller, bare
from raywe.vectors.vectors import Vectors

MAX_SLOTS = 1000
"""For a sentence that is taken whole, as by `search`."""

_SENTENCES_AT_ONCE = 64
_SENTENCES_PER_CALL = 1024
_TELLING_WORDS = 100


class GuidedTranslator(SentenceTranslator):
    """Word by word, but each word's sense, form and place are those that suit the sentence."""

    def __init__(
        self, alignment: Alignment, lm: LanguageModel, weight: float | None = None
    ) -> None:
        direction_for([alignment], lm)
        self.alignment, self.lm, self.source = alignment, lm, alignment.source
        self.source_lang, self.target_lang = alignment.source_lang, alignment.target_lang
        given = {} if weight is None else {"lm_weight": weight}
        self._weight = GuideSettings.parse(given).lm_weight
        self._speller, self._predictor = Speller(alignment, lm.tokens, self._weight), Predictor(lm)

    def __repr__(self) -> str:
        return f"<GuidedTranslator: {self.source_lang} to {self.target_lang}>"

    @property
    def abilities(self) -> Abilities:
        return Abilities(per_call=_SENTENCES_PER_CALL)

    def search(self, sentences: Sequence[str], **settings: Any) -> list[list[Hypothesis]]:
        if isinstance(sentences, str):
            raise InputError("expected a list of strings, even for one sentence")
        parsed, speller = SearchSettings.parse(settings), self._speller
        split = [split_words(self.source, sentence) for sentence in sentences]
        entries = list({p.entry: None for pieces in split for p in pieces if isinstance(p, Word)})
        found = zip(entries, self.alignment.candidates(entries, TABLE_WIDTH), strict=True)
        forms = {entry: speller.forms(candidates) for entry, candidates in found if candidates}
        laid_out = [speller.lay_out(pieces, forms) for pieces in split]
        lengths = np.array([len(one.slots) for one in laid_out])
        if len(long := np.flatnonzero(lengths > MAX_SLOTS)):
            raise InputError(
                f"sentence {long[0] + 1} is longer than the limit of {MAX_SLOTS:,} tokens"
            )
        search = Search(self._predictor, self._weight, speller.fillers, parsed.beam)
        results: list[list[Hypothesis]] = [[] for _ in sentences]
        size = BatchSize(
            0, parsed.batch_size or max(1, _SENTENCES_AT_ONCE * 5 // max(5, parsed.beam))
        )
        for rows in size.group([lengths]):
            for row, paths in zip(rows, search([laid_out[n].lattice for n in rows]), strict=True):
                texts: dict[str, float] = {}
                for path in paths:  # Different tokens can spell the same text.
                    texts.setdefault(speller.spell(laid_out[row].slots, path), path.score)
                results[row] = list(map(Hypothesis._make, texts.items()))
        return results


def direction_for(alignments: Sequence[Alignment], lm: LanguageModel) -> list[Alignment]:
    """Those of `alignments` that translate into the model's language. There must be one."""
    if lm.tokens.splitter.rule == "characters":
        raise InputError("lm: this is a model of characters, and translating needs one of words")
    frequent = set(map(bare, lm.tokens.spellings[len(RESERVED) :][: 10 * _TELLING_WORDS]))

    def known(side: Vectors) -> float:
        return float(np.mean([bare(word) in frequent for word in side.words[:_TELLING_WORDS]]))

    fitting = [one for one in alignments if known(one.target) >= max(0.3, known(one.source))]
    if not fitting:
        codes = " or ".join(dict.fromkeys(one.target_lang for one in alignments))
        raise InputError(
            f"lm: this is no model of the target language, {codes}, whose frequent words it "
            "hardly knows; train one on text in that language"
        )
    return fitting
