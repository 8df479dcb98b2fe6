"""BLEU and chrF, by sacreBLEU, for any model that translates a list of sentences."""

import itertools
from collections import Counter
from typing import Protocol, runtime_checkable

from raywe.errors import InputError
from raywe.evaluation.score import Score, percent
from raywe.progress import progress_bar
from raywe.text.parallel import Batch
from raywe.vectors.vectors import Vectors

_SENTENCES_AT_ONCE = 1000


@runtime_checkable
class Translator(Protocol):
    def translate(self, text: list[str], /) -> list[str]: ...


def score_bleu(
    model: Translator,
    text: Batch,
    lowercase: bool = False,
    tokenizer: str = "13a",
    name: str = "text",
) -> Score:
    """Corpus BLEU of the model's translations of `text.source` against `text.target`."""
    from sacrebleu.metrics import BLEU, CHRF

    coverage = _coverage(model, text.source)
    if not coverage:
        raise InputError(
            f"{name}: coverage is zero: the model knows no word of the source text; check the "
            "languages and the order of the files or columns"
        )
    translations: list[str] = []
    with progress_bar("translating", len(text.source), "sentences") as bar:
        for start in range(0, len(text.source), _SENTENCES_AT_ONCE):
            translations += model.translate(text.source[start : start + _SENTENCES_AT_ONCE])
            bar.update(len(translations) - start)

    metrics = BLEU(lowercase=lowercase, tokenize=tokenizer), CHRF(lowercase=lowercase)
    bleu, chrf = (metric.corpus_score(translations, [text.target]) for metric in metrics)
    signature, chrf_signature = (str(metric.get_signature()) for metric in metrics)
    details = {
        "signature": signature,
        "precisions": bleu.precisions,
        "brevity_penalty": bleu.bp,
        "chrf": chrf.score,
        "chrf_signature": chrf_signature,
        "total": len(translations),
    }
    line = (
        f"BLEU {bleu.score:.2f}, chrF {chrf.score:.2f} over {len(translations):,} sentences; "
        f"coverage {coverage:.1f}% of source tokens; {signature}"
    )
    return Score("bleu", min(bleu.score, 100.0), coverage, line, details)


def _coverage(model: Translator, sentences: list[str]) -> float:
    """The share of tokens that have a vector. A model without a word list covers them all."""
    vectors = getattr(model, "source", None)
    if not isinstance(vectors, Vectors):
        return 100.0
    counts = Counter(token for sentence in sentences for token in vectors.tokenizer(sentence))
    known = itertools.compress(counts.values(), vectors.lookup(list(counts))[1])
    return percent(sum(known), counts.total() or 1)
